"""Sorts a trace, which is stored by process, into slices of time that each hold all processes.

A slice gets every event that touches it, and enough of the others for its figures to be exact:
GPU work from its launch to its end with the call that launched it, and on each stream the work
before and after the slice.
"""

from typing import NamedTuple

import numpy as np

from mpitrace.analysis.slices.dependencies import DEPENDENCY, partition_members, partition_messages
from mpitrace.analysis.slices.edges import Edges, Slice
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import a_row_of_each, group_ids, group_order
from mpitrace.model.calls import Does
from mpitrace.model.events import MERGED_EVENT, Integers
from mpitrace.model.kinds import is_call_or_range, is_from_call, is_gpu_work
from mpitrace.model.layout import ABSENT, Counter, Kind
from mpitrace.parallel.batches import BATCH_ROWS, Batch, batches_of
from mpitrace.parallel.progress import Step
from mpitrace.parallel.spill import Partitioned, SpillFile
from mpitrace.parallel.workers import Workers
from mpitrace.store.merged_file import MergedFile, TableName

SLICE_ROWS = 1 << 18
#: Each track brings some context into each slice, which must stay a small part of it.
LEAST_ROWS_PER_TRACK = 32
#: A probe or failed poll this close before a call is part of the same wait.
POLL_GAP_NS = 100_000
#: A thread that goes on this soon after another has stopped may have been handed its work.
HANDOVER_NS = 500_000

#: `row` and `link` count over the whole table; `extra` is a kernel's shape, or else the count.
SLICED_EVENT = np.dtype(
    [
        *[(field, "<i8") for field in ("row", "start_ns", "end_ns", "bytes", "link", "extra")],
        *[(field, "<i4") for field in ("track", "name", "path")],
        *[("flags", "<u2"), ("kind", "u1"), ("variant", "u1")],
    ]
)


class Sliced(NamedTuple):
    edges: Edges
    slices: list[Slice]
    #: When the first event of each batch starts.
    batch_starts: Integers


class _Slicing(NamedTuple):
    merged: MergedFile
    run_index: RunIndex
    edges: Edges
    events: SpillFile
    dependencies: SpillFile


class _SlicedBatch(NamedTuple):
    partitioned: Partitioned
    #: The first and the last event of each series.
    first_and_last: Frame
    #: The first call or range of each process.
    first_calls: Frame
    tracks_with_ranges: Integers
    start_ns: int


