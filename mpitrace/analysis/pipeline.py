"""Runs every analysis over a trace, or over a selection from it, a slice of time at a time.

Three passes go over the slices. The first finds their waits. The second follows those back from
the run's end, to learn where the critical path enters each slice. The third measures.
"""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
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
    measure_range_names,
    select,
)
from mpitrace.analysis.slices.slicing import Sliced, slice_trace
from mpitrace.analysis.slices.survey import Survey, measure_survey, survey_of
from mpitrace.analysis.storing import AnalysisWriter, WaitPartitioner
from mpitrace.analysis.tables import functions, gpu_use, ranges, sites, summary, wait_tables
from mpitrace.analysis.tables.sharing import GpuSharing
from mpitrace.analysis.waits.critical_path import Walk, segments_of
from mpitrace.analysis.waits.detection import find_waits, settled
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.errors import MpitraceError
from mpitrace.model.events import WAIT
from mpitrace.model.layout import ABSENT
from mpitrace.model.metadata import Row
from mpitrace.parallel import batches as batches
from mpitrace.parallel.progress import Step
from mpitrace.parallel.spill import Partitioned, SpilledRows, SpillFile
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
    "path": wait_tables.path_rows,
    "efficiency": wait_tables.efficiency_rows,
}


class _SliceTask(NamedTuple):
    time_slice: Slice
    waits: SpilledRows
    #: The selected events that last into it.
    carried: SpilledRows
    #: Where the critical path is at the slice's end.
    last_track: int = ABSENT


def analyse(selection: Selection, workers: Workers) -> Tables:
    run_index = RunIndex(selection)
    sliced = slice_trace(selection.merged, run_index, workers)
    return _analyse_slices(selection.merged, run_index, sliced, workers, None)


def store_analysis(path: Path, workers: Workers) -> None:
    """Adds the whole run's tables, waits and critical path to a new merged file."""
    merged = open_merged(path)
    run_index = RunIndex(Selection(merged))
    sliced = slice_trace(merged, run_index, workers)
    merged.close()  # HDF5 cannot extend a file that is open. Its documents stay known.
    with hdf5.extend(path) as file:
        _analyse_slices(merged, run_index, sliced, workers, file)


def analyse_again(merged: MergedFile, workers: Workers) -> None:
    """For a file from an earlier release, which stays as it is: it may be a run's only copy."""
    run_index = RunIndex(Selection(merged))
    sliced = slice_trace(merged, run_index, workers)
    directory = tempfile.mkdtemp(prefix="mpitrace-")
    weakref.finalize(merged, shutil.rmtree, directory, ignore_errors=True)
    with hdf5.create(path := Path(directory, "analysis.h5"), "mpitrace merged") as file:
        _analyse_slices(merged, run_index, sliced, workers, file)
    merged.use_analysis(path)


def _analyse_slices(
    merged: MergedFile,
    run_index: RunIndex,
    sliced: Sliced,
    workers: Workers,
    file: h5py.File | None,
) -> Tables:
    writer = None if file is None else AnalysisWriter(file, run_index, sliced, workers)
    survey, tasks = _find_all_waits(merged, run_index, sliced, workers)
    tasks = _follow_critical_path(run_index, tasks, survey.last_track, workers, writer)
    results = Results(merged, run_index, _measure_all(run_index, survey, tasks, workers, writer))
    if run_index.stage is not None and not results.selected_ns:
        raise MpitraceError(f"the chosen ranks and time hold nothing of {run_index.stage!r}")
    tables = {name: rows_of(results) for name, rows_of in TABLES.items()}
    tables |= findings_tables(results, survey)
    if writer:
        writer.finish(tables, workers)
    return tables


def _find_all_waits(
    merged: MergedFile, run_index: RunIndex, sliced: Sliced, workers: Workers
) -> tuple[Survey, list[_SliceTask]]:
    slices, aggregates, waits, carried = sliced.slices, Aggregates(), [], []
    wait_spill, carried_spill = workers.spill(WAIT), workers.spill(CARRIED)
    shared = run_index, sliced.edges, wait_spill, carried_spill
    for partials, found, lasting in workers.map(Step.SURVEY, _find_waits, shared, slices):
        aggregates.add(partials)
        waits.append(found)
        carried += lasting
    slices[0].dependencies.spill.clear()
    check_stage(run_index, aggregates)
    by_slice = wait_spill.gather(waits, len(slices)), carried_spill.gather(carried, len(slices))
    return survey_of(merged, run_index, aggregates), list(map(_SliceTask, slices, *by_slice))


