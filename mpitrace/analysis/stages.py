"""Finds the events and the time that a selection with a stage covers, without analysing them."""

from typing import NamedTuple

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregates, Partials
from mpitrace.analysis.slices.edges import Slice
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.analysis.slices.selecting import check_stage, measure_range_names, select
from mpitrace.analysis.slices.slicing import slice_trace
from mpitrace.columns import intervals
from mpitrace.model.events import Integers, Mask
from mpitrace.parallel.progress import Step
from mpitrace.parallel.workers import Workers
from mpitrace.selection.choice import Selection
from mpitrace.store.merged_file import MergedFile


class Located(NamedTuple):
    #: By row of the whole table, if asked for.
    events: Mask
    first_to_last_ns: tuple[int, int] | None


def locate(merged: MergedFile, selection: Selection, workers: Workers, events: bool) -> Located:
    run_index = RunIndex(merged)
    selection.check(run_index.ranks.tolist(), run_index.run_ns)
    slices = slice_trace(merged, run_index, workers, dependencies=False).slices
    chosen, aggregates, times = np.zeros(run_index.offsets[-1] * events, np.bool_), Aggregates(), []
    for partials, rows, rims in workers.map(
        Step.SURVEY, _locate, (run_index, selection, events), slices
    ):
        aggregates.add(partials)
        chosen[rows] = True
        times += rims
    check_stage(run_index, selection.stage, aggregates)
    return Located(chosen, (min(times), max(times)) if times else None)


def _locate(
    shared: tuple[RunIndex, Selection, bool], time_slice: Slice
) -> tuple[Partials, Integers, list[int]]:
    run_index, selection, events = shared
    activity = Activity(run_index, time_slice)
    selected = select(activity, selection)
    work = activity.work[selected.counted[activity.work]]
    window = np.array(selection.window_ns or (0, run_index.run_ns))
    times = intervals.union(
        selected.times, np.stack([activity.start[work], activity.end[work]]).clip(*window)
    )
    rims = [int(times[0, 0]), int(times[1, -1])] if times.size else []
    return measure_range_names(activity), activity.row[selected.counted & events], rims
