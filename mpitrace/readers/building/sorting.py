"""Sorts any number of events by start in bounded memory, through a temporary file."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.model.events import RECORDED_EVENT, Integers, Table, joined
from mpitrace.parallel.spill import SpilledRows
from mpitrace.readers.building.scratch import temporary_spill

#: Events that are sorted at once.
RUN_ROWS = 1 << 19
#: A sorted run is spilled in segments of this many, so that a time can be read without the rest.
SEGMENT_ROWS = 1 << 10


class _SortedRun:
    def __init__(self, events: Table) -> None:
        #: The first start of each segment.
        self.index: Integers = events["start_ns"][::SEGMENT_ROWS].copy()
        with temporary_spill() as spill:
            written = spill.partition(Frame.viewing(events), np.arange(len(events)) // SEGMENT_ROWS)
        self._rows = SpilledRows(spill, [written.file], written.segments)

    def starting(self, from_ns: int, before_ns: int) -> Table:
        first, stop = np.searchsorted(self.index, (from_ns, before_ns)).tolist()
        near = replace(self._rows, segments=self._rows.segments[max(first - 1, 0) : stop]).read()
        first, stop = np.searchsorted(near["start_ns"], (from_ns, before_ns))
        return near.cut(first, stop).table(RECORDED_EVENT)


class EventSorter:
    """Of events that start together the longer comes first; equal ones keep their order."""

    def __init__(self) -> None:
        self._held: list[Table] = []
        self._held_rows = 0
        self._runs: list[_SortedRun] = []

    def add(self, events: Table) -> None:
        self._held.append(events)
        self._held_rows += len(events)
        if self._held_rows >= RUN_ROWS:
            self._runs.append(_SortedRun(_sorted(self._held)))
            self._held_rows = 0

    def batches(self) -> Iterator[Table]:
        """Empties the sorter. No batch is empty."""
        if len(last := _sorted(self._held)):
            if not self._runs:
                yield last
                return
            self._runs.append(_SortedRun(last))
        del last
        runs, self._runs = self._runs, []
        if runs:
            starts = np.sort(np.concatenate([run.index for run in runs]))
            edges = np.unique(starts[:: max(RUN_ROWS // SEGMENT_ROWS, 1)]).tolist()
            for from_ns, before_ns in pairwise([*edges, np.iinfo(np.int64).max]):
                yield _sorted([run.starting(from_ns, before_ns) for run in runs])


def _sorted(tables: list[Table]) -> Table:
    """Empties the list, so that its memory is free before the sort needs as much again."""
    events = joined(tables, RECORDED_EVENT)
    tables.clear()
    return events.take(np.lexsort((-events["duration_ns"], events["start_ns"])))
