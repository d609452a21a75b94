"""Finds the members of Nsight Systems' communicators; each rank knows only its own place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpitrace.model.events import Table
from mpitrace.model.kinds import is_mpi
from mpitrace.model.layout import ABSENT, Operation
from mpitrace.model.metadata import Communicator, Recording
from mpitrace.readers.building.mpi_calls import communicator_of

WORLD = "world"


class Place(NamedTuple):
    """A rank's place in a communicator; without a size, its creation was not recorded."""

    id: str
    local_rank: int = ABSENT
    size: int = ABSENT


@dataclass
class NsysRecording(Recording):
    """Its MPI events have a position in `places` as their `detail`, and a local rank as `peer`."""

    places: list[Place]


def resolve_communicators(recordings: list[Recording]) -> None:
    """Takes all processes of one run, once they have their ranks."""
    calling = [it for it in recordings if isinstance(it, NsysRecording) and it.places]
    if calling and all(len(it.places) == 1 and it.places[0].size == ABSENT for it in calling):
        size = max(max(it.process.world_size or 0, (it.process.rank or 0) + 1) for it in calling)
        for recording in calling:
            recording.places = [Place(WORLD, size=size)]
            recording.process.notes.append("the only communicator is taken to be MPI_COMM_WORLD")
    members: dict[tuple[str, int], dict[int, int]] = defaultdict(dict)
    for recording in calling:
        for place in recording.places:
            members[place.id, place.size][place.local_rank] = recording.process.rank or 0
    ranks: dict[tuple[str, int], Sequence[int]] = {}
    defined: dict[tuple[str, int], Communicator] = {}
    for key, found in members.items():
        identity, size = key
        if identity.startswith(WORLD):
            ranks[key], defined[key] = (
                range(size),
                Communicator(id=identity, members=((0, size, 1),)),
            )
        elif len(found) == size and sorted(found) == list(range(size)):
            ranks[key] = [found[local] for local in range(size)]
            defined[key] = communicator_of(identity, ranks[key])
    for recording in calling:
        keys = [(place.id, place.size) for place in recording.places]
        recording.definitions.communicators = [defined[key] for key in keys if key in defined]
        _translate(recording, [ranks.get(key, ()) for key in keys])
        # Beside a known world, a handle that was never created is MPI_COMM_SELF or an
        # intercommunicator.
        has_world = any(place.id == WORLD for place in recording.places)
        if any(key not in defined and (key[1] != ABSENT or not has_world) for key in keys):
            recording.process.notes.append(
                "some MPI calls have no partner: their communicator was made before the "
                "recording began, or one of its ranks is missing"
            )


def _translate(recording: Recording, ranks: list[Sequence[int]]) -> None:
    """`ranks` has the members of each place, or none if they are unknown."""
    sizes = np.array([len(it) for it in ranks])
    details = np.where(sizes > 0, np.cumsum(sizes > 0) - 1, ABSENT)
    is_world = np.array([isinstance(it, range) for it in ranks])
    listed = np.where(is_world, 0, sizes)
    firsts = np.cumsum(listed) - listed
    flat = np.array([rank for it in ranks if isinstance(it, list) for rank in it] + [ABSENT])
    local_batches = recording.batches

    def batches() -> Iterator[Table]:
        for batch in local_batches():
            events = batch.copy()
            rows = np.flatnonzero(is_mpi(events) & (events["detail"] != ABSENT))
            places, peers = events["detail"][rows], events["peer"][rows]
            world = np.where(
                is_world[places], peers, flat.take(firsts[places] + peers, mode="clip")
            )
            events["peer"][rows] = np.where((peers >= 0) & (peers < sizes[places]), world, ABSENT)
            events["detail"][rows] = details[places]
            events["variant"][rows[sizes[places] == 0]] = Operation.NONE
            yield events

    recording.batches = batches