def _find_waits(
    shared: tuple[RunIndex, Edges, SpillFile, SpillFile], time_slice: Slice
) -> tuple[Partials, Partitioned, list[Partitioned]]:
    run_index, edges, wait_spill, carried_spill = shared
    activity = Activity(run_index, time_slice)
    waits = find_waits(activity, time_slice.dependencies.read())
    found = edges.partition(wait_spill, waits, waits["start_ns"], waits["end_ns"])
    if run_index.stage is None:
        return measure_survey(activity), found, []
    rows = np.flatnonzero(select(activity).counted & (activity.end >= activity.stop_ns))
    onwards = np.full(len(rows), activity.stop_ns), activity.end[rows]
    carried = edges.partition(carried_spill, Frame(row=activity.row[rows]), *onwards)
    return measure_survey(activity) | measure_range_names(activity), found, [carried]


def _follow_critical_path(
    run_index: RunIndex,
    tasks: list[_SliceTask],
    last_track: int,
    workers: Workers,
    writer: AnalysisWriter | None,
) -> list[_SliceTask]:
    """Goes back from the run's end, to learn on which track the path leaves each slice."""
    backwards, followed, track = tasks[::-1], [], last_track
    shared = run_index, workers.spill(WAIT), writer.wait_partitioner if writer else None
    walks = workers.map(Step.TRACE_PATH, _walk_slice, shared, backwards)
    for task, (waits, to_store, first_tracks) in zip(backwards, walks, strict=True):
        followed.append(task._replace(waits=waits, last_track=track))
        track = first_tracks.get(track, track)
        if writer and to_store:
            writer.add_earlier_waits(to_store)
    tasks[0].waits.spill.clear()
    return followed[::-1]


def _walk_slice(
    shared: tuple[RunIndex, SpillFile, WaitPartitioner | None], task: _SliceTask
) -> tuple[SpilledRows, Partitioned | None, dict[int, int]]:
    (run_index, spill, partitioner), time_slice = shared, task.time_slice
    waits = settled(run_index, task.waits.read())
    to_store = partitioner.partition(run_index, waits, time_slice) if partitioner else None
    walk = Walk(run_index, waits, time_slice.start_ns, time_slice.stop_ns)
    return spill.put(waits), to_store, walk.first_tracks()


def _measure_all(
    run_index: RunIndex,
    survey: Survey,
    tasks: list[_SliceTask],
    workers: Workers,
    writer: AnalysisWriter | None,
) -> Aggregates:
    aggregates = Aggregates()
    for partials, path in workers.map(Step.ANALYSE, _measure_slice, (run_index, survey), tasks):
        aggregates.add(partials)
        if writer:
            writer.add_path(path)
    tasks[0].time_slice.events.spill.clear()
    return aggregates


def _measure_slice(shared: tuple[RunIndex, Survey], task: _SliceTask) -> tuple[Partials, Frame]:
    run_index, survey = shared
    activity, waits = Activity(run_index, task.time_slice), task.waits.read()
    selected = select(activity, task.carried)
    path = Walk(run_index, waits, activity.start_ns, activity.stop_ns).path(task.last_track)
    on_path = segments_of(activity, path)
    # From here on, only a wait's time in this slice counts.
    waits = waits.compress(
        (waits["end_ns"] > activity.start_ns) & (waits["start_ns"] < activity.stop_ns)
    )
    working = intervals.intersection(selected.times, intervals.between(*survey.working_ns))
    marking = Marking(activity, on_path, working, survey.settled_ns)
    sharing = everyones = GpuSharing(activity, selected.events, selected.times)
    if not run_index.selects_everything:  # Work queues behind other ranks', selected or not.
        everyones = GpuSharing(activity, np.ones(len(activity.row), np.bool_), activity.bounds)
    return {
        **measure_lengths(SELECTED, activity.start_ns, selected_ns=selected.times),
        **summary.measure_summary(activity, selected),
        **sites.measure_sites(activity, waits, selected),
        **functions.measure_functions(activity, selected),
        **ranges.measure_ranges(activity, selected),
        **gpu_use.measure_gpus(activity, sharing, selected),
        **wait_tables.measure_waits(activity, waits, selected, (run_index.window_ns or (0, 0))[0]),
        **wait_tables.measure_path(activity, on_path, selected),
        **wait_tables.measure_efficiency(activity, working, marking.window),
        **measure_findings(marking, waits, everyones, survey),
    }, path
