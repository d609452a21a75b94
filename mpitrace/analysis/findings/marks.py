"""Marks each moment of the critical path in one slice with the findings that could claim it.

Which of them matter is known only when all slices have been added up; ledger.py decides that.
"""

from enum import IntFlag, auto
from functools import cached_property

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.analysis.slices.results import measure_lengths
from mpitrace.analysis.waits.critical_path import PathSegments
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.model.calls import Does
from mpitrace.model.events import Floats, Integers, Mask
from mpitrace.model.layout import ABSENT, Kind


class Mark(IntFlag):
    THROTTLED = auto()
    CONTENDED = auto()
    #: A rank that had to queue comes that much later to its next MPI call.
    DELAYED = auto()
    STAGED = auto()
    ROUND_TRIP = auto()
    PAGEABLE = auto()
    SMALL_COPY = auto()
    LAUNCH_BOUND = auto()
    #: The path is on a rank that another waits for: in any call, or as a sender or receiver.
    AWAITED = auto()
    LATE_SENDER = auto()
    LATE_RECEIVER = auto()
    #: Half of the ranks are waiting; or three quarters.
    HALF_WAIT = auto()
    MOST_WAIT = auto()
    #: Several ranks wait for this one's messages at once.
    BY_SEVERAL = auto()
    GPU_IDLE = auto()
    #: After the ranks first met.
    SETTLED = auto()


#: Set while findings are possible at all.
_OPEN = 2 * int(max(Mark))
#: The marks that findings are named for, and so need evidence.
_SHOWN = ~(Mark.DELAYED | Mark.HALF_WAIT | Mark.MOST_WAIT | Mark.BY_SEVERAL | Mark.SETTLED)

#: The path's time. `shared_ns` is what a kernel got of it, and `waiting_ns` the ranks' waits in it.
MOMENTS = Aggregate("moments", ("marks", "track", "label"))
#: The longest unbroken stretch of each mark that touches moments with these marks and track.
STRETCHES = Aggregate("stretches", ("mark", "marks", "track"), best="ns")
WINDOW = Aggregate("window", ("start_ns",))


class Marking:
    def __init__(
        self, activity: Activity, path: PathSegments, working: Integers, settled_ns: int
    ) -> None:
        self.activity = activity
        self._path = path
        # Segments are many; most questions need only where the path changes its track.
        changes = np.flatnonzero(np.diff(path.tracks, prepend=-1))
        self._tracks = path.tracks[changes]
        self._times = np.stack([path.times[0, changes], path.times[1, np.roll(changes, -1) - 1]])
        once = np.flatnonzero(activity.named(Does.START_DEVICE, Kind.API))
        #: The time that findings are about.
        self.window = intervals.without(working, self.times_on(activity.spans(once)))
        # No rank is blamed for the time that tracing took from it.
        stalls = self.times_on(
            activity.spans(np.flatnonzero(activity.of_kind(Kind.STALL))),
            activity.run_index.process_of_track,
        )
        self._open = intervals.without(self.window, stalls)
        self._marked = {
            Mark.SETTLED: intervals.without(self.window, intervals.between(0, settled_ns))
        }

    def times_on(self, spans: Integers, lane_of_track: Integers | None = None) -> Integers:
        """The moments at which the path was in these spans, laid out by track or by that lane."""
        if not spans.size:
            return intervals.NOTHING
        lanes = self._tracks if lane_of_track is None else lane_of_track[self._tracks]
        path = self.activity.laid_out(lanes, self._times)
        return intervals.union(
            self.activity.times(intervals.overlaps(path, intervals.union(spans))[2])
        )

    def times_in(self, events: Mask) -> Integers:
        """When the path was directly in one of these events."""
        return intervals.union(self._path.times[:, np.append(events, False)[self._path.events]])

    def mark(self, mark: Mark, times: Integers) -> None:
        if times.size:
            self._marked[mark] = times

    @cached_property
    def moments(self) -> Frame:
        """The path, cut wherever its marks change. Nothing can be marked after this."""
        path, sets = self._path, [self._open, *self._marked.values()]
        edges = [path.times[0], path.times[1, -1:], *(it.T.ravel() for it in sets)]
        # Each edge of a set flips its bit.
        flips = np.repeat([0, 0, _OPEN, *self._marked], [len(it) for it in edges])
        cuts = np.concatenate(edges)
        order = np.argsort(cuts, kind="stable")
        cuts, marks = cuts[order], np.bitwise_xor.accumulate(flips[order])
        segments = np.cumsum(order < len(path.tracks)) - 1
        kept = np.flatnonzero(
            (cuts[1:] > cuts[:-1]) & (marks[:-1] & _OPEN != 0) & (segments[:-1] != ABSENT)
        )
        segments = segments[kept]
        return Frame(
            start_ns=cuts[kept],
            end_ns=cuts[kept + 1],
            marks=marks[kept] & ~_OPEN,
            track=path.tracks[segments],
            label=path.labels[segments],
        )

    def measure(self, **by_moment: Floats) -> Partials:
        moments = self.moments
        lengths = moments["end_ns"] - moments["start_ns"]
        partials = MOMENTS.of(**moments.only(*MOMENTS.keys).columns, ns=lengths, **by_moment)
        # Labels do not matter to a stretch, and most moments differ only in those.
        opens = moments["start_ns"] != np.append(-1, moments["end_ns"])[:-1]
        for key in ("marks", "track"):
            opens[1:] |= moments[key][1:] != moments[key][:-1]
        runs = moments.only("start_ns", "marks", "track").compress(opens)
        runs["end_ns"] = moments["end_ns"][np.roll(opens, -1)]
        stretches = [_stretches(runs, it) for it in (Mark.THROTTLED, *self._marked) if it & _SHOWN]
        partials |= STRETCHES.of(**Frame.joined(stretches).columns)
        sets = {"window_ns": self.window, "settled_ns": self._marked[Mark.SETTLED]}
        return partials | measure_lengths(WINDOW, self.activity.start_ns, **sets)


def _stretches(runs: Frame, mark: Mark) -> Frame:
    own = runs.compress(runs["marks"] & int(mark) != 0)
    opens = own["start_ns"] != np.append(-1, own["end_ns"])[:-1]
    firsts, lasts = np.flatnonzero(opens), np.flatnonzero(np.roll(opens, -1))
    each = own.only("marks", "track")
    each["stretch"] = np.cumsum(opens) - 1
    each["ns"] = (own["end_ns"][lasts] - own["start_ns"][firsts])[each["stretch"]]
    each = each.best("ns", "marks", "track")
    first, last = firsts[each["stretch"]], lasts[each["stretch"]]
    return Frame(
        **each.only("marks", "track", "ns").columns,
        mark=np.full(len(each), int(mark)),
        start_ns=own["start_ns"][first],
        first_track=own["track"][first],
        last_track=own["track"][last],
    )
