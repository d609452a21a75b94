"""Sorts any number of events by start in bounded memory, through a temporary file."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from mpitrace.errors import MpitraceError
from mpitrace.events import RECORDED_EVENT, Integers, Table, joined

#: Events that are sorted at once, and the most that a finished recording keeps in memory.
RUN_ROWS, RESIDENT_ROWS = 1 << 19, 1 << 14
#: One start in this many is remembered, to find a time in a run without reading it.
INDEX_STEP = 256

#: Reads events that have been put aside.
Stored = Callable[[], Table]


class _Scratch:
    """One file for all live recordings, since a job can have more ranks than we may open files."""

    _shared: Callable[[], "_Scratch | None"] = staticmethod(lambda: None)

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="mpitrace-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    def holding(cls, events: Table) -> tuple["_Scratch", int]:
        """Appends the events, and tells where."""
        try:
            scratch = cls._shared() or cls()
            cls._shared = weakref.ref(scratch)
            offset = scratch._file.tell()
            scratch._file.write(events.view(np.uint8).data)
            scratch._file.flush()
        except OSError as error:
            raise MpitraceError(
                f"cannot write to {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to a directory with more room"
            ) from error
        return scratch, offset

    def read(self, offset: int, first: int, stop: int) -> Table:
        events = np.empty(stop - first, RECORDED_EVENT)
        os.preadv(
            self._file.fileno(), [events.view(np.uint8).data], offset + first * events.itemsize
        )
        return events


def stored(events: Table) -> Stored:
    if len(events) <= RESIDENT_ROWS:
        return lambda: events
    scratch, offset = _Scratch.holding(events)
    return partial(scratch.read, offset, 0, len(events))


class _Run:
    def __init__(self, events: Table) -> None:
        self.index: Integers = events["start_ns"][::INDEX_STEP].copy()
        self._rows = len(events)
        self._scratch, self._offset = _Scratch.holding(events)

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

    def pieces(self) -> Iterator[Table]:
        """Empties the sorter. No piece is empty."""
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
