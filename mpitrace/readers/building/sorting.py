"""Sorts any number of events by start in bounded memory, through a temporary file."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mpitrace.model.events import RECORDED_EVENT, Integers, Table, joined
from mpitrace.readers.building.scratch import Scratch

#: Events that are sorted at once.
RUN_ROWS = 1 << 19
#: One start in this many is remembered, to find a time in a run without reading it.
INDEX_STEP = 256


class _Run:
    def __init__(self, events: Table) -> None:
        self.index: Integers = events["start_ns"][::INDEX_STEP].copy()
        self._rows = len(events)
        self._scratch, self._offset = Scratch.holding(events)

    def starting(self, from_ns: int, before_ns: int) -> Table:
        first, stop = (np.searchsorted(self.index, (from_ns, before_ns)) * INDEX_STEP).tolist()
        events = self._scratch.read(self._offset, max(first - INDEX_STEP, 0), min(stop, self._rows))
        first, stop = np.searchsorted(events["start_ns"], (from_ns, before_ns))
        return events[first:stop]


class EventSorter:
    """Of events that start together the longer comes first; equal ones keep their order."""

    def __init__(self) -> None:
        self._held: list[Table] = []
        self._held_rows = 0
        self._runs: list[_Run] = []

    def add(self, events: Table) -> None:
        self._held.append(events)
        self._held_rows += len(events)
        if self._held_rows >= RUN_ROWS:
            self._runs.append(_Run(_sorted(self._held)))
            self._held_rows = 0

    def batches(self) -> Iterator[Table]:
        """Empties the sorter. No batch is empty."""
        if len(last := _sorted(self._held)):
            if not self._runs:
                yield last
                return
            self._runs.append(_Run(last))
        del last
        runs, self._runs = self._runs, []
        if runs:
            starts = np.sort(np.concatenate([run.index for run in runs]))
            edges = np.unique(starts[:: max(RUN_ROWS // INDEX_STEP, 1)]).tolist()
            for from_ns, before_ns in pairwise([*edges, np.iinfo(np.int64).max]):
                yield _sorted([run.starting(from_ns, before_ns) for run in runs])


def _sorted(tables: list[Table]) -> Table:
    """Empties the list, so that its memory is free before the sort needs as much again."""
    events = joined(tables, RECORDED_EVENT)
    tables.clear()
    return events.take(np.lexsort((-events["duration_ns"], events["start_ns"])))
