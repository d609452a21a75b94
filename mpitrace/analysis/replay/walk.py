"""Replays the slices one after another, for several scenarios side by side."""

from typing import NamedTuple

import numpy as np

from mpitrace.analysis.replay.graph import Graph
from mpitrace.analysis.slices.activity import Activity
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import positions_of
from mpitrace.columns.loops import integers, run
from mpitrace.model.events import Floats, Integers, Mask


class Savings(NamedTuple):
    """What one scenario does to one slice."""

    #: Disjoint pieces of time, track by track: where each track's begin, and last how many there
    #: are; their times; and the share of each that is saved, which is negative for added time.
    offsets: Integers
    spans: Integers
    rates: Floats
    #: By action: whether its edge is gone.
    ignored: Mask


def savings_of(activity: Activity, spans: Integers, rates: Floats, ignored: Mask) -> Savings:
    """`spans` are a set, laid out by track."""
    spans, rates = spans.compress(rates != 0, axis=1), rates[rates != 0]
    lanes = np.arange(len(activity.run_index.tracks) + 1) * activity.run_index.span_ns
    return Savings(np.searchsorted(spans[0], lanes), activity.times(spans), rates, ignored)


class Replay:
    def __init__(self, tracks: int, scenarios: int) -> None:
        self._gains = np.zeros((scenarios, tracks))
        #: The slots of edges that end in a later slice, and each scenario's times in them.
        self._open = Frame(key=np.empty(0, np.int64), last_ns=np.empty(0, np.int64))
        self._open_times = np.empty((scenarios, 0))

    def advance(self, graph: Graph, scenarios: list[Savings], stop_ns: int) -> None:
        actions, crossing, tracks = graph.actions, graph.crossing, self._gains.shape[1]
        columns = [actions[it] for it in ("time", "track", "other", "value", "action")]
        earlier = positions_of(crossing["key"], self._open["key"])
        known = earlier >= 0
        times = np.empty((len(scenarios), len(crossing)))
        for number, savings in enumerate(scenarios):
            slots = np.full(graph.slots, -np.inf)
            slots[crossing["slot"][known]] = self._open_times[number, earlier[known]]
            pieces = [
                *map(integers, savings.spans),
                np.ascontiguousarray(savings.rates, np.float64),
            ]
            cursors = [savings.offsets[:-1].astype(np.int64), integers(savings.offsets[1:])]
            state = [self._gains[number], *np.full((3, tracks), -1, np.int64), slots]
            run(
                "replay", len(actions), *columns, savings.ignored, *pieces, *cursors, tracks, *state
            )
            times[number] = slots[crossing["slot"]]
        # The newer come first, so that they are the ones found.
        opened = Frame.joined([crossing.only("key", "last_ns"), self._open])
        needed = opened["last_ns"] >= stop_ns
        self._open = opened.compress(needed)
        self._open_times = np.hstack([times, self._open_times])[:, needed]

    def gains_ns(self, ends_ns: Integers) -> list[int]:
        """By scenario: how much earlier the last track ends. Those that do not count end at -1."""
        counted = ends_ns >= 0
        if not counted.any():
            return [0] * len(self._gains)
        replayed = (ends_ns - self._gains)[:, counted].max(axis=1)
        return np.rint(ends_ns.max() - replayed).astype(np.int64).tolist()
