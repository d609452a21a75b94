"""Turns OTF2's MPI records into the operations of the calls that they lie in."""

import itertools
from collections.abc import Callable
from typing import Any

from mpitrace.model.layout import ABSENT, Flag, Operation
from mpitrace.readers.building.builder import RecordingBuilder
from mpitrace.readers.building.mpi_calls import (
    CallOperation,
    add_mpi_call,
    collective_bytes,
    collective_operation,
    communicator_of,
)
from mpitrace.readers.otf2.archive import Archive

#: Of a non-blocking operation that only its completion will describe.
UNRESOLVED = Flag.NONBLOCKING | Flag.WILDCARD


class MpiRecords:
    """Of one process. Each handler gets a record's tick, attributes and fields."""

    def __init__(self, archive: Archive, builder: RecordingBuilder, rank: int | None) -> None:
        self._archive, self._builder, self._rank = archive, builder, rank
        self._name = ""
        self._operations: list[CallOperation] = []
        self._communicators: dict[int, tuple[int, list[int]]] = {}
        self._numbers = itertools.count()
        self._pending: dict[int, CallOperation] = {}
        self._probed: dict[int, CallOperation] = {}
        self._held: list[tuple[str, int, int, int, list[CallOperation]]] = []
        self.handlers: dict[str, Callable[..., None]] = {
            "MpiSend": lambda _, __, *it: self._message(Operation.SEND, *it),
            "MpiRecv": lambda _, __, *it: self._message(Operation.RECEIVE, *it),
            "MpiIsend": lambda _, __, *it: self._message(Operation.SEND, *it),
            "MpiIsendComplete": lambda _, __, *it: self._complete(it[0]),
            "MpiIrecvRequest": self._receive_posted,
            "MpiIrecv": self._received,
            "MpiRequestCancelled": lambda _, __, *it: self._complete(it[0], Flag.CANCELLED),
            "MpiProbe": self._probe,
            "MpiMrecv": self._receive_probed,
            "MpiImrecvRequest": self._post_probed,
            "MpiImrecv": self._received_probed,
            "MpiCollectiveEnd": self._collective,
            "NonBlockingCollectiveRequest": self._collective_posted,
            "NonBlockingCollectiveComplete": self._collective_done,
        }

    def enter(self, name: str) -> None:
        self._name, self._operations = name, []

    def leave(self, name: str, track: int, start: int, end: int) -> None:
        operations = self._operations
        self.enter("")
        if any(described.flags == UNRESOLVED for described in operations):
            self._held.append((name, track, start, end, operations))
        else:
            add_mpi_call(self._builder, name, track, start, end, operations)

    def finish(self) -> None:
        for call in self._held:
            add_mpi_call(self._builder, *call)

    def _place(self, communicator: int | None, local: int) -> tuple[int, int]:
        """Our number for the communicator, and the world rank of one of its ranks."""
        if communicator is None:
            return ABSENT, ABSENT
        if communicator not in self._communicators:
            self._communicators[communicator] = self._define(communicator)
        number, peers = self._communicators[communicator]
        return number, peers[local] if 0 <= local < len(peers) else ABSENT

    def _define(self, communicator: int) -> tuple[int, list[int]]:
        ranks, groups = self._archive.mpi_ranks, self._archive.members(communicator)
        sides = [[ranks[location] for location in group.locations] for group in groups]
        if not any(sides):
            return ABSENT, []
        defined = communicator_of(f"otf2 {communicator}", [rank for it in sides for rank in it])
        # Across an intercommunicator, peers are in the other group.
        remote = sides[-1] if self._rank in sides[0] else sides[0]
        peers = list(range(len(ranks))) if groups[0].global_ranks else remote
        return self._builder.communicators[defined], peers

    def _message(
        self, operation: Operation, peer: int, comm: int, tag: int, size: int, *request: int
    ) -> None:
        communicator, rank = self._place(comm, peer)
        if rank != ABSENT:  # Else it is MPI_PROC_NULL.
            described = CallOperation(operation, communicator, rank, tag, size)
            self._operations.append(self._posted(described, request[0]) if request else described)

    def _posted(self, described: CallOperation, request: int) -> CallOperation:
        described.request, described.flags = next(self._numbers), described.flags | Flag.NONBLOCKING
        self._pending[request] = described
        return described

    def _complete(self, request: int, flags: int = 0) -> None:
        if posted := self._pending.pop(request, None):
            self._operations.append(
                CallOperation(Operation.COMPLETION, request=posted.request, flags=flags)
            )

    def _receive_posted(self, _: int, __: Any, request: int) -> None:
        """If it is never resolved, it may have taken any message, as an open wildcard may."""
        world, _ = self._place(self._archive.world, ABSENT)
        described = CallOperation(Operation.RECEIVE, world, flags=Flag.WILDCARD)
        self._operations.append(self._posted(described, request))

    def _received(
        self, _: int, __: Any, peer: int, comm: int, tag: int, size: int, request: int
    ) -> None:
        communicator, rank = self._place(comm, peer)
        if (described := self._pending.get(request)) and rank != ABSENT:
            described.communicator, described.peer, described.tag, described.size = (
                communicator,
                rank,
                tag,
                size,
            )
            described.flags = Flag.NONBLOCKING
            self._complete(request)

    def _probe(self, _: int, __: Any, peer: int, comm: int, tag: int, message: int) -> None:
        self._probed[message] = CallOperation(Operation.RECEIVE, *self._place(comm, peer), tag)

    def _receive_probed(self, _: int, __: Any, message: int, size: int) -> None:
        if described := self._probed.pop(message, None):
            described.size = size
            self._operations.append(described)

    def _post_probed(self, _: int, __: Any, message: int, request: int) -> None:
        if described := self._probed.pop(message, None):
            described.flags = Flag.WILDCARD
            self._operations.append(self._posted(described, request))

    def _received_probed(self, _: int, __: Any, request: int, size: int) -> None:
        if described := self._pending.get(request):
            described.size, described.flags = size, Flag.NONBLOCKING
            self._complete(request)

    def _collective(self, _: int, __: Any, kind: Any, *fields: int) -> None:
        # By the call's name: EZTrace also writes this record in waits, even in unrelated ones.
        if operation := collective_operation(self._name):
            self._operations.append(self._describe(CallOperation(), operation, *fields))

    def _collective_posted(self, _: int, __: Any, request: int) -> None:
        operation = collective_operation(self._name) or Operation.COLLECTIVE
        self._operations.append(
            self._posted(CallOperation(operation, flags=Flag.WILDCARD), request)
        )

    def _collective_done(self, _: int, __: Any, kind: Any, *fields: int) -> None:
        if described := self._pending.get(fields[-1]):
            self._describe(described, described.operation, *fields[:-1]).flags = Flag.NONBLOCKING
            self._complete(fields[-1])

    def _describe(
        self, described: CallOperation, operation: Operation, *fields: int
    ) -> CallOperation:
        comm, root, sent, received = fields
        described.communicator, described.peer = self._place(comm, root)
        described.size = collective_bytes(operation, sent, received)
        described.operation = (
            Operation.COLLECTIVE if self._archive.is_between_groups(comm) else operation
        )
        return described
