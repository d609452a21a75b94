"""Makes the other ranks of an MPI job the workers of its first."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mpitrace.launch.job.launchers import rank_and_size
from mpitrace.parallel.workers import LENT


@contextmanager
def leading() -> Iterator[bool]:
    """Yields whether this process is to do the job. The other ranks first serve that one."""
    rank, size = rank_and_size()
    if rank == 0 and (size or 1) == 1:
        yield True
        return
    try:
        from mpi4py import MPI
        from mpi4py.futures import MPICommExecutor
    except (ImportError, RuntimeError) as error:  # The second, if it finds no MPI library.
        yield _alone(rank, f"mpi4py cannot be used ({str(error).splitlines()[0]})")
        return
    if (size := MPI.COMM_WORLD.Get_size()) == 1:
        yield _alone(rank, "mpi4py's MPI does not belong to this launcher")
        return
    executor: Any
    with MPICommExecutor() as executor:
        token = LENT.set(executor and (executor, size - 1))
        try:
            yield executor is not None
        finally:
            LENT.reset(token)


def _alone(rank: int, why: str) -> bool:
    if rank == 0:
        print(f"mpitrace: rank 0 merges alone, since {why}", file=sys.stderr)
    return rank == 0
