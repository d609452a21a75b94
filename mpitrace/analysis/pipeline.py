"""Runs every analysis over a trace, or over a selection from it, a slice of time at a time.

Three passes go over the slices. The first finds their waits. The second follows those back from
the run's end, to learn where the critical path enters each slice. The third measures.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpitrace.analysis.findings import findings_tables, measure_findings
from mpitrace.analysis.findings.marks import Marking
from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregates, Partials
from mpitrace.analysis.slices.edges import Edges, Slice
from mpitrace.analysis.slices.results import SELECTED, Results, measure_lengths
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.analysis.slices.selecting import (
    CARRIED,
    check_stage,
    chosen_ranks,
    measure_range_names,
    select,
)
from mpitrace.analysis.slices.slicing import slice_trace
from mpitrace.analysis.slices.survey import Survey, measure_survey, survey_of
from mpitrace.analysis.tables import gpu_use, ranges, wait_tables
from mpitrace.analysis.tables.sharing import GpuSharing
from mpitrace.analysis.tables.summary import measure_summary, summary_tables
from mpitrace.analysis.waits.critical_path import Walk, segments_of
from mpitrace.analysis.waits.detection import find_waits, settled
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.errors import MpitraceError
from mpitrace.model.events import STRETCH, WAIT, Integers
from mpitrace.model.layout import Wait
from mpitrace.parallel import batches as batches
from mpitrace.parallel.progress import Step
from mpitrace.parallel.spill import Partitioned, SpilledRows, SpillFile
from mpitrace.parallel.workers import Workers
from mpitrace.selection.choice import EVERYTHING, Selection
from mpitrace.store import hdf5
from mpitrace.store.by_process import Order, write_by_process
from mpitrace.store.chunks import TableWriter
from mpitrace.store.merged_file import MergedFile, Row, open_merged

Tables = dict[str, list[Row]]


class _Shared(NamedTuple):
    run_index: RunIndex
    selection: Selection
    edges: Edges
    #: Where each batch of the events begins, laid out by process.
    batch_starts: Integers
    found_waits: SpillFile
    carried: SpillFile
    settled_waits: SpillFile


class _Task(NamedTuple):
    time_slice: Slice
    waits: SpilledRows
    carried: SpilledRows
    #: Where the critical path is at the slice's end.
    last_track: int


class Analysis:
    def __init__(self, merged: MergedFile, selection: Selection, workers: Workers) -> None:
        """Reads the trace, which the passes then no longer need."""
        self._merged, self._selection, self._workers = merged, selection, workers
        run_index = self.run_index = RunIndex(merged)
        selection.check(run_index.ranks.tolist(), run_index.run_ns)
        self._sliced = slice_trace(merged, run_index, workers)
        self.batches = batches.batches_of(run_index.offsets)
        owners = np.array([time_slice.processes.start for time_slice in self.batches])
        starts = self._sliced.batch_starts * (np.diff(owners, prepend=-1) == 0)
        spills = map(workers.spill, (WAIT, CARRIED, WAIT))
        self._shared = _Shared(
            run_index, selection, self._sliced.edges, owners * run_index.span_ns + starts, *spills
        )

    def tables(self, path: TableWriter | None = None, waits: SpillFile | None = None) -> Tables:
        """Also writes the critical path, and files the waits by batch, if told where."""
        survey, found, carried = self._survey()
        slices, tasks, track = self._sliced.slices, [], survey.last_track
        self.partitioned_waits: list[Partitioned] = []
        backwards = list(zip(slices, found, strict=True))[::-1]
        walks = self._workers.map(Step.TRACE_PATH, _settle, (self._shared, waits), backwards)
        for time_slice, rows, (stored, partitioned, exits) in zip(
            slices[::-1], carried[::-1], walks, strict=True
        ):
            tasks.append(_Task(time_slice, stored, rows, track))
            self.partitioned_waits += partitioned
            track = exits.get(track, track)
        self._shared.found_waits.clear()

        aggregates, shared = Aggregates(), (self._shared, survey)
        for partials, stretches in self._workers.map(Step.ANALYSE, _measure, shared, tasks[::-1]):
            aggregates.add(partials)
            if path:
                path.append(stretches)
        slices[0].events.spill.clear()
        ranks = chosen_ranks(self.run_index, self._selection)
        results = Results(
            self._merged, self.run_index, aggregates, ranks, self._selection != EVERYTHING
        )
        if (stage := self._selection.stage) is not None and not results.selected_ns:
            raise MpitraceError(f"the chosen ranks and time hold nothing of {stage!r}")
        return {
            **summary_tables(results),
            **findings_tables(results, survey),
            "range": ranges.range_rows(results, ranges.RANGES),
            "stage": ranges.range_rows(results, ranges.STAGES),
            "gpu": gpu_use.gpu_rows(results),
            "sharing": gpu_use.sharing_rows(results),
            "breakdown": gpu_use.breakdown_rows(results),
            "wait": wait_tables.wait_rows(results),
            "path": wait_tables.path_rows(results),
            "efficiency": wait_tables.efficiency_rows(results),
        }

    def _survey(self) -> tuple[Survey, list[SpilledRows], list[SpilledRows]]:
        """Also gives each slice's waits, and the selected events that last into it."""
        shared, slices, aggregates, waits, carried = (
            self._shared,
            self._sliced.slices,
            Aggregates(),
            [],
            [],
        )
        for partials, found, rows in self._workers.map(Step.SURVEY, _survey, shared, slices):
            aggregates.add(partials)
            waits.append(found)
            carried += rows
        slices[0].dependencies.spill.clear()
        check_stage(self.run_index, self._selection.stage, aggregates)
        return (
            survey_of(self._merged, self.run_index, aggregates),
            shared.found_waits.gather(waits, len(slices)),
            shared.carried.gather(carried, len(slices)),
        )