def slice_trace(
    merged: MergedFile, run_index: RunIndex, workers: Workers, dependencies: bool = True
) -> Sliced:
    rows, sampled_starts = int(run_index.offsets[-1]), merged.sampled_starts()
    count = -(-rows // max(SLICE_ROWS, LEAST_ROWS_PER_TRACK * len(run_index.tracks)))
    inner = sampled_starts[np.arange(1, count) * len(sampled_starts) // max(count, 1)]
    edges = Edges(np.unique([0, *inner, run_index.run_ns + 1]))
    shared = _Slicing(
        merged, run_index, edges, workers.spill(SLICED_EVENT), workers.spill(DEPENDENCY)
    )
    tasks: list[tuple[TableName, Batch]] = [("events", it) for it in batches_of(run_index.offsets)]
    tables: tuple[TableName, ...] = ("messages", "collectives") if dependencies else ()
    for table in tables:
        firsts = range(0, merged.rows(table), BATCH_ROWS)
        tasks += [(table, Batch(first, first + BATCH_ROWS, range(0))) for first in firsts]
    results = workers.map(Step.SLICE, _slice_batch, shared, tasks, worth_a_pool=count > 1)
    batches, held = [], []
    for result in results:
        if isinstance(result, _SlicedBatch):
            batches.append(result)
        else:
            held.append(result)

    first_calls = Frame.joined([it.first_calls for it in batches])
    run_index.main_track[first_calls["process"][::-1]] = first_calls["track"][::-1]
    run_index.has_ranges[np.concatenate([it.tracks_with_ranges for it in batches])] = True
    first_and_last = Frame.joined([it.first_and_last for it in batches])
    bridges = edges.partition(
        shared.events, first_and_last, *_reach_of_series(first_and_last, 0, run_index.run_ns)
    )
    count = len(edges.times) - 1
    events = shared.events.gather([*(it.partitioned for it in batches), bridges], count)
    times = edges.times.tolist()
    slices = list(map(Slice, times, times[1:], events, shared.dependencies.gather(held, count)))
    return Sliced(edges, slices, np.array([it.start_ns for it in batches]))


def _slice_batch(shared: _Slicing, task: tuple[TableName, Batch]) -> _SlicedBatch | Partitioned:
    table, batch = task
    if table == "events":
        return _slice_events(shared, batch)
    partition = partition_messages if table == "messages" else partition_members
    return partition(shared.merged, shared.run_index, shared.edges, shared.dependencies, batch)


_STORED_FIELDS = tuple(it for it in MERGED_EVENT.names or () if it not in ("peer", "tag"))


def _as_sliced(run_index: RunIndex, events: Frame, rows: Integers) -> Frame:
    sliced = events.only("start_ns", "bytes", "flags", "kind", "variant", "path")
    sliced["track"], sliced["name"] = (events[it].view(np.int32) for it in ("track", "name"))
    if run_index.range_counted_as is not None:
        grouped = run_index.range_counted_as.take(sliced["name"])
        sliced["name"] = np.where(events["kind"] == int(Kind.RANGE), grouped, sliced["name"])
    sliced["row"], sliced["end_ns"] = rows, events["start_ns"] + events["duration_ns"]
    kinds, sliced["extra"], sliced["link"] = (
        events["kind"],
        events["count"],
        np.full(len(rows), ABSENT),
    )
    np.copyto(sliced["extra"], events["detail"], where=kinds == int(Kind.KERNEL))
    linked = is_from_call(events) & (events["link"] != ABSENT)
    linked = np.flatnonzero(linked)
    firsts = run_index.offsets[run_index.process_of_track[sliced["track"][linked]]]
    sliced["link"][linked] = firsts + events["link"][linked]
    return sliced


def _slice_events(shared: _Slicing, batch: Batch) -> _SlicedBatch:
    merged, run_index, edges = shared.merged, shared.run_index, shared.edges
    stored = merged.frame("events", batch.first, batch.stop, *_STORED_FIELDS)
    events = _as_sliced(run_index, stored, np.arange(batch.first, batch.stop))
    count, kinds = len(events), events["kind"]
    on_host = np.flatnonzero(is_call_or_range(events))
    firsts = np.searchsorted(on_host, run_index.offsets[batch.processes] - batch.first)
    tracks = events["track"][on_host[firsts[firsts < len(on_host)]]]
    first_calls = Frame(process=run_index.process_of_track[tracks], track=tracks)

    work = np.flatnonzero((events["link"] != ABSENT) & is_gpu_work(events))
    calls = events["link"][work] - batch.first
    if len(outside := np.flatnonzero((calls < 0) | (calls >= count))):
        rows, places = np.unique(events["link"][work[outside]], return_inverse=True)
        fetched = _as_sliced(run_index, merged.events_at(rows, *_STORED_FIELDS), rows)
        events, calls[outside] = Frame.joined([events, fetched]), count + places
    starts, ends = events["start_ns"].copy(), events["end_ns"].copy()
    starts[work] = np.minimum(starts[work], starts[calls])
    ends[work] = np.maximum(ends[work], starts[calls])
    np.minimum.at(starts, calls, starts[work])
    np.maximum.at(ends, calls, ends[work])
    if (polls := run_index.named(Does.POLL | Does.PROBE)).any():
        ends += polls.take(events["name"]) * POLL_GAP_NS

    rows = _rows_of_series(run_index, events.cut(0, count), on_host)
    series = events.only("track", "kind", "start_ns", "end_ns").take(rows)
    earliest, latest = _reach_of_series(series, run_index.run_ns, 0)
    starts[rows], ends[rows] = np.minimum(starts[rows], earliest), np.maximum(ends[rows], latest)
    ends[rows] += HANDOVER_NS * (series["kind"] == int(Kind.RANGE))
    ids, total = group_ids(_series_of(series))
    first_and_last = np.union1d(
        rows[a_row_of_each(ids, total)], rows[::-1][a_row_of_each(ids[::-1], total)]
    )
    partitioned = edges.partition(shared.events, events, starts, ends)
    ranging = np.flatnonzero(np.bincount(stored["track"][kinds == int(Kind.RANGE)]))
    return _SlicedBatch(
        partitioned,
        events.take(first_and_last),
        first_calls,
        ranging,
        int(events["start_ns"][0]) if count else 0,
    )


def _rows_of_series(run_index: RunIndex, events: Frame, on_host: Integers) -> Integers:
    """The events whose neighbours matter: GPU work, throttling, and threads that may hand over."""
    chosen = is_gpu_work(events)
    if Counter.THROTTLED.value in run_index.names:
        is_sample = events["kind"] == int(Kind.SAMPLE)
        chosen |= is_sample & (events["name"] == run_index.names.index(Counter.THROTTLED.value))
    threads = np.bincount(run_index.process_of_track, run_index.gpu_of_track == ABSENT)
    if (threads > 1).any():
        chosen[on_host] = (threads > 1)[run_index.process_of_track][events["track"][on_host]]
    return np.flatnonzero(chosen)


def _series_of(events: Frame) -> Integers:
    return 2 * events["track"].astype(np.int64) + (events["kind"] == int(Kind.SAMPLE))


def _reach_of_series(
    events: Frame, before_first: int, after_last: int
) -> tuple[Integers, Integers]:
    """For events in start order: back to the end of the one before, and on to the next's start."""
    ids, count = group_ids(_series_of(events))
    order = group_order(ids, count)
    ids, starts, ends = ids[order], events["start_ns"][order], events["end_ns"][order]
    opens = np.diff(ids, prepend=-1) != 0
    earliest, latest = np.empty((2, len(ids)), np.int64)
    earliest[order] = np.minimum(starts, np.where(opens, before_first, np.roll(ends, 1)))
    latest[order] = np.maximum(ends, np.where(np.roll(opens, -1), after_last, np.roll(starts, -1)))
    return earliest, latest
