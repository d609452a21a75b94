"""Runs every analysis over a trace, or over a selection from it, a slice of time at a time.

Four passes go over the slices. The first finds their waits. The second follows those back from the
run's end, to learn where the critical path enters each slice. The third measures. If that suggests
causes of slowness, the fourth replays the run without each. passes.py has the work on one slice.
"""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from mpitrace.analysis import passes
from mpitrace.analysis.budget.path import budget_rows, path_rows
from mpitrace.analysis.findings.examining import question_of
from mpitrace.analysis.findings.ledger import Ledger
from mpitrace.analysis.findings.report import find_causes, findings_tables
from mpitrace.analysis.passes import Replayed, SliceTask
from mpitrace.analysis.replay.walk import Replay
from mpitrace.analysis.replay.what_if import WhatIf, faster_of, prediction_row
from mpitrace.analysis.slices.aggregates import Aggregates
from mpitrace.analysis.slices.results import Results
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.analysis.slices.selecting import CARRIED, check_stage
from mpitrace.analysis.slices.slicing import Sliced, slice_trace
from mpitrace.analysis.slices.survey import Survey, survey_of
from mpitrace.analysis.steps.bounds import StepCollector, Steps
from mpitrace.analysis.steps.marker import find_marker
from mpitrace.analysis.steps.table import step_tables
from mpitrace.analysis.storing import AnalysisWriter
from mpitrace.analysis.tables import functions, gpu_use, ranges, sites, sizes, summary, wait_tables
from mpitrace.analysis.tables.verdict import verdict_rows
from mpitrace.analysis.waits.edges import FOUND_WAIT
from mpitrace.errors import MpitraceError
from mpitrace.model.metadata import Row
from mpitrace.parallel.progress import Phase
from mpitrace.parallel.workers import Workers
from mpitrace.selection.selection import Selection
from mpitrace.store import hdf5
from mpitrace.store.merged_file import MergedFile, open_merged

Tables = dict[str, list[Row]]

#: Each table that is stored under its name, and the function that makes its rows.
TABLES: dict[str, Callable[[Results], list[Row]]] = {
    "kernel": summary.kernel_rows,
    "copy": summary.copy_rows,
    "mpi": summary.mpi_rows,
    "api": summary.api_rows,
    "site": sites.site_rows,
    "size": sizes.size_rows,
    "function": functions.function_rows,
    "rank": summary.rank_rows,
    "clock": summary.clock_rows,
    "kernel_by_rank": summary.kernel_by_rank_rows,
    "range": partial(ranges.range_rows, ranges.RANGES),
    "stage": partial(ranges.range_rows, ranges.STAGES),
    "gpu": gpu_use.gpu_rows,
    "sharing": gpu_use.sharing_rows,
    "breakdown": gpu_use.breakdown_rows,
    "wait": wait_tables.wait_rows,
    "path": path_rows,
    "efficiency": wait_tables.efficiency_rows,
    "budget": budget_rows,
    "verdict": verdict_rows,
}


class _SlicedRun(NamedTuple):
    merged: MergedFile
    run_index: RunIndex
    sliced: Sliced
    steps: StepCollector | None


def analyse(selection: Selection, workers: Workers) -> Tables:
    return _analyse(_slice(selection, workers), workers, None)


def store_analysis(path: Path, workers: Workers) -> None:
    """Adds the whole run's tables, waits and critical path to a new merged file."""
    run = _slice(Selection(open_merged(path)), workers)
    run.merged.close()  # HDF5 cannot extend a file that is open. Its documents stay known.
    with hdf5.extend(path) as file:
        _analyse(run, workers, file)


def analyse_again(merged: MergedFile, workers: Workers) -> None:
    """For a file from an earlier release, which stays as it is: it may be a run's only copy."""
    run, directory = _slice(Selection(merged), workers), tempfile.mkdtemp(prefix="mpitrace-")
    weakref.finalize(merged, shutil.rmtree, directory, ignore_errors=True)
    with hdf5.create(path := Path(directory, "analysis.h5"), "mpitrace merged") as file:
        _analyse(run, workers, file)
    merged.use_analysis(path)


def predict(
    faster: Mapping[str, float],
    balance: bool,
    ideal_network: bool,
    selection: Selection,
    workers: Workers,
) -> Row:
    """How long the whole run would take with these changes to the selected part of it."""
    run_index = RunIndex(selection)
    if not run_index.timed:
        raise MpitraceError("this trace has no start times, so it cannot be replayed")
    what_ifs = [WhatIf(faster_of(run_index, faster), balance, ideal_network)]
    run = _SlicedRun(
        selection.merged, run_index, slice_trace(selection.merged, run_index, workers), None
    )
    survey, tasks = _find_waits(run, workers)
    tasks, aggregates = _follow_critical_path(run_index, tasks, survey, workers, None), Aggregates()
    shared = run_index, survey, what_ifs
    (gain_ns,) = _replay(passes.predict_slice, shared, tasks, aggregates, workers)
    return prediction_row(Results(selection.merged, run_index, aggregates), what_ifs[0], gain_ns)


