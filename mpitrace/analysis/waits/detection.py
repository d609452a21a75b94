"""Finds the time in which a thread or stream was held up by another."""

from collections.abc import Iterator

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.analysis.slices.slicing import HANDOVER_NS, POLL_GAP_NS
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.model.calls import Does
from mpitrace.model.events import WAIT, Integers
from mpitrace.model.kinds import is_call_or_range
from mpitrace.model.layout import ABSENT, Kind, Operation, Wait

#: A launch takes some microseconds to reach an idle GPU; only a longer delay has another cause.
LAUNCH_LATENCY_NS = 20_000


def find_waits(activity: Activity, dependencies: Frame) -> Frame:
    """Every kind of `Wait` that this slice knows of. They may overlap, also with other slices'."""
    if not activity.run_index.timed or not len(activity.row):
        return Frame.empty(WAIT)
    finder = _Finder(activity)
    parts = [
        *finder.dependencies(dependencies),
        finder.finalize(),
        *finder.gpu(),
        *finder.streams(),
    ]
    return Frame.joined([*parts, finder.threads()])


def settled(run_index: RunIndex, waits: Frame) -> Frame:
    """All the waits that touch a slice, track by track, in order and not overlapping."""
    offsets = waits["track"] * np.int64(run_index.span_ns)
    starts, ends = waits["start_ns"] + offsets, waits["end_ns"] + offsets
    order = np.argsort(starts, kind="stable")
    starts, ends = starts[order], ends[order]
    # Of several things that one call waits for, the last to come counts.
    opens = np.diff(starts, prepend=-1) != 0
    kept = ends == np.maximum.reduceat(ends, np.flatnonzero(opens))[np.cumsum(opens) - 1]
    order, starts, ends = order[kept], starts[kept], ends[kept]
    starts[1:] = np.maximum(starts[1:], np.maximum.accumulate(ends)[:-1])
    lasting = starts < ends
    waits = waits.take(order[lasting])
    waits["start_ns"] = starts[lasting] - offsets[order[lasting]]
    return waits


