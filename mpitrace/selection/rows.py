"""Reads the tables of merged.h5 in batches of rows."""

import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.model.events import Integers
from mpitrace.store.merged_file import MergedFile, TableName

#: Each table is in the order of this field, within a process.
START_FIELDS: dict[TableName, str] = {
    "events": "start_ns",
    "messages": "send_ns",
    "collectives": "enter_ns",
    "waits": "start_ns",
}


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
