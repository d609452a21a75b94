"""What a worker does with one slice in each pass of pipeline.py."""

from functools import cache
from typing import NamedTuple

import numpy as np

from mpitrace.analysis.budget.path import measure_path
from mpitrace.analysis.budget.segments import Segmenter
from mpitrace.analysis.findings.examining import Examiner, Question
from mpitrace.analysis.findings.marks.mark import Mark
from mpitrace.analysis.findings.marks.marking import Marking
from mpitrace.analysis.findings.rules.excess import measure_spent
from mpitrace.analysis.replay.graph import Graph, graph_of
from mpitrace.analysis.replay.walk import Savings
from mpitrace.analysis.replay.what_if import WhatIf, savings_if
from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Partials
from mpitrace.analysis.slices.boundaries import Boundaries, Slice
from mpitrace.analysis.slices.results import SELECTED, measure_lengths
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.analysis.slices.selecting import measure_range_names, select
from mpitrace.analysis.slices.survey import Survey, measure_survey
from mpitrace.analysis.steps.bounds import Steps
from mpitrace.analysis.steps.marker import Marker, occurrences
from mpitrace.analysis.steps.table import measure_steps
from mpitrace.analysis.storing import WaitPartitioner
from mpitrace.analysis.tables import functions, gpu_use, ranges, sites, sizes, summary, wait_tables
from mpitrace.analysis.tables.doubts import measure_doubts
from mpitrace.analysis.tables.sharing import GpuSharing
from mpitrace.analysis.tables.verdict import measure_waiting
from mpitrace.analysis.waits.critical_path import Walk, spans_of_path
from mpitrace.analysis.waits.detection import find_waits, reach_ns, settled
from mpitrace.columns.frames import Frame
from mpitrace.model.layout import ABSENT
from mpitrace.parallel.spill import Partitioned, SpilledRows, SpillFile


class SliceTask(NamedTuple):
    number: int
    time_slice: Slice
    waits: SpilledRows
    #: The selected events that last into it.
    carried: SpilledRows
    #: Where the critical path is at the slice's end.
    last_track: int = ABSENT


class Surveying(NamedTuple):
    run_index: RunIndex
    boundaries: Boundaries
    marker: Marker | None
    waits: SpillFile
    carried: SpillFile


class Surveyed(NamedTuple):
    partials: Partials
    waits: Partitioned
    carried: list[Partitioned]
    markers: Frame | None


class Replayed(NamedTuple):
    graph: Graph
    scenarios: list[Savings]
    partials: Partials


def survey_slice(shared: Surveying, time_slice: Slice) -> Surveyed:
    activity, partition = Activity(shared.run_index, time_slice), shared.boundaries.partition
    waits = find_waits(activity, time_slice.dependencies.read())
    partials, carried = measure_survey(activity), []
    if shared.run_index.stage is not None:
        partials |= measure_range_names(activity)
        rows = np.flatnonzero(select(activity).counted & (activity.end >= activity.stop_ns))
        onwards = np.full(len(rows), activity.stop_ns), activity.end[rows]
        carried.append(partition(shared.carried, Frame(row=activity.row[rows]), *onwards))
    return Surveyed(
        partials,
        partition(shared.waits, waits, waits["start_ns"], reach_ns(waits)),
        carried,
        occurrences(activity, shared.marker) if shared.marker else None,
    )


def walk_slice(
    shared: tuple[RunIndex, SpillFile, WaitPartitioner | None], task: SliceTask
) -> tuple[SpilledRows, Partitioned | None, dict[int, int]]:
    (run_index, spill, partitioner), time_slice = shared, task.time_slice
    waits = settled(run_index, task.waits.read())
    to_store = partitioner.partition(run_index, waits, time_slice) if partitioner else None
    walk = Walk(run_index, waits, time_slice.start_ns, time_slice.stop_ns)
    return spill.put(waits), to_store, walk.first_tracks()


def measure_slice(
    shared: tuple[RunIndex, Survey, Steps | None], task: SliceTask
) -> tuple[Partials, Frame]:
    run_index, survey, steps = shared
    activity, waits = Activity(run_index, task.time_slice), task.waits.read()
    selected, segmenter = select(activity, task.carried), Segmenter(activity, waits, survey)
    path = Walk(run_index, waits, activity.start_ns, activity.stop_ns).path(task.last_track)
    marking = Marking(segmenter, selected.times)
    on_path = segmenter.of(marking.marked(segmenter.stretches(spans_of_path(activity, path))))
    sharing = marking.sharing
    if not run_index.selects_everything:
        sharing = GpuSharing(activity, selected.events, selected.times)
    return {
        **measure_lengths(SELECTED, activity.start_ns, selected_ns=selected.times),
        **summary.measure_summary(activity, selected),
        **sites.measure_sites(activity, segmenter.waits, selected),
        **sizes.measure_sizes(activity, task.time_slice.dependencies.read(), selected),
        **functions.measure_functions(activity, selected),
        **ranges.measure_ranges(activity, segmenter.waits, selected),
        **gpu_use.measure_gpus(activity, sharing, selected),
        **wait_tables.measure_waits(segmenter, selected),
        **wait_tables.measure_efficiency(activity, marking.window),
        **measure_path(segmenter, on_path, marking.turns_ns(on_path), task.number),
        **measure_doubts(segmenter, selected),
        **measure_waiting(segmenter, selected.times),
        **measure_spent(segmenter, segmenter.of(marking.having(segmenter.working, Mark.IN_WINDOW))),
        **measure_steps(run_index, on_path, steps),
        **marking.partials(),
    }, path


def examine_slice(shared: tuple[RunIndex, Survey, list[Question]], task: SliceTask) -> Replayed:
    run_index, survey, questions = shared
    activity, waits = Activity(run_index, task.time_slice), task.waits.read()
    segmenter = Segmenter(activity, waits, survey)
    graph = graph_of(activity, task.time_slice.dependencies.read(), waits)
    marking = Marking(segmenter, select(activity, task.carried).times)

    @cache
    def path() -> Frame:
        walk = Walk(run_index, waits, activity.start_ns, activity.stop_ns)
        return segmenter.stretches(spans_of_path(activity, walk.path(task.last_track)))

    examiner = Examiner(marking, path, graph, task.number)
    scenarios, found = zip(*map(examiner.examine, range(len(questions)), questions), strict=True)
    partials = {
        aggregate: Frame.joined([it[aggregate] for it in found if aggregate in it])
        for aggregate in {aggregate for it in found for aggregate in it}
    }
    return Replayed(graph.for_walk(), list(scenarios), partials)


def predict_slice(shared: tuple[RunIndex, Survey, list[WhatIf]], task: SliceTask) -> Replayed:
    run_index, survey, what_ifs = shared
    activity, waits = Activity(run_index, task.time_slice), task.waits.read()
    graph = graph_of(activity, task.time_slice.dependencies.read(), waits)
    segmenter, selected = Segmenter(activity, waits, survey), select(activity, task.carried)
    found = [savings_if(segmenter, it, selected.times, len(graph.actions)) for it in what_ifs]
    partials = found[0][1] | measure_doubts(segmenter, selected)
    partials |= measure_lengths(SELECTED, activity.start_ns, selected_ns=selected.times)
    return Replayed(graph.for_walk(), [savings for savings, _ in found], partials)
