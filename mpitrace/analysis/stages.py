"""Finds the events and the time that a selection with a stage covers, without analysing them."""

from typing import NamedTuple

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Figures, Measured
from mpitrace.analysis.slices.edges import Slice
from mpitrace.analysis.slices.run_index import Roster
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
    roster = Roster(merged)
    selection.check(roster.ranks.tolist(), roster.run_ns)
    slices = slice_trace(merged, roster, workers, holds=False).slices
    chosen, figures, times = np.zeros(roster.offsets[-1] * events, np.bool_), Figures(), []
    for measured, rows, rims in workers.map(
        Step.SURVEY, _locate, (roster, selection, events), slices
    ):
        figures.add(measured)
        chosen[rows] = True
        times += rims
    check_stage(roster, selection.stage, figures)
    return Located(chosen, (min(times), max(times)) if times else None)


def _locate(
    shared: tuple[Roster, Selection, bool], piece: Slice
) -> tuple[Measured, Integers, list[int]]:
    roster, selection, events = shared
    a = Activity(roster, piece)
    selected = select(a, selection)
    work = a.work[selected.counted[a.work]]
    window = np.array(selection.window_ns or (0, roster.run_ns))
    times = intervals.union(selected.times, np.stack([a.start[work], a.end[work]]).clip(*window))
    rims = [int(times[0, 0]), int(times[1, -1])] if times.size else []
    return measure_range_names(a), a.row[selected.counted & events], rims
