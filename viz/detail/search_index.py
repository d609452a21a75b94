"""Roughly where each name occurs, so that a search need not inflate every block."""

import numpy as np

from mpitrace.columns.frames import Frame

#: The first and last process, and the first and last start, between which a name's events lie.
Bounds = tuple[int, int, int, int]


class SearchIndex:
    def __init__(self) -> None:
        self.of_name: dict[int, Bounds] = {}

    def add(self, events: Frame) -> None:
        processes, starts = events["process"], events["start_ns"]
        bounds = int(processes[0]), int(processes[-1]), int(starts.min()), int(starts.max())
        for name in np.flatnonzero(np.bincount(events["name"])).tolist():
            self._widen(name, bounds)

    def extend(self, other: "SearchIndex") -> None:
        for name, bounds in other.of_name.items():
            self._widen(name, bounds)

    def _widen(self, name: int, later: Bounds) -> None:
        first, _, from_ns, to_ns = self.of_name.get(name, later)
        self.of_name[name] = first, later[1], min(from_ns, later[2]), max(to_ns, later[3])
