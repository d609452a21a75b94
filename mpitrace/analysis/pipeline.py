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
from mpitrace.analysis.slices.aggregates import Figures, Measured
from mpitrace.analysis.slices.edges import Edges, Slice
from mpitrace.analysis.slices.results import SELECTED, Whole, measure_lengths
from mpitrace.analysis.slices.run_index import Roster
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
from mpitrace.analysis.tables.sharing import Sharing
from mpitrace.analysis.tables.summary import measure_summary, summary_tables
from mpitrace.analysis.waits.critical_path import Walk, pieces_of
from mpitrace.analysis.waits.detection import find_waits, settled
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.errors import MpitraceError
from mpitrace.model.events import STRETCH, WAIT, Integers
from mpitrace.model.layout import Wait
from mpitrace.parallel import batches as pieces
from mpitrace.parallel.progress import Step
from mpitrace.parallel.spill import Scattered, Shelf, Stored
from mpitrace.parallel.workers import Workers
from mpitrace.selection.choice import EVERYTHING, Selection
from mpitrace.store import hdf5
from mpitrace.store.by_process import Order, write_by_process
from mpitrace.store.chunks import TableWriter
from mpitrace.store.merged_file import MergedFile, Row, open_merged

Tables = dict[str, list[Row]]


class _Shared(NamedTuple):
    roster: Roster
    selection: Selection
    edges: Edges
    #: Where each piece of the events begins, laid out by process.
    piece_starts: Integers
    found_waits: Shelf
    carried: Shelf
    settled_waits: Shelf


class _Task(NamedTuple):
    piece: Slice
    waits: Stored
    carried: Stored
    #: Where the critical path is at the slice's end.
    last_track: int


class Analysis:
    def __init__(self, merged: MergedFile, selection: Selection, workers: Workers) -> None:
        """Reads the trace, which the passes then no longer need."""
        self._merged, self._selection, self._workers = merged, selection, workers
        roster = self.roster = Roster(merged)
        selection.check(roster.ranks.tolist(), roster.run_ns)
        self._sliced = slice_trace(merged, roster, workers)
        self.pieces = pieces.pieces_of(roster.offsets)
        owners = np.array([piece.processes.start for piece in self.pieces])
        starts = self._sliced.piece_starts * (np.diff(owners, prepend=-1) == 0)
        shelves = map(workers.shelf, (WAIT, CARRIED, WAIT))
        self._shared = _Shared(
            roster, selection, self._sliced.edges, owners * roster.span_ns + starts, *shelves
        )

    def tables(self, path: TableWriter | None = None, waits: Shelf | None = None) -> Tables:
        """Also writes the critical path, and files the waits by piece, if told where."""
        survey, found, carried = self._survey()
        slices, tasks, track = self._sliced.slices, [], survey.last_track
        self.filed_waits: list[Scattered] = []
        backwards = list(zip(slices, found, strict=True))[::-1]
        results = self._workers.map(Step.TRACE_PATH, _settle, (self._shared, waits), backwards)
        for piece, rows, (stored, filed, exits) in zip(
            slices[::-1], carried[::-1], results, strict=True
        ):
            tasks.append(_Task(piece, stored, rows, track))
            self.filed_waits += filed
            track = exits.get(track, track)
        self._shared.found_waits.clear()

        figures, shared = Figures(), (self._shared, survey)
        for measured, stretches in self._workers.map(Step.ANALYSE, _measure, shared, tasks[::-1]):
            figures.add(measured)
            if path:
                path.append(stretches)
        slices[0].events.shelf.clear()
        ranks = chosen_ranks(self.roster, self._selection)
        whole = Whole(self._merged, self.roster, figures, ranks, self._selection != EVERYTHING)
        if (stage := self._selection.stage) is not None and not whole.selected_ns:
            raise MpitraceError(f"the chosen ranks and time hold nothing of {stage!r}")
        return {
            **summary_tables(whole),
            **findings_tables(whole, survey),
            "range": ranges.range_rows(whole, ranges.RANGES),
            "stage": ranges.range_rows(whole, ranges.STAGES),
            "gpu": gpu_use.gpu_rows(whole),
            "sharing": gpu_use.sharing_rows(whole),
            "breakdown": gpu_use.breakdown_rows(whole),
            "wait": wait_tables.wait_rows(whole),
            "path": wait_tables.path_rows(whole),
            "efficiency": wait_tables.efficiency_rows(whole),
        }

    def _survey(self) -> tuple[Survey, list[Stored], list[Stored]]:
        """Also gives each slice's waits, and the selected events that last into it."""
        shared, slices, figures, waits, carried = (
            self._shared,
            self._sliced.slices,
            Figures(),
            [],
            [],
        )
        for measured, found, rows in self._workers.map(Step.SURVEY, _survey, shared, slices):
            figures.add(measured)
            waits.append(found)
            carried += rows
        slices[0].holds.shelf.clear()
        check_stage(self.roster, self._selection.stage, figures)
        return (
            survey_of(self._merged, self.roster, figures),
            shared.found_waits.gather(waits, len(slices)),
            shared.carried.gather(carried, len(slices)),
        )


