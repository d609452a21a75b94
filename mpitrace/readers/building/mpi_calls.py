"""Turns what another profiler knows of an MPI call into events."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from mpitrace.model.layout import ABSENT, Kind, Operation
from mpitrace.model.metadata import MAX_RANKS, Communicator
from mpitrace.readers.building.builder import RecordingBuilder

_COLLECTIVES = {
    "barrier": Operation.BARRIER,
    "allreduce|allgather|alltoall|reduce_scatter_block": Operation.ALL_TO_ALL,
    "bcast|scatterv?": Operation.ONE_TO_ALL,
    "reduce|gatherv?": Operation.ALL_TO_ONE,
    "(ex)?scan|reduce_scatter|allgatherv|alltoall[vw]|neighbor_all[a-z]+": Operation.COLLECTIVE,
}


@dataclass(slots=True)
class CallOperation:
    """One operation of a call."""

    operation: Operation = Operation.NONE
    communicator: int = ABSENT
    peer: int = ABSENT
    tag: int = ABSENT
    size: int = ABSENT
    request: int = ABSENT
    flags: int = 0


def add_mpi_call(
    builder: RecordingBuilder,
    name: str,
    track: int,
    start: int,
    end: int,
    operations: Sequence[CallOperation],
) -> None:
    for at, described in enumerate(
        operations if operations and end >= start else [CallOperation()]
    ):
        builder.add(
            Kind.MPI_PART if at else Kind.MPI,
            name,
            track,
            start,
            end - start,
            size=described.size if 0 <= described.size < 1 << 62 else ABSENT,
            correlation=described.request,
            peer=described.peer if 0 <= described.peer < MAX_RANKS else ABSENT,
            tag=described.tag if 0 <= described.tag < 1 << 31 else ABSENT,
            detail=described.communicator,
            flags=described.flags,
            variant=described.operation,
        )


@cache
def collective_operation(name: str) -> Operation:
    """NONE for a call that is no collective."""
    for pattern, operation in _COLLECTIVES.items():
        if found := re.fullmatch(f"mpi_i?({pattern})(?P<init>_init)?(_c)?", name.lower()):
            # Setting up a persistent collective moves no data, and need not wait for anyone.
            return Operation.COLLECTIVE if found["init"] else operation
    return Operation.NONE


def collective_bytes(operation: Operation, sent: int, received: int) -> int:
    """The size that tells whether this member's data flowed."""
    if operation == Operation.BARRIER:
        return ABSENT
    return sent if operation == Operation.ALL_TO_ONE else received


def communicator_of(identity: str, ranks: Sequence[int]) -> Communicator:
    runs: list[tuple[int, int, int]] = []
    for rank in ranks:
        first, count, stride = runs[-1] if runs else (0, 0, 0)
        if count == 1 or (count and rank == first + count * stride):
            runs[-1] = first, count + 1, (rank - first) // count
        else:
            runs.append((rank, 1, 1))
    return Communicator(id=identity, members=tuple(runs))
