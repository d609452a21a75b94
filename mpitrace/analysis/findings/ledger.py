"""Charges each moment of the critical path to at most one cause, so that none is counted twice."""

import numpy as np

from mpitrace.analysis.budget.categories import Category
from mpitrace.analysis.budget.naming import codes_of
from mpitrace.analysis.budget.path import ON_PATH, SLICE_SLOTS
from mpitrace.analysis.findings.cause import Filter
from mpitrace.analysis.findings.marks.mark import Mark
from mpitrace.analysis.slices.results import Results
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import positions_of
from mpitrace.model.events import Floats
from mpitrace.text.units import format_ns

#: A finding gains at least this share of the window, and a minor one costs this much or is listed
#: only because its pattern is unmistakable.
LEAST_SHARE = 0.05


class Ledger:
    """The window is the time between MPI_Init and MPI_Finalize, less any other start-up."""

    def __init__(self, results: Results) -> None:
        self.results, self.run_index = results, results.run_index
        path = results.aggregates[ON_PATH]
        in_window = path["marks"] & int(Mark.IN_WINDOW) != 0
        path = path.compress(in_window & (path["category"] != Category.STARTUP))
        #: Its `ns` is what has not yet been charged.
        self._open, self._whole_ns = path, path["ns"]
        path["ns"], path["rank"] = (
            path["ns"].astype(float),
            self.run_index.rank_of_track[path["track"]],
        )
        self.window_ns, self._settled_ns = float(path["ns"].sum()), _settled_ns(path)
        self._whole = "the run" if self.run_index.selects_everything else "the selected time"
        if self.window_ns < 0.98 * results.selected_ns:
            self._whole += ", start-up aside"

    def rows(self, segments: Filter) -> Frame:
        """What is left of the matching time."""
        matches = segments.matches(self.run_index, self._open) & (self._open["ns"] > 0)
        return self._open.take(np.flatnonzero(matches))

    def whole_ns(self, segments: Filter) -> float:
        """The matching time, whether or not some of it has been charged."""
        return float(self._whole_ns[segments.matches(self.run_index, self._open)].sum())

    def clearest_slice(self, segments: Filter) -> int:
        """The number of the slice with the longest matching segment."""
        longest = self._open["longest"][segments.matches(self.run_index, self._open)]
        return int(longest.max(initial=0)) % SLICE_SLOTS

    def charge(self, segments: Filter, ns_by_code: Floats | None = None) -> None:
        """All of the matching time, or that much for each of the filter's codes."""
        rows = np.flatnonzero(segments.matches(self.run_index, self._open))
        open_ns, kept = self._open["ns"][rows], np.zeros(len(rows))
        if ns_by_code is not None and segments.codes is not None:
            at = positions_of(codes_of(self.run_index, self._open.take(rows)), segments.codes)
            kept = (1 - ns_by_code[at] / np.bincount(at, open_ns)[at].clip(min=1)).clip(min=0)
        self._open["ns"][rows] = open_ns * kept

    @property
    def charged_ns(self) -> float:
        return self.window_ns - float(self._open["ns"].sum())

    def is_symptom(self, segments: Filter) -> bool:
        """Whether most of the matching time has been charged to other causes."""
        return 2 * self.rows(segments)["ns"].sum() < self.whole_ns(segments)

    def matters(self, ns: float, least_share: float = LEAST_SHARE) -> bool:
        return ns > 0 and ns >= least_share * self.window_ns

    def is_lasting(self, rows: Frame, cost_ns: float) -> bool:
        """Slow imports on one rank make the others wait once, and are no finding."""
        share = _settled_ns(rows) / max(rows["ns"].sum(), 1e-9)
        return bool(share * cost_ns >= LEAST_SHARE * self._settled_ns)

    def share_text(self, ns: float) -> str:
        share = ns / max(self.window_ns, 1)
        return f"{format_ns(ns)} ({share:.{int(share < LEAST_SHARE)}%} of {self._whole})"


def _settled_ns(rows: Frame) -> float:
    return float(rows["ns"][rows["marks"] & int(Mark.SETTLED) != 0].sum())
