"""Writes a table of merged.h5 from rows that many tasks have filed under pieces of the events."""

from typing import NamedTuple

import h5py
import numpy as np

from mpitrace.model.events import Integers
from mpitrace.parallel.batches import Span, offsets_of
from mpitrace.parallel.progress import Step
from mpitrace.parallel.spill import Stored
from mpitrace.parallel.workers import Workers
from mpitrace.store.chunks import packed
from mpitrace.store.merged_file import DTYPES, Part, TableName, write_table


class Order(NamedTuple):
    """How a table is sorted: by the process that a field stands for, and then by another field."""

    table: TableName
    owner: str
    then: str
    #: For an owner that is a track.
    process_of_owner: Integers | None = None


def write_by_process(
    file: h5py.File,
    workers: Workers,
    step: Step,
    order: Order,
    pieces: list[Span],
    rows: list[Stored],
) -> None:
    firsts = offsets_of([len(it) for it in rows]).tolist()
    tasks = [task for task in zip(pieces, rows, firsts, strict=False) if len(task[1])]
    parts = workers.map(step, _sorted_part, order, tasks)
    write_table(file, order.table, pieces[-1].processes.stop, parts)
    rows[0].shelf.clear()


def _sorted_part(order: Order, task: tuple[Span, Stored, int]) -> Part:
    piece, stored, first_row = task
    rows = stored.read()
    owners, keys = rows[order.owner], rows[order.then]
    if order.process_of_owner is not None:
        owners = order.process_of_owner[owners]
    owners = owners.astype(np.int64) - piece.processes.start
    places = np.argsort(owners * (int(keys.max()) + 1) + keys, kind="stable")
    counts = np.bincount(owners, minlength=len(piece.processes))
    return Part(packed(rows.take(places), DTYPES[order.table], first_row), piece.processes, counts)
