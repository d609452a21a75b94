"""Waits and the critical path as blocks: exact, and in bins for views with too many to draw."""

import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT, Wait
from mpitrace.viz.detail.exact import Detail
from mpitrace.viz.overview.levels import FULL, quantised
from mpitrace.viz.overview.strips import Period, Strip, cover, runs_by_key

#: A process with more waits than this, or a path with more segments, is also stored in bins.
BINS = 4096
_WAIT_FIELDS = "kind", "cause_track", "share"


def add_waits(waits: Frame, detail: Detail) -> None:
    waits["share"] = np.full(len(waits), FULL, np.uint8)
    detail.add_spans("waits", waits, *_WAIT_FIELDS, "name")


class BinnedWaits:
    """The page adds up blocks, so a process's waits may be binned in several parts."""

    def __init__(self, period: Period, detail: Detail) -> None:
        self._period, self._detail = period, detail
        #: By process, and then by track and kind.
        self._open: dict[int, dict[tuple[int, int], Strip]] = {}

    def add(self, waits: Frame, chosen: Integers) -> None:
        if not len(chosen):
            return
        keys = waits["track"] * (max(Wait) + 1) + waits["kind"]
        order, counts, leaders = runs_by_key(keys, chosen)
        strips = []
        for wait in waits.only("process", "track", "kind").take(leaders).rows():
            own, key = self._open.setdefault(wait["process"], {}), (wait["track"], wait["kind"])
            strips.append(own.get(key) or own.setdefault(key, Strip(BINS)))
        cover(strips, counts, self._period, waits["start_ns"][order], waits["end_ns"][order])

    def finish_before(self, stop_process: int) -> None:
        for process in sorted(it for it in self._open if it < stop_process):
            strips = self._open.pop(process)
            shares = quantised(np.array([strip.busy for strip in strips.values()]))
            bins, strip = np.nonzero(shares.T)
            if len(bins):
                spans = _bins(self._period).take(bins)
                spans["track"], spans["kind"] = np.array(list(strips))[strip].T
                spans["process"] = np.full(len(bins), process)
                spans["cause_track"] = np.full(len(bins), ABSENT)
                spans["share"] = shares[strip, bins]
                self._detail.add_spans("binned_waits", spans, *_WAIT_FIELDS)


def add_path(path: Frame, detail: Detail, table: str = "path") -> None:
    """The path is one series for all processes, and is stored under process 0."""
    path["process"] = np.zeros(len(path), np.int32)
    detail.add_spans(table, path)


class BinnedPath:
    """Each bin shows the track that held the path at one moment in it."""

    def __init__(self, period: Period) -> None:
        self._bins = bins = _bins(period)
        bins["track"] = np.full(len(bins), ABSENT)
        # At random, so that tracks show in proportion even in a periodic run.
        latest = np.maximum(bins["end_ns"] - 1, bins["start_ns"])
        self._moments: Integers = np.random.default_rng(0).integers(bins["start_ns"], latest + 1)

    def add(self, path: Frame) -> None:
        at = np.searchsorted(path["start_ns"], self._moments, "right") - 1
        held = (at >= 0) & (self._moments < path["end_ns"][at])
        self._bins["track"][held] = path["track"][at[held]]

    def finish(self, detail: Detail) -> None:
        if len(held := self._bins.compress(self._bins["track"] != ABSENT)):
            add_path(held, detail, "binned_path")


def _bins(period: Period) -> Frame:
    edges = np.linspace(*period, BINS + 1).astype(np.int64)
    return Frame(start_ns=edges[:-1], end_ns=edges[1:])
