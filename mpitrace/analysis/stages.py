"""Finds the events and the time that a selection's stage covers, without analysing them."""

from collections.abc import Iterator

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregates, Partials
from mpitrace.analysis.slices.boundaries import Slice
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.analysis.slices.selecting import check_stage, measure_range_names, select
from mpitrace.analysis.slices.slicing import slice_trace
from mpitrace.columns import intervals
from mpitrace.model.events import Integers, Mask
from mpitrace.parallel.progress import Phase
from mpitrace.parallel.workers import Workers
from mpitrace.selection.selection import Selection


def events_in_stage(selection: Selection, workers: Workers) -> Mask:
    """By row of the whole table of events."""
    chosen = np.zeros(selection.merged.rows("events"), np.bool_)
    for rows, _ in _by_slice(selection, workers):
        chosen[rows] = True
    return chosen


def stage_window_ns(selection: Selection, workers: Workers) -> tuple[int, int] | None:
    """From the stage's first start until its last end, or that of the work launched in it."""
    times = [ns for _, first_and_last in _by_slice(selection, workers) for ns in first_and_last]
    return (min(times), max(times)) if times else None


def _by_slice(selection: Selection, workers: Workers) -> Iterator[tuple[Integers, list[int]]]:
    run_index, aggregates = RunIndex(selection), Aggregates()
    slices = slice_trace(selection.merged, run_index, workers, dependencies=False).slices
    for partials, rows, times in workers.map(Phase.SURVEY, _in_slice, run_index, slices):
        aggregates.add(partials)
        yield rows, times
    check_stage(run_index, aggregates)


def _in_slice(run_index: RunIndex, time_slice: Slice) -> tuple[Partials, Integers, list[int]]:
    activity = Activity(run_index, time_slice)
    selected = select(activity)
    work = activity.work[selected.counted[activity.work]]
    window = np.array(run_index.window_ns or (0, run_index.run_ns))
    running = np.stack([activity.start[work], activity.end[work]]).clip(*window)
    times = intervals.union(selected.times, running)
    first_and_last = [int(times[0, 0]), int(times[1, -1])] if times.size else []
    return measure_range_names(activity), activity.row[selected.counted], first_and_last
