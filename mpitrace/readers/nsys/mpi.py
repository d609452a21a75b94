"""Reads the MPI tables of Nsight Systems, in which a call has a row for each of its operations."""

import heapq
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from mpitrace.columns.grouping import Numbering
from mpitrace.model.layout import ABSENT, Flag, Kind, Operation
from mpitrace.model.metadata import MAX_RANKS
from mpitrace.readers.building.builder import RecordingBuilder
from mpitrace.readers.building.mpi_calls import (
    CallOperation,
    add_mpi_call,
    collective_bytes,
    collective_operation,
)
from mpitrace.readers.cupti.database import Database
from mpitrace.readers.nsys.communicators import WORLD, Place

TABLES = ("P2P", "COLLECTIVES", "START_WAIT", "OTHER")


class Row(NamedTuple):
    start: int
    thread: int
    name: int
    end: int
    handle: int
    remote: int
    root: int
    tag: int
    size: int
    received: int
    request: int


class Creation(NamedTuple):
    """Of a communicator. A duplicate has no `local_rank`, and is its parent over again."""

    time: int
    handle: int
    parent: int
    local_rank: int
    size: int
    root: int
    number_at_root: int


def creations_by_rank(database: Database) -> dict[int | None, deque[Creation]]:
    columns = "rank timestamp commHandle parentHandle localRank size groupRoot groupRootUid"
    creations: dict[int | None, deque[Creation]] = defaultdict(deque)
    for rank, *fields in database.rows("MPI_COMMUNICATORS", columns, "timestamp"):
        creations[rank].append(Creation(*fields))
    return creations


def calls(database: Database) -> Iterator[tuple[int, int, list[Row]]]:
    """Each call's thread, name and rows, in order of start."""
    columns = "start globalTid textId end commHandle remoteRank rootRank tag size recvSize"
    tables = [
        database.rows(f"MPI_{it}_EVENTS", f"{columns} requestHandle", "start") for it in TABLES
    ]
    in_order = map(Row._make, heapq.merge(*tables, key=lambda row: row[0]))
    for _, together in itertools.groupby(in_order, lambda row: row.start):
        by_call = defaultdict(list)
        for row in together:
            by_call[row.thread, row.name].append(row)
        yield from ((thread, name, rows) for (thread, name), rows in by_call.items())


class MpiCalls:
    """One process's calls. Peers stay ranks in their communicator until all files are read."""

    def __init__(self, builder: RecordingBuilder, creations: deque[Creation]) -> None:
        self.places: Numbering[Place] = Numbering()
        self.world_size: int | None = None
        self._builder, self._creations = builder, creations
        self._by_handle: dict[int, Place] = {}
        self._duplicates: Counter[str] = Counter()
        self._requests = itertools.count()
        #: Several at once, since Open MPI gives one handle to all sends that finish at once.
        self._pending: dict[int, deque[CallOperation]] = defaultdict(deque)
        self._persistent: dict[int, CallOperation | None] = {}

    def add(self, name: str, track: int, rows: list[Row]) -> None:
        start, end = rows[0].start, max(row.end for row in rows)
        while self._creations and self._creations[0].time <= start:
            self._create(self._creations.popleft())
        if end == ABSENT:
            self._builder.add_unfinished(Kind.MPI, name, track, start)
            return
        operations = [self._operation_of(name, row, rows) for row in rows]
        add_mpi_call(self._builder, name, track, start, end, [it for it in operations if it])

    def _create(self, created: Creation) -> None:
        """MPI may give a freed communicator's handle to a new one."""
        parent, place = self._by_handle.get(created.parent), None
        if created.local_rank < 0 or not 0 < created.size <= MAX_RANKS:
            if parent:
                self._duplicates[parent.id] += 1
                place = parent._replace(id=f"{parent.id}+{self._duplicates[parent.id]}")
        elif created.root != ABSENT:
            identity = f"{created.root}:{created.number_at_root}"
            place = Place(identity, created.local_rank, created.size)
        elif self.world_size is None and created.parent <= 0:
            self.world_size, place = created.size, Place(WORLD, created.local_rank, created.size)
            # Numbered even if unused, lest an intercommunicator pass for the world.
            self.places[place]
        self._by_handle[created.handle] = place or Place(f"handle {created.handle}")

    def _operation_of(self, name: str, row: Row, rows: list[Row]) -> CallOperation | None:
        if name.startswith("MPI_Start"):
            template = self._persistent.get(row.request)
            return template and self._post(replace(template), row.request)
        if name.startswith(("MPI_Wait", "MPI_Test")):
            return self._complete(row.request)
        if row.handle == ABSENT:
            return None
        described = self._described(name, row, rows)
        if row.request in (ABSENT, 0):
            return described
        if name.endswith(("_init", "_init_c")):
            # Members set persistent collectives up in one order, but may start them in any.
            is_collective = described.operation == Operation.COLLECTIVE
            self._persistent[row.request] = None if is_collective else described
            return described if is_collective else None
        return self._post(described, row.request)

    def _described(self, name: str, row: Row, rows: list[Row]) -> CallOperation:
        place = self._by_handle.get(row.handle) or Place(f"handle {row.handle}")
        communicator = self.places[place]
        if operation := collective_operation(name):
            received = row.size if row.received == ABSENT else row.received
            size = collective_bytes(operation, row.size, received)
            return CallOperation(operation, communicator, row.root, size=size)
        lower = name.lower()
        if "sendrecv" in lower:
            sends = row is rows[0] and (len(rows) > 1 or row.end == row.start)
            operation = Operation.SEND if sends else Operation.RECEIVE
        elif "send" in lower or "recv" in lower:
            operation = Operation.SEND if "send" in lower else Operation.RECEIVE
        described = CallOperation(operation, communicator, row.remote, row.tag, row.size)
        # A blocking receive has its true source, so without one it named MPI_PROC_NULL.
        if operation == Operation.RECEIVE and row.request > 0 and min(row.remote, row.tag) < 0:
            described.flags = Flag.WILDCARD
        elif row.remote < 0:
            described.operation = Operation.NONE
        return described

    def _post(self, described: CallOperation, handle: int) -> CallOperation:
        described.request, described.flags = (
            next(self._requests),
            described.flags | Flag.NONBLOCKING,
        )
        self._pending[handle].append(described)
        return described

    def _complete(self, handle: int) -> CallOperation | None:
        if handle not in self._pending:
            return None
        posted = self._pending[handle].popleft()
        if not self._pending[handle]:
            del self._pending[handle]
        # The file never says whose message a wildcard took, so it stays open.
        if posted.flags & Flag.WILDCARD or not posted.operation:
            return None
        return CallOperation(Operation.COMPLETION, request=posted.request)