def _slice(selection: Selection, workers: Workers) -> _SlicedRun:
    merged, run_index = selection.merged, RunIndex(selection)
    sliced = slice_trace(merged, run_index, workers)
    marker = find_marker(merged, run_index)
    return _SlicedRun(merged, run_index, sliced, marker and StepCollector(marker, run_index.names))


def _analyse(run: _SlicedRun, workers: Workers, file: h5py.File | None) -> Tables:
    run_index = run.run_index
    writer = None if file is None else AnalysisWriter(file, run_index, run.sliced, workers)
    survey, tasks = _find_waits(run, workers)
    tasks = _follow_critical_path(run_index, tasks, survey, workers, writer)
    steps = run.steps.steps() if run.steps else None
    results = Results(
        run.merged, run_index, _measure(run_index, survey, steps, tasks, workers, writer)
    )
    if run_index.stage is not None and not results.selected_ns:
        raise MpitraceError(f"the chosen ranks and time hold nothing of {run_index.stage!r}")
    tables = {name: rows_of(results) for name, rows_of in TABLES.items()}
    tables |= step_tables(results, steps)

    ledger = Ledger(results)
    causes, gains_ns = find_causes(ledger, survey), []
    if causes:
        shared = run_index, survey, [question_of(ledger, it) for it in causes]
        gains_ns = _replay(passes.examine_slice, shared, tasks, results.aggregates, workers)
    tables |= findings_tables(ledger, causes, gains_ns)
    for spilled in (tasks[0].time_slice.events, tasks[0].time_slice.dependencies):
        spilled.spill.clear()
    if writer:
        writer.finish(tables, workers)
    return tables


def _find_waits(run: _SlicedRun, workers: Workers) -> tuple[Survey, list[SliceTask]]:
    slices, aggregates, waits, carried = run.sliced.slices, Aggregates(), [], []
    marker = run.steps.marker if run.steps else None
    shared = passes.Surveying(
        run.run_index,
        run.sliced.boundaries,
        marker,
        workers.spill(FOUND_WAIT),
        workers.spill(CARRIED),
    )
    for found in workers.map(Phase.SURVEY, passes.survey_slice, shared, slices):
        aggregates.add(found.partials)
        waits.append(found.waits)
        carried += found.carried
        if run.steps and found.markers:
            run.steps.add(found.markers)
    check_stage(run.run_index, aggregates)
    by_slice = shared.waits.gather(waits, len(slices)), shared.carried.gather(carried, len(slices))
    return survey_of(run.merged, run.run_index, aggregates), list(
        map(SliceTask, range(len(slices)), slices, *by_slice)
    )


def _follow_critical_path(
    run_index: RunIndex,
    tasks: list[SliceTask],
    survey: Survey,
    workers: Workers,
    writer: AnalysisWriter | None,
) -> list[SliceTask]:
    """Goes back from the run's end, to learn on which track the path leaves each slice."""
    backwards, followed, track = tasks[::-1], [], survey.last_track
    shared = run_index, workers.spill(FOUND_WAIT), writer.wait_partitioner if writer else None
    walks = workers.map(Phase.TRACE_PATH, passes.walk_slice, shared, backwards)
    for task, (waits, to_store, first_tracks) in zip(backwards, walks, strict=True):
        followed.append(task._replace(waits=waits, last_track=track))
        track = first_tracks.get(track, track)
        if writer and to_store:
            writer.add_earlier_waits(to_store)
    tasks[0].waits.spill.clear()
    return followed[::-1]


def _measure(
    run_index: RunIndex,
    survey: Survey,
    steps: Steps | None,
    tasks: list[SliceTask],
    workers: Workers,
    writer: AnalysisWriter | None,
) -> Aggregates:
    aggregates, shared = Aggregates(), (run_index, survey, steps)
    for partials, path in workers.map(Phase.ANALYSE, passes.measure_slice, shared, tasks):
        aggregates.add(partials)
        if writer:
            writer.add_path(path)
    return aggregates


def _replay(
    prepare: Callable[[Any, SliceTask], Replayed],
    shared: tuple[RunIndex, Survey, list[Any]],
    tasks: list[SliceTask],
    aggregates: Aggregates,
    workers: Workers,
) -> list[int]:
    """Each scenario's gain. Workers prepare the slices, and this process walks through them."""
    run_index, survey, scenarios = shared
    replay = Replay(len(run_index.tracks), len(scenarios))
    for task, ready in zip(tasks, workers.map(Phase.REPLAY, prepare, shared, tasks), strict=True):
        replay.advance(ready.graph, ready.scenarios, task.time_slice.stop_ns)
        aggregates.add(ready.partials)
    return replay.gains_ns(survey.final_ends_ns)
