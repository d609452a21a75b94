"""The part of a merged trace that a page or an export covers, a batch of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mpitrace.analysis.selection import Selection
from mpitrace.events import Integers, Mask
from mpitrace.frames import Frame
from mpitrace.store.merged_file import MergedFile, TableName

#: Enough to outweigh the cost of calling numpy, and few enough to stay in the CPU's cache.
BATCH_ROWS = 1 << 16
#: Each table is in the order of this field, within a process.
START_FIELDS: dict[TableName, str] = {
    "events": "start_ns",
    "messages": "send_ns",
    "collectives": "enter_ns",
    "waits": "start_ns",
}

#: Given a process, and a time by which none of a batch's rows has begun: the fields to read. With
#: none, the batch is passed over.
FieldChoice = Callable[[int, int], tuple[str, ...]]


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

    def batches(
        self, table: TableName, rows: range, choose: FieldChoice | None = None
    ) -> Iterator[tuple[int, Frame]]:
        """Each batch's first row and its fields, by default all, to which `process` is added.

        A batch may hold many small processes. One that lies wholly after the window is not read.
        """
        offsets = self.merged.offsets(table)
        last_process = last_start_ns = -1
        for aligned in range(rows.start - rows.start % BATCH_ROWS, rows.stop, BATCH_ROWS):
            first, stop = max(aligned, rows.start), min(aligned + BATCH_ROWS, rows.stop)
            low, high = (np.searchsorted(offsets, [first, stop - 1], "right") - 1).tolist()
            from_ns = last_start_ns if low == high == last_process else 0
            if first == stop or from_ns >= self.before_ns:
                continue
            fields = choose(low, from_ns) if choose else ()
            if fields or not choose:
                batch = self.merged.frame(table, first, stop, *fields)
                counts = np.diff(offsets[low : high + 2].clip(first, stop))
                batch["process"] = np.repeat(np.arange(low, high + 1, dtype=np.int32), counts)
                last_process, last_start_ns = high, int(batch[START_FIELDS[table]][-1])
                yield first, batch
