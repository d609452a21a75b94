"""The part of a merged trace that a table, a page or an export covers."""

from bisect import bisect_left
from dataclasses import replace
from functools import partial

import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.model.events import Integers, Mask
from mpitrace.selection.choice import Selection
from mpitrace.store.merged_file import MergedFile, TableName

#: Each table is in the order of this field, within a process.
START_FIELDS: dict[TableName, str] = {
    "events": "start_ns",
    "messages": "send_ns",
    "collectives": "enter_ns",
    "waits": "start_ns",
}


class Scope:
    def __init__(self, merged: MergedFile, selection: Selection) -> None:
        ranks, run_ns = [it.rank or 0 for it in merged.processes], max(merged.run.duration_ns, 1)
        # An event without length may lie at the very end of the run.
        start_ns, before_ns = selection.window_ns or (0, run_ns + 1)
        replace(selection, window_ns=(max(start_ns, 0), before_ns)).check(ranks, run_ns)
        self.merged = merged
        #: Whether each process is chosen.
        self.processes: Mask = np.array(
            [selection.ranks is None or rank in selection.ranks for rank in ranks]
        )
        #: Rows that start at `before_ns` or later are left out; `end_ns` also lies within the run.
        self.start_ns, self.before_ns = max(start_ns, 0), before_ns
        self.end_ns = min(before_ns, run_ns)
        self.span_ns = self.end_ns - self.start_ns
        self.is_window = self.span_ns < run_ns

    def holds(self, times: Integers) -> Mask:
        return self.overlaps(times, times)

    def overlaps(self, starts: Integers, ends: Integers) -> Mask:
        inside: Mask = (starts < self.before_ns) & (ends >= self.start_ns)
        return inside

    def process_runs(self) -> list[range]:
        """The chosen processes, as runs of neighbours."""
        edges = np.flatnonzero(np.diff(self.processes, prepend=False, append=False)).tolist()
        return list(map(range, edges[::2], edges[1::2]))

    def row_runs(self, table: TableName) -> list[range]:
        """The chosen processes' rows of the whole table."""
        return [self.rows_of(table, run) for run in self.process_runs()]

    def rows_of(self, table: TableName, processes: range) -> range:
        offsets = self.merged.offsets(table)
        return range(offsets[processes.start], offsets[processes.stop])

    def batches(self, table: TableName, size: int, *, from_start: bool) -> list[range]:
        """The chosen processes' rows, less any batch in which all start after the window.

        Unless `from_start`, also less those in which all start before it.
        """
        offsets, found = self.merged.offsets(table), []
        start_of = partial(self._start_ns, table)
        unwanted: set[int] = set()
        for process in np.flatnonzero(self.processes & (np.diff(offsets) > size)).tolist():
            firsts = range(-(-offsets[process] // size) * size, offsets[process + 1], size)
            if self.before_ns <= self.merged.run.duration_ns:
                unwanted.update(firsts[bisect_left(firsts, self.before_ns, key=start_of) : -1])
            if self.start_ns and not from_start:
                unwanted.update(firsts[: bisect_left(firsts, self.start_ns, key=start_of)][:-1])
        for rows in self.row_runs(table):
            found += [it for it in cut(rows, size) if it.start not in unwanted]
        return found

    def _start_ns(self, table: TableName, row: int) -> int:
        field = START_FIELDS[table]
        return int(self.merged.frame(table, row, row + 1, field)[field][0])


def cut(rows: range, size: int) -> list[range]:
    """At multiples of the size, where the file's chunks end too."""
    edges = [rows.start, *range(rows.start - rows.start % size + size, rows.stop, size), rows.stop]
    return list(map(range, edges, edges[1:])) if rows else []


def first_and_last_process(offsets: Integers, rows: range) -> tuple[int, int]:
    low, high = (np.searchsorted(offsets, [rows[0], rows[-1]], "right") - 1).tolist()
    return low, high


def read_batch(merged: MergedFile, table: TableName, rows: range, *fields: str) -> Frame:
    """Some fields, or all, of one or more rows of the whole table, with the `process` of each."""
    offsets = merged.offsets(table)
    low, high = first_and_last_process(offsets, rows)
    batch = merged.frame(table, rows.start, rows.stop, *fields)
    counts = np.diff(offsets[low : high + 2].clip(rows.start, rows.stop))
    batch["process"] = np.repeat(np.arange(low, high + 1, dtype=np.int32), counts)
    return batch
