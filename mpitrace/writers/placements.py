"""Where each event of a Perfetto export was written, so that flows can find both their ends."""

import os
from typing import IO

import numpy as np

from mpitrace.columns.grouping import group_ids, rows_by_group
from mpitrace.model.events import Integers, Table

#: The `tid` of an event that was left out is 0.
PLACEMENT = np.dtype([("tid", "i4"), ("start_ns", "i8")])
#: Rows that are read together.
_PAGE_ROWS = 1 << 12


class Placements:
    """By row of the whole event table, in a sparse file.

    It is not mapped into memory, where a full disk would kill the process.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, first_row: int, placements: Table) -> None:
        self._file.seek(first_row * PLACEMENT.itemsize)
        self._file.write(placements.tobytes())
        self._file.flush()

    def get(self, rows: Integers) -> Table:
        found = np.zeros(len(rows), PLACEMENT)
        for at in rows_by_group(*group_ids(rows // _PAGE_ROWS)):
            first = int(rows[at].min())
            size = (int(rows[at].max()) + 1 - first) * PLACEMENT.itemsize
            page = os.pread(self._file.fileno(), size, first * PLACEMENT.itemsize)
            found[at] = np.frombuffer(page.ljust(size, b"\0"), PLACEMENT)[rows[at] - first]
        return found
