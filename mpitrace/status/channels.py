"""Tells which pending messages lack their other half, by counting both ends of their channel."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from mpitrace.model.kinds import is_mpi
from mpitrace.model.layout import ABSENT, Flag, Operation
from mpitrace.status.positions import Pending, Position


class Channel(NamedTuple):
    communicator: str
    sender: int
    receiver: int
    #: ABSENT for all of them together.
    tag: int


def drop_matched(positions: dict[int, Position]) -> None:
    """Leaves in each `awaited` only the operations that wait for another rank to act."""
    wanted: dict[int, set[Channel]] = defaultdict(set)
    for position in positions.values():
        for channel in filter(None, (_channel(position.rank, it) for it in position.awaited)):
            ends = [positions.get(rank) for rank in (channel.sender, channel.receiver)]
            if all(end and end.state != "unknown" for end in ends):
                wanted[channel.sender].add(channel)
                wanted[channel.receiver].add(channel)
    unreceived: Counter[Channel] = Counter()
    for rank, channels in wanted.items():
        _count(positions[rank], channels, unreceived)
    # Receives for any tag, mpi4py's default, have not been counted yet.
    open_receives = Counter(
        _channel(rank, it)
        for rank in wanted
        for it in positions[rank].under_way
        if it.tag == ABSENT
    )

    def is_matched(rank: int, pending: Pending) -> bool:
        channel = _channel(rank, pending)
        if not channel or channel not in wanted.get(rank, ()):
            return False
        surplus = unreceived[channel]
        if pending.operation == Operation.SEND or channel.tag == ABSENT:
            surplus -= open_receives[channel._replace(tag=ABSENT)]
        return surplus <= 0 if pending.operation == Operation.SEND else surplus >= 0

    for rank, position in positions.items():
        position.awaited = [it for it in position.awaited if not is_matched(rank, it)]


def _channel(rank: int, pending: Pending) -> Channel | None:
    if not pending.communicator or pending.peer == ABSENT:
        return None
    if pending.operation == Operation.SEND:
        return Channel(pending.communicator.id, rank, pending.peer, pending.tag)
    if pending.operation == Operation.RECEIVE:
        return Channel(pending.communicator.id, pending.peer, rank, pending.tag)
    return None


def _count(position: Position, channels: set[Channel], unreceived: Counter[Channel]) -> None:
    """Adds the rank's sends to `unreceived`, and takes away its receives."""
    recording, rank = position.recording, position.rank
    numbers = {it.id: at for at, it in enumerate(recording.definitions.communicators)}
    for batch in recording.batches():
        events = batch.compress(is_mpi(batch))
        variants, flags = events["variant"], events["flags"]
        completes = variants == Operation.COMPLETION
        # A wildcard that returns early is counted where it is resolved: at its completion.
        deferred = Flag.WILDCARD | Flag.NONBLOCKING
        posts = (variants == Operation.RECEIVE) & (flags & deferred != deferred)
        receives = posts | (completes & (flags & Flag.WILDCARD != 0))
        for channel in channels:
            same = events["detail"] == numbers.get(channel.communicator, len(numbers))
            same &= (events["tag"] == channel.tag) | (channel.tag == ABSENT)
            if channel.sender == rank:
                sent = same & (variants == Operation.SEND) & (events["peer"] == channel.receiver)
                unreceived[channel] += int(np.count_nonzero(sent))
            if channel.receiver == rank:
                same &= events["peer"] == channel.sender
                cancelled = same & completes & (flags & Flag.CANCELLED != 0)
                unreceived[channel] -= int(np.count_nonzero(same & receives & ~cancelled))
                unreceived[channel] += int(np.count_nonzero(cancelled & ~receives))
