"""Gives each event of a lane a row, so that no event hides another."""

import numpy as np
from numpy.typing import NDArray

from mpitrace.model.events import Integers

#: Events that would lie deeper share the last row.
MAX_ROWS = 64


class Stacker:
    """Takes a lane's events in start order, a batch at a time. Nested events get their depth."""

    def __init__(self) -> None:
        self.rows = 1
        #: For each row, when its last event ends.
        self._busy_until: list[int] = []

    def place_in_line(self, start_ns: int, end_ns: int) -> bool:
        """Puts a run of events that follow one another into row 0, if the lane is empty by then."""
        is_empty = max(self._busy_until, default=start_ns) <= start_ns
        if is_empty:
            self._busy_until = [end_ns]
        return is_empty

    def place(self, starts: Integers, ends: Integers) -> NDArray[np.uint8]:
        """The row of each event; every end must be later than its start."""
        # Rows still taken by the last batch are entered as events that began just before this one.
        busy_until = np.array(self._busy_until, np.int64)
        taken = np.flatnonzero(busy_until > starts[0])
        carried = int(taken[-1]) + 1 if len(taken) else 0

        inner_first = (starts[1:] == starts[:-1]) & (ends[1:] > ends[:-1])
        order = np.lexsort((-ends, starts)) if inner_first.any() else slice(None)
        all_starts = np.concatenate([np.full(carried, starts[0] - 1), starts])
        all_ends = np.concatenate([np.maximum(busy_until[:carried], starts[0]), ends[order]])
        all_rows = np.minimum(_rows(all_starts, all_ends), MAX_ROWS - 1)

        self.rows = max(self.rows, int(all_rows.max()) + 1)
        busy_until = np.zeros(self.rows, np.int64)
        still_open = all_ends > starts[-1]
        np.maximum.at(busy_until, all_rows[still_open], all_ends[still_open])
        self._busy_until = busy_until.tolist()
        rows = np.empty(len(starts), np.uint8)
        rows[order] = all_rows[carried:]
        return rows


def _rows(starts: Integers, ends: Integers) -> Integers:
    """Each event takes the row that was freed last; an empty lane starts again from row 0."""
    count = len(starts)
    events = np.arange(count)
    by_end = count - 1 - np.argsort(ends[::-1], kind="stable")
    sorted_ends = ends[by_end]
    open_before = events - np.searchsorted(sorted_ends, starts, "right")
    open_after = np.searchsorted(starts, sorted_ends, "left") - events - 1

    # At any one nesting level, starts and ends alternate; so each starting event takes the row of
    # the event that last ended at its level.
    narrow = np.min_scalar_type(int(open_before.max()))  # numpy sorts small integers by radix.
    starters = np.argsort(open_before.astype(narrow), kind="stable")
    enders = by_end[np.argsort(open_after.astype(narrow), kind="stable")]
    if (starters == enders).all():
        return open_before
    heirs, donors = starters[1:], enders[:-1]
    burst = np.cumsum(open_before == 0)
    inherits = (open_before[heirs] == open_before[starters[:-1]]) & (burst[heirs] == burst[donors])
    origin = events
    origin[heirs[inherits]] = donors[inherits]
    while not np.array_equal(earlier := origin[origin], origin):
        origin = earlier
    rows: Integers = open_before[origin]
    return rows