class _Finder:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._heads = self._heads_of_polls()

    def _heads_of_polls(self) -> Integers | None:
        """By row: the first of the probes and failed polls that lead up to an MPI call."""
        activity = self._activity
        polling = activity.named(Does.POLL | Does.PROBE, Kind.MPI) & (
            activity.variant != Operation.COMPLETION
        )
        if not polling.any():
            return None
        rows = activity.by_track((activity.kind == Kind.MPI) | (activity.kind == Kind.MPI_PART))
        starts, ends = activity.spans(rows)
        follows = activity.kind[rows] == Kind.MPI_PART
        close = starts[1:] - np.maximum.accumulate(ends)[:-1] < POLL_GAP_NS
        follows[1:] |= polling[rows[:-1]] & close & (np.diff(activity.track[rows]) == 0)
        heads = np.arange(len(activity.kind))
        heads[rows] = rows[np.maximum.accumulate(np.where(follows, 0, np.arange(len(rows))))]
        return heads

    def _waits(self, kind: Wait, rows: Integers, until: Integers, causes: Integers) -> Frame:
        """The events at `rows` could not end before `until`, because of the tracks in `causes`."""
        activity, run_index = self._activity, self._activity.run_index
        heads = rows if self._heads is None else self._heads[rows]
        since, until, tracks = (
            activity.start[heads],
            np.minimum(until, activity.end[rows]),
            activity.track[rows],
        )
        real = (until > since) & (tracks != causes)
        if kind != Wait.GPU and run_index.domain_of_track.any():
            real &= until - since > run_index.doubt_ns(tracks, causes)
        at = np.flatnonzero(real)
        return _frame(kind, since[at], until[at], tracks[at], causes[at], activity.name[heads[at]])

    def dependencies(self, dependencies: Frame) -> Iterator[Frame]:
        activity = self._activity
        rows = activity.rows_of(dependencies["row"])
        for kind in (Wait.LATE_SENDER, Wait.LATE_RECEIVER, Wait.COLLECTIVE):
            at = np.flatnonzero((dependencies["kind"] == int(kind)) & (rows != ABSENT))
            if kind == Wait.LATE_RECEIVER:  # A send that returned first did not wait.
                at = at[dependencies["until_ns"][at] < activity.end[rows[at]]]
            until, causes = (
                dependencies["until_ns"][at],
                dependencies["cause_track"][at].astype(np.intp),
            )
            yield self._waits(kind, rows[at], until, causes)
        # The waiting is done in the probe that finds the message.
        if len(probes := activity.by_track(activity.named(Does.PROBE, Kind.MPI))):
            sent = dependencies.compress(dependencies["kind"] == Wait.LATE_SENDER)
            found = intervals.contains(
                activity.spans(probes), activity.laid_out(sent["track"], sent["until_ns"])
            )
            fits = (found != ABSENT) & (activity.bytes[probes[found]] == sent["bytes"])
            sent_ns, senders = sent["until_ns"][fits], sent["cause_track"][fits]
            yield self._waits(Wait.LATE_SENDER, probes[found[fits]], sent_ns, senders)

    def finalize(self) -> Frame:
        """Ranks that have finished wait for the last that comes before they leave."""
        activity = self._activity
        rows = np.flatnonzero(activity.named(Does.END_MPI, Kind.MPI))
        rows = rows[np.argsort(activity.start[rows], kind="stable")]
        last = rows[np.searchsorted(activity.start[rows], activity.end[rows], side="right") - 1]
        return self._waits(Wait.COLLECTIVE, rows, activity.start[last], activity.track[last])

    def gpu(self) -> Iterator[Frame]:
        activity = self._activity
        syncs = activity.named(Does.WAIT_FOR_WORK, Kind.API)
        syncs[activity.awaits[1]] = False
        calls = np.flatnonzero(syncs)
        yield self._last_work(calls, activity.track[calls], activity.run_index.process_of_track)
        yield self._last_work(
            activity.awaits[1], activity.track[activity.awaits[0]], activity.run_index.tracks
        )

        copies = (activity.kind[activity.work] == Kind.COPY) & (activity.launch != ABSENT)
        copies, calls = activity.work[copies], activity.launch[copies]
        blocking = activity.run_index.named(Does.BLOCKING_COPY)[activity.name[calls]]
        # An asynchronous copy to pageable memory blocks too, which shows in its ending first.
        held = (
            np.where(blocking, activity.start[copies], activity.end[copies]) <= activity.end[calls]
        )
        yield self._waits(
            Wait.GPU, calls[held], activity.end[copies[held]], activity.track[copies[held]]
        )

    def _last_work(self, calls: Integers, tracks: Integers, lane_of_track: Integers) -> Frame:
        """Each call waited for the last work that ended during it, in the lane of its track."""
        activity = self._activity
        lanes = lane_of_track[tracks]
        work = _last_ended(activity, activity.work, lane_of_track, lanes, activity.end[calls])
        found = work != ABSENT
        return self._waits(
            Wait.GPU, calls[found], activity.end[work[found]], activity.track[work[found]]
        )

    def streams(self) -> Iterator[Frame]:
        activity = self._activity
        work, tracks, known = (
            activity.work,
            activity.track[activity.work],
            activity.launch != ABSENT,
        )
        free, starts = activity.stream_free_ns, activity.start[work]
        launched = np.where(known, np.minimum(activity.start[activity.launch], starts), starts)
        launchers = np.where(
            known,
            activity.track[activity.launch],
            activity.run_index.main_track[activity.run_index.process_of_track[tracks]],
        )
        idle = (launched > free + ~known * LAUNCH_LATENCY_NS) & (launchers != ABSENT)
        idle &= activity.within(launched)
        yield _frame(Wait.LAUNCH, free[idle], launched[idle], tracks[idle], launchers[idle], ABSENT)

        since, ready = np.maximum(free, launched), np.maximum(free, activity.end[activity.launch])
        late = np.flatnonzero(known & (starts - ready > LAUNCH_LATENCY_NS))
        other = _last_ended(
            activity,
            work,
            activity.run_index.gpu_of_track,
            activity.run_index.gpu_of_track[tracks[late]],
            starts[late],
        )
        explains = (other != ABSENT) & (2 * activity.end[other] > ready[late] + starts[late])
        explains &= activity.within(activity.end[other])
        late, other = late[explains], other[explains]
        yield _frame(
            Wait.QUEUE,
            since[late],
            activity.end[other],
            tracks[late],
            activity.track[other],
            ABSENT,
        )

    def threads(self) -> Frame:
        """As with PyTorch's backward thread: one is silent while another works and then stops."""
        activity = self._activity
        tracks = np.flatnonzero(activity.run_index.has_ranges)
        several = (
            np.bincount(
                activity.run_index.process_of_track[tracks],
                minlength=len(activity.run_index.offsets),
            )
            > 1
        )
        if not several.any():
            return Frame.empty(WAIT)
        on_host = is_call_or_range.among(activity.kind)
        rows = activity.by_track(
            on_host & several[activity.run_index.process_of_track][activity.track]
        )
        spans, is_range = activity.spans(rows), activity.kind[rows] == Kind.RANGE
        moments = np.sort(np.append(spans, activity.laid_out(tracks, np.zeros(1, np.int64))))
        silences = np.stack([moments[:-1], moments[1:]])[:, np.diff(moments) > HANDOVER_NS]
        in_calls = intervals.overlap_ns(silences, intervals.union(spans[:, ~is_range])) > 0
        silent = silences[:, (np.diff(activity.lanes(silences), axis=0)[0] == 0) & ~in_calls]

        silent = silent[:, activity.within(activity.times(silent[1]))]
        if not silent.size:
            return Frame.empty(WAIT)

        tracks, (since, until) = activity.lanes(silent[0]), activity.times(silent)
        processes = activity.run_index.process_of_track
        other = _last_ended(activity, rows[is_range], processes, processes[tracks], until - 1)
        # Of a silence that began before this slice, the end must stand for the whole.
        known = np.maximum(
            since, np.minimum(activity.start[other], activity.start_ns - HANDOVER_NS)
        )
        busy = intervals.union(spans)
        worked = intervals.overlap_ns(
            activity.laid_out(activity.track[other], np.stack([known, until])), busy
        )
        stopped = intervals.contains(
            np.hstack([silences, [moments[-1:], [intervals.FAR_NS]]]), activity.spans(other)[1]
        )
        handed = (other != ABSENT) & (activity.track[other] != tracks) & (stopped != ABSENT)
        handed &= (until - activity.end[other] < HANDOVER_NS) & (2 * worked > until - known)
        causes, until = activity.track[other], np.where(handed, activity.end[other], until)
        # A worker that had nothing open, as in OpenMP, is woken by its main thread.
        main = activity.run_index.main_track[activity.run_index.process_of_track[tracks]]
        woken = activity.laid_out(main, until)
        recent = woken - moments[np.searchsorted(moments, woken, side="right") - 1] < HANDOVER_NS
        idle = intervals.overlap_ns(silent, busy) == 0
        workers = idle & recent & (tracks != main) & ~handed
        causes[workers], handed = main[workers], handed | workers
        return _frame(
            Wait.THREAD, since[handed], until[handed], tracks[handed], causes[handed], ABSENT
        )


def _last_ended(
    activity: Activity, rows: Integers, lane_of_track: Integers, lanes: Integers, by: Integers
) -> Integers:
    """Which of `rows` was the last in each lane to end by each time; -1 for none."""
    if not len(rows) or not len(lanes):
        return np.full(len(lanes), ABSENT)
    ends = activity.spans(rows, lane_of_track)[1]
    order = np.argsort(ends, kind="stable")
    passed = np.searchsorted(ends[order], activity.laid_out(lanes, by), side="right")
    found = order[passed - 1]
    return np.where((passed > 0) & (activity.lanes(ends[found]) == lanes), rows[found], ABSENT)


def _frame(
    kind: Wait,
    starts: Integers,
    ends: Integers,
    tracks: Integers,
    causes: Integers,
    names: Integers | int,
) -> Frame:
    same = np.zeros(len(starts), np.int32)
    sides = {"track": tracks, "cause_track": causes, "name": same + names, "kind": same + int(kind)}
    return Frame(start_ns=starts, end_ns=ends, **sides)