def write_report(path: Path, workers: Workers) -> None:
    """Adds the whole run's tables, waits and critical path to a merged file."""
    merged = open_merged(path)
    analysis, waits = Analysis(merged, EVERYTHING, workers), workers.spill(WAIT)
    merged.close()  # Its documents stay known.
    with hdf5.extend(path) as file:
        critical_path = TableWriter(file, "critical_path", STRETCH)
        for view, rows in analysis.tables(critical_path, waits).items():
            hdf5.write_document(file, f"summaries/{view}", rows)
        critical_path.finish()
        order = Order("waits", "track", "start_ns", analysis.run_index.process_of_track)
        by_batch = waits.gather(analysis.partitioned_waits[::-1], len(analysis.batches))
        write_by_process(file, workers, Step.WRITE_WAITS, order, analysis.batches, by_batch)


def _survey(shared: _Shared, time_slice: Slice) -> tuple[Partials, Partitioned, list[Partitioned]]:
    activity = Activity(shared.run_index, time_slice)
    waits = find_waits(activity, time_slice.dependencies.read())
    found = shared.edges.partition(shared.found_waits, waits, waits["start_ns"], waits["end_ns"])
    if shared.selection.stage is None:
        return measure_survey(activity), found, []
    rows = np.flatnonzero(
        select(activity, shared.selection).counted & (activity.end >= activity.stop_ns)
    )
    onwards = np.full(len(rows), activity.stop_ns), activity.end[rows]
    carried = shared.edges.partition(shared.carried, Frame(row=activity.row[rows]), *onwards)
    return measure_survey(activity) | measure_range_names(activity), found, [carried]


def _settle(
    context: tuple[_Shared, SpillFile | None], task: tuple[Slice, SpilledRows]
) -> tuple[SpilledRows, list[Partitioned], dict[int, int]]:
    (shared, by_batch), (time_slice, found) = context, task
    run_index = shared.run_index
    waits, partitioned = settled(run_index, found.read()), []
    if by_batch:
        starts = waits["start_ns"]
        kept = (
            (waits["kind"] <= int(Wait.GPU))
            & (starts >= time_slice.start_ns)
            & (starts < time_slice.stop_ns)
        )
        rows = np.flatnonzero(kept)
        moments = (
            run_index.process_of_track[waits["track"][rows]] * run_index.span_ns + starts[rows]
        )
        owners = np.searchsorted(shared.batch_starts, moments, side="right") - 1
        partitioned.append(by_batch.partition(waits, owners, rows))
    exits = Walk(run_index, waits, time_slice.start_ns, time_slice.stop_ns).exits()
    return shared.settled_waits.put(waits), partitioned, exits


def _measure(context: tuple[_Shared, Survey], task: _Task) -> tuple[Partials, Frame]:
    (shared, survey), selection = context, context[0].selection
    activity, waits = Activity(shared.run_index, task.time_slice), task.waits.read()
    selected = select(activity, selection, task.carried)
    path = Walk(activity.run_index, waits, activity.start_ns, activity.stop_ns).path(
        task.last_track
    )
    on_path = segments_of(activity, path)
    # From here on, only a wait's part in this slice counts.
    waits = waits.compress(
        (waits["end_ns"] > activity.start_ns) & (waits["start_ns"] < activity.stop_ns)
    )
    working = intervals.intersection(selected.times, intervals.between(*survey.working_ns))
    marking = Marking(activity, on_path, working, survey.settled_ns)
    sharing = everyones = GpuSharing(activity, selected.events, selected.times)
    if selection != EVERYTHING:  # Work queues behind other ranks', selected or not.
        everyones = GpuSharing(activity, np.ones(len(activity.row), np.bool_), activity.bounds)
    return {
        **measure_lengths(SELECTED, activity.start_ns, selected_ns=selected.times),
        **measure_summary(activity, selected),
        **ranges.measure_ranges(activity, selected),
        **gpu_use.measure_gpus(activity, sharing, selected),
        **wait_tables.measure_waits(activity, waits, selected, (selection.window_ns or (0, 0))[0]),
        **wait_tables.measure_path(activity, on_path, selected),
        **wait_tables.measure_efficiency(activity, working, marking.window),
        **measure_findings(marking, waits, everyones, survey),
    }, path
