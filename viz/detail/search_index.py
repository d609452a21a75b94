"""Roughly where each name occurs, so that a search need not inflate every block."""

import numpy as np

from mpitrace.columns.frames import Frame

#: The first and last process, and the first and last start, between which a name's events lie.
Bounds = tuple[int, int, int, int]
#: Names from this number on share one entry, which bounds the index's size.
LAST_INDEXED_NAME = 1 << 16


class SearchIndex:
    def __init__(self) -> None:
        self.of_name: dict[int, Bounds] = {}

    def add(self, events: Frame) -> None:
        processes, starts = events["process"], events["start_ns"]
        bounds = int(processes[0]), int(processes[-1]), int(starts.min()), int(starts.max())
        names = np.minimum(events["name"], LAST_INDEXED_NAME, dtype=np.int64)
        for name in np.flatnonzero(np.bincount(names)).tolist():
            self._widen(name, bounds)

    def extend(self, other: "SearchIndex") -> None:
        for name, bounds in other.of_name.items():
            self._widen(name, bounds)

    def _widen(self, name: int, later: Bounds) -> None:
        first, _, from_ns, to_ns = self.of_name.get(name, later)
        self.of_name[name] = first, later[1], min(from_ns, later[2]), max(to_ns, later[3])
