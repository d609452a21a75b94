"""A slice of time, and the boundaries between a trace's slices."""

from typing import NamedTuple

import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import expanded
from mpitrace.model.events import Integers
from mpitrace.parallel.spill import Partitioned, SpilledRows, SpillFile


class Slice(NamedTuple):
    start_ns: int
    stop_ns: int
    events: SpilledRows
    dependencies: SpilledRows


class Boundaries(NamedTuple):
    """Where each slice starts, and where the last stops."""

    times: Integers

    def slices_of(self, times: Integers) -> Integers:
        inner = self.times[1:-1]
        # Most times of a batch lie in a few slices, among which counting beats searching.
        first, last = (
            np.searchsorted(inner, [times.min(), times.max()], "right") if len(times) else (0, 0)
        )
        if last - first > 24:
            return np.searchsorted(inner, times, side="right")
        passed = np.zeros(len(times), np.uint8)
        for edge in inner[first:last]:
            passed += times >= edge
        return passed + np.array([first])

    def partition(
        self, spill: SpillFile, rows: Frame, starts: Integers, ends: Integers
    ) -> Partitioned:
        """Writes each row to the partition of every slice from its start to its end."""
        places, slices = expanded(self.slices_of(starts), self.slices_of(ends))
        return spill.partition(rows, slices, places)
