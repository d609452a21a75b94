"""Cuts a table that is stored by process into pieces, each the work of one task."""

from typing import NamedTuple

import numpy as np

from mpitrace.model.events import Integers

#: Small enough for the CPU's cache, and large enough for numpy's overhead not to count.
PIECE_ROWS = 1 << 18
MOST_PROCESSES = 256


class Span(NamedTuple):
    """Rows of the whole table: some whole processes, or a part of one."""

    first: int
    stop: int
    processes: range


def lots_of(offsets: Integers) -> list[list[Span]]:
    """Each lot is one piece with several small processes, or all the pieces of a large one."""
    lots, process, count = [], 0, len(offsets) - 1
    while process < count:
        first = int(offsets[process])
        fitting = int(np.searchsorted(offsets, first + PIECE_ROWS, side="right")) - 1
        processes = range(process, min(max(fitting, process + 1), process + MOST_PROCESSES))
        stop = int(offsets[processes.stop])
        starts = range(first, max(stop, first + 1), PIECE_ROWS)
        lots.append([Span(it, min(it + PIECE_ROWS, stop), processes) for it in starts])
        process = processes.stop
    return lots


def pieces_of(offsets: Integers) -> list[Span]:
    return [piece for lot in lots_of(offsets) for piece in lot]


def offsets_of(counts: Integers | list[int]) -> Integers:
    """Where each run of rows begins; and last, how many there are."""
    return np.append(0, np.cumsum(counts, dtype=np.int64))