def write_report(path: Path, workers: Workers) -> None:
    """Adds the whole run's tables, waits and critical path to a merged file."""
    merged = open_merged(path)
    analysis, waits = Analysis(merged, EVERYTHING, workers), workers.shelf(WAIT)
    merged.close()  # Its documents stay known.
    with hdf5.extend(path) as file:
        critical_path = TableWriter(file, "critical_path", STRETCH)
        for view, rows in analysis.tables(critical_path, waits).items():
            hdf5.write_document(file, f"summaries/{view}", rows)
        critical_path.finish()
        order = Order("waits", "track", "start_ns", analysis.roster.process_of_track)
        by_piece = waits.gather(analysis.filed_waits[::-1], len(analysis.pieces))
        write_by_process(file, workers, Step.WRITE_WAITS, order, analysis.pieces, by_piece)


def _survey(shared: _Shared, piece: Slice) -> tuple[Measured, Scattered, list[Scattered]]:
    a = Activity(shared.roster, piece)
    waits = find_waits(a, piece.holds.read())
    found = shared.edges.scatter(shared.found_waits, waits, waits["start_ns"], waits["end_ns"])
    if shared.selection.stage is None:
        return measure_survey(a), found, []
    rows = np.flatnonzero(select(a, shared.selection).counted & (a.end >= a.stop_ns))
    onwards = np.full(len(rows), a.stop_ns), a.end[rows]
    carried = shared.edges.scatter(shared.carried, Frame(row=a.row[rows]), *onwards)
    return measure_survey(a) | measure_range_names(a), found, [carried]


def _settle(
    context: tuple[_Shared, Shelf | None], task: tuple[Slice, Stored]
) -> tuple[Stored, list[Scattered], dict[int, int]]:
    (shared, by_piece), (piece, found) = context, task
    roster = shared.roster
    waits, filed = settled(roster, found.read()), []
    if by_piece:
        starts = waits["start_ns"]
        kept = (
            (waits["kind"] <= int(Wait.GPU)) & (starts >= piece.start_ns) & (starts < piece.stop_ns)
        )
        rows = np.flatnonzero(kept)
        moments = roster.process_of_track[waits["track"][rows]] * roster.span_ns + starts[rows]
        owners = np.searchsorted(shared.piece_starts, moments, side="right") - 1
        filed.append(by_piece.scatter(waits, owners, rows))
    exits = Walk(roster, waits, piece.start_ns, piece.stop_ns).exits()
    return shared.settled_waits.put(waits), filed, exits


def _measure(context: tuple[_Shared, Survey], task: _Task) -> tuple[Measured, Frame]:
    (shared, survey), selection = context, context[0].selection
    a, waits = Activity(shared.roster, task.piece), task.waits.read()
    selected = select(a, selection, task.carried)
    path = Walk(a.roster, waits, a.start_ns, a.stop_ns).path(task.last_track)
    on_path = pieces_of(a, path)
    # From here on, only a wait's part in this slice counts.
    waits = waits.compress((waits["end_ns"] > a.start_ns) & (waits["start_ns"] < a.stop_ns))
    working = intervals.intersection(selected.times, intervals.between(*survey.working_ns))
    marking = Marking(a, on_path, working, survey.settled_ns)
    sharing = everyones = Sharing(a, selected.events, selected.times)
    if selection != EVERYTHING:  # Work queues behind other ranks', selected or not.
        everyones = Sharing(a, np.ones(len(a.row), np.bool_), a.bounds)
    return {
        **measure_lengths(SELECTED, a.start_ns, selected_ns=selected.times),
        **measure_summary(a, selected),
        **ranges.measure_ranges(a, selected),
        **gpu_use.measure_gpus(a, sharing, selected),
        **wait_tables.measure_waits(a, waits, selected, (selection.window_ns or (0, 0))[0]),
        **wait_tables.measure_path(a, on_path, selected),
        **wait_tables.measure_efficiency(a, working, marking.window),
        **measure_findings(marking, waits, everyones, survey),
    }, path
