"""Finds the edges between tracks in a slice, and among them those at which a track waited."""

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.analysis.waits.edges import DRAIN_REACH, FOUND_WAIT
from mpitrace.analysis.waits.of_devices import device_edges
from mpitrace.analysis.waits.of_mpi import mpi_edges
from mpitrace.analysis.waits.of_threads import repeats_a_wait, thread_edges
from mpitrace.columns.frames import Frame
from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT, Wait


def find_edges(activity: Activity, dependencies: Frame) -> list[Frame]:
    """Each frame has edges of one kind, and none is empty."""
    if not activity.run_index.timed or not len(activity.row):
        return []
    found = *mpi_edges(activity, dependencies), *device_edges(activity), *thread_edges(activity)
    return [it for it in found if len(it)]


def find_waits(activity: Activity, dependencies: Frame) -> Frame:
    """Every kind of `Wait` that this slice knows of. They may overlap, also with other slices'."""
    run_index, waits = activity.run_index, []
    for edges in find_edges(activity, dependencies):
        kind, lengths = Wait(edges["kind"][0]), edges["cause_ns"] - edges["ready_ns"]
        waited = (lengths > 0) & (edges["track"] != edges["cause_track"])
        if kind <= Wait.COLLECTIVE and run_index.domain_of_track.any():
            waited &= lengths > run_index.doubt_ns(edges["track"], edges["cause_track"])
        if kind == Wait.COLLECTIVE:
            # As a wait between threads, it still holds its thread up, but is not counted.
            edges["kind"][repeats_a_wait(activity, edges, waited)] = Wait.THREAD
        if kind > Wait.GPU:  # Only that slice is sure to know what the stream or thread did before.
            waited &= activity.within(edges["cause_ns"])
        edges = Frame(**{"drain": np.zeros(len(edges), np.uint8)} | edges.columns)
        edges = edges.only("row", "track", "cause_track", "kind", "drain", "ready_ns", "cause_ns")
        edges = edges.compress(waited)
        waits.append(
            Frame(
                **edges.only("track", "cause_track", "kind", "drain").columns,
                start_ns=edges["ready_ns"],
                end_ns=edges["cause_ns"],
                name=np.where(kind <= Wait.GPU, activity.name[edges["row"]], ABSENT),
            )
        )
    return Frame.joined(waits) if waits else Frame.empty(FOUND_WAIT)


def reach_ns(waits: Frame) -> Integers:
    """Until when each matters."""
    return waits["end_ns"] + DRAIN_REACH * (waits["end_ns"] - waits["start_ns"]) * (
        waits["drain"] != 0
    )


def settled(run_index: RunIndex, waits: Frame) -> Frame:
    """All the waits that touch a slice, track by track, in order and not overlapping."""
    offsets = waits["track"] * np.int64(run_index.span_ns)
    starts, ends = waits["start_ns"] + offsets, waits["end_ns"] + offsets
    order = np.argsort(starts, kind="stable")
    starts, ends = starts[order], ends[order]
    # Of several things that one call waits for, the last to come counts.
    opens = np.diff(starts, prepend=-1) != 0
    kept = ends == np.maximum.reduceat(ends, np.flatnonzero(opens))[np.cumsum(opens) - 1]
    order, starts, ends = order[kept], starts[kept], ends[kept]
    starts[1:] = np.maximum(starts[1:], np.maximum.accumulate(ends)[:-1])
    lasting = starts < ends
    waits = waits.take(order[lasting])
    waits["start_ns"] = starts[lasting] - offsets[order[lasting]]
    return waits
