"""The second pass over a lot: links its events, and files its operations for matching."""

from typing import NamedTuple

import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import positions_of
from mpitrace.merging.clocks import gpu_clocks
from mpitrace.merging.index import Plan
from mpitrace.merging.match.nccl import nccl_kernels
from mpitrace.merging.match.operations import OF_COMPLETIONS, as_operations, complete
from mpitrace.merging.match.partitioning import Router, Shelves
from mpitrace.merging.scan.reading import CALL, COMPLETION, POST, is_operation
from mpitrace.merging.scan.shard import Lot, Partners, ShelvedPiece
from mpitrace.model import calls as cuda_calls
from mpitrace.model.events import Integers, is_gpu_work
from mpitrace.model.layout import ABSENT, Flag, Kind
from mpitrace.model.metadata import Recording
from mpitrace.parallel.spill import Scattered, Shelf, Stored
from mpitrace.readers.seekable import shelved

#: `at` counts from a piece's first event.
LINK = np.dtype([("at", "<i4"), ("link", "<i8")])


class Linking(NamedTuple):
    plan: Plan
    #: Those of merged.h5's events.
    offsets: Integers
    operations: Shelves
    links: Shelf


class Linked(NamedTuple):
    #: By piece.
    links: list[Stored]
    #: Sends, receives and members.
    filed: tuple[list[Scattered], ...]
    sends: int
    receives: int
    #: By communicator, how many collectives were called.
    turns: dict[int, int]
    #: Group, process and kernels.
    nccl: list[tuple[int, int, Stored]]
    #: Processes with GPU work that cannot have run when it is said to.
    off_clock: set[int]


def link_lot(shared: Linking, pieces: list[ShelvedPiece]) -> Linked:
    plan, lot = shared.plan, Lot(shared.plan, shared.offsets, pieces)
    router, links, kernels, calls = Router(plan, shared.operations), [], [], []
    off_clock: set[int] = set()
    for piece in range(len(lot)):
        loaded = lot.load(piece)
        events, completions = loaded.events, loaded.by_role[COMPLETION]
        work, launches = _launches(lot, piece)
        posts = lot.partners(piece, completions, POST, "row")
        rows = np.concatenate([launches.events["row"], posts.events["row"]]).clip(min=ABSENT)
        at = np.concatenate([work[launches.of], completions[posts.of]])
        links.append(shared.links.put(Frame(at=at, link=rows)))

        limits = _limits(plan, lot, piece, work, launches)
        tracks = limits["track"][gpu_clocks.impossible(plan, limits)]
        off_clock.update(np.unique(plan.process_of_track[tracks]).tolist())
        router.add(_operations(lot, piece, events))
        kernels.append(_nccl_kernels(plan, events, work[launches.of], launches.events))
        is_call = (events["flags"] & int(Flag.NCCL) != 0) & (events["kind"] != int(Kind.KERNEL))
        calls.append(events.compress(is_call))
    nccl = _shelve_nccl(shared, Frame.joined(kernels), Frame.joined(calls))
    return Linked(links, router.filed, router.sends, router.receives, router.turns, nccl, off_clock)


def move_gpu_work(
    shared: tuple[Linking, Shelf], task: tuple[list[ShelvedPiece], dict[int, Recording]]
) -> dict[int, tuple[Recording, int]]:
    """Those of a lot's recordings that a shift can mend, each with its largest shift."""
    (linking, shelf), (pieces, recordings) = shared, task
    plan, lot, moved = linking.plan, Lot(linking.plan, linking.offsets, pieces), {}
    limits = Frame.joined([_limits(plan, lot, at, *_launches(lot, at)) for at in range(len(lot))])
    for process, recording in recordings.items():
        own = limits.compress(plan.process_of_track[limits["track"]] == process)
        own = own.take(np.argsort(own["start_ns"], kind="stable"))
        if shifts := gpu_clocks.gpu_shifts(plan, process, recording, own):
            largest = max((ns for it in shifts.values() for ns in it.extremes), key=abs)
            moved[process] = shelved(gpu_clocks.shifted(recording, shifts), shelf), largest
    return moved


def _launches(lot: Lot, piece: int) -> tuple[Integers, Partners]:
    """A piece's GPU work and awaited streams, and their calls."""
    events = lot.load(piece).events
    rows = np.flatnonzero(is_gpu_work(events) | (events["kind"] == int(Kind.AWAIT)))
    rows = rows[events["correlation"][rows] != ABSENT]
    return rows, lot.partners(piece, rows, CALL, "row", "start_ns", "duration_ns", "name", "track")


def _limits(plan: Plan, lot: Lot, piece: int, rows: Integers, launches: Partners) -> Frame:
    fields = "start_ns", "duration_ns", "track", "kind", "variant"
    work = lot.load(piece).events.only(*fields).take(rows[launches.of])
    near = [(it.syncs, it.awaits) for it in map(lot.load, sorted({piece, *launches.pieces}))]
    syncs, awaits = (Frame.joined(it) for it in zip(*near, strict=True))
    chosen = is_gpu_work(work)
    work, calls = work.compress(chosen), launches.events.compress(chosen)
    return gpu_clocks.limits_of(plan, work, calls, syncs, awaits)


def _operations(lot: Lot, piece: int, events: Frame) -> Frame:
    rows = np.flatnonzero(is_operation(events))
    requests = np.flatnonzero(events["correlation"][rows] != ABSENT)
    done = lot.partners(piece, rows[requests], COMPLETION, *OF_COMPLETIONS)
    return complete(as_operations(events, rows), requests[done.of], done.events)


def _nccl_kernels(plan: Plan, events: Frame, launched: Integers, calls: Frame) -> Frame:
    rows = np.flatnonzero(events["kind"] == int(Kind.KERNEL))
    is_nccl = plan.named(cuda_calls.NCCL_KERNEL)[events["name"][rows]]
    rows = rows[is_nccl | (events["flags"][rows] & int(Flag.NCCL) != 0)]
    kernels = as_operations(events, rows)
    at = positions_of(rows, launched)
    kernels["launch_ns"] = np.append(calls["start_ns"], 0)[at]
    kernels["launch_track"] = np.append(calls["track"], ABSENT)[at]
    return kernels


def _shelve_nccl(shared: Linking, kernels: Frame, calls: Frame) -> list[tuple[int, int, Stored]]:
    found = []
    for process in np.unique(kernels["process"]).tolist():
        if shared.plan.timed[process]:
            own = (it.compress(it["process"] == process) for it in (kernels, calls))
            for group, parts in nccl_kernels(shared.plan, *own):
                found.append((group, process, shared.operations.members.put(parts)))
    return found
