"""The chain of host work, launches, GPU work and messages that sets the run's length."""

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.columns import intervals, loops
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import group_order
from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT, Wait


class Walk:
    """Goes back through a slice, and wherever a wait ended changes to the wait's cause."""

    def __init__(self, run_index: RunIndex, waits: Frame, start_ns: int, stop_ns: int) -> None:
        self._start_ns, self._stop_ns = start_ns, min(stop_ns, run_index.run_ns)
        waits = waits.only("end_ns", "track", "cause_track", "kind")
        waits = waits.compress((waits["end_ns"] >= start_ns) & (waits["end_ns"] < stop_ns))
        self._ends, self._tracks, self._causes = (
            waits["end_ns"],
            waits["track"],
            waits["cause_track"],
        )
        # A stream's wait, a synchronise and an MPI wait can end at one moment, each because of the
        # one before. Ordering them so lets the walk find each, and never lets it go in a circle.
        ticks = 3 * self._ends + (waits["kind"] <= Wait.GPU) + (waits["kind"] < Wait.GPU)
        lane = np.int64(3 * run_index.span_ns)
        earlier = intervals.passed(self._tracks * lane + ticks, self._causes * lane + ticks - 1) - 1
        earlier[(earlier < 0) | (self._tracks[earlier] != self._causes)] = ABSENT
        self._earlier = earlier

    def first_tracks(self) -> dict[int, int]:
        """For each track on which the path may leave the slice, the track on which it entered."""
        lasts = np.flatnonzero(np.diff(self._tracks, append=-1))
        reached = np.where(self._earlier == ABSENT, np.arange(len(self._earlier)), self._earlier)
        while not (self._earlier[reached[lasts]] == ABSENT).all():
            reached = reached[reached]
        firsts = self._causes[reached[lasts]]
        return dict(zip(self._tracks[lasts].tolist(), firsts.tolist(), strict=True))

    def path(self, last_track: int) -> Frame:
        """Stretches in order of time that cover the slice exactly."""
        last = int(np.searchsorted(self._tracks, last_track, side="right")) - 1
        taken = np.empty(len(self._tracks), np.int64)
        last = last if last != ABSENT and self._tracks[last] == last_track else ABSENT
        taken = taken[: loops.run("follow", loops.integers(self._earlier), last, taken)][::-1]
        path = Frame(
            start_ns=np.append(self._start_ns, self._ends[taken]),
            end_ns=np.append(self._ends[taken], self._stop_ns),
            track=np.append(self._causes[taken], last_track),
        )
        return path.compress((path["end_ns"] > path["start_ns"]) & (last_track != ABSENT))


def spans_of_path(activity: Activity, path: Frame) -> Integers:
    """As a set, laid out by track."""
    times = np.stack([path["start_ns"], path["end_ns"]])
    order = group_order(path["track"], len(activity.run_index.tracks))
    return intervals.union(activity.laid_out(path["track"], times).take(order, axis=1))
