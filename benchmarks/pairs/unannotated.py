"""Slow mpi4py programs without ranges, and their fixes: `unannotated.py SCENARIO slow|fixed`.

Those for four ranks sleep, so that they behave alike on any number of cores.
"""

import sys
import time

from mpi4py import MPI

STEPS = 12
world = MPI.COMM_WORLD
rank, slow = world.rank, sys.argv[2] == "slow"


def count_primes(candidates: int) -> int:
    found = 0
    for number in range(candidates):
        found += (number % 1000 + 2) % 2 != 0 and (number % 1000 + 2) % 3 != 0
    return found


def solve(ms: float) -> None:
    time.sleep(ms / 1000)


def save(ms: float) -> None:
    time.sleep(ms / 1000)


def verify(ms: float) -> None:
    time.sleep(ms / 1000)


def python_loop() -> None:
    world.allreduce(count_primes(100_000 * (5 if not slow else (2, 8)[rank])))


def graded() -> None:
    solve(20 * (rank + 1) if slow else 50)
    world.Barrier()


def checkpoint() -> None:
    """The others wait during `solve`, which is not what made rank 2 late."""
    if slow and rank == 2:
        save(30)
    solve(50)
    world.Barrier()


def chain() -> None:
    """Rank 0 waits for 1, which waits for 2, which waits for 3."""
    solve(50)
    if slow and rank == 3:
        save(30)
    if rank < 3:
        world.recv(source=rank + 1)
    if rank > 0:
        world.send(None, rank - 1)
    world.Barrier()


def near_tie() -> None:
    if slow and rank == 0:
        save(50)
    if rank == 3:
        verify(40)
    solve(30)
    world.Barrier()


world.Barrier()
for _ in range(STEPS):
    globals()[sys.argv[1]]()
