"""Marks the time in which the path's rank kept others waiting, and measures who waited then."""

import numpy as np

from mpitrace.analysis.findings.marks import Mark, Marking
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.analysis.slices.labels import event_labels
from mpitrace.analysis.waits.roots import spans_of
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import a_row_of_each, group_ids, sums
from mpitrace.model.events import Floats, Integers
from mpitrace.model.layout import ABSENT, Kind, Operation, Wait

#: The marks that decide which finding about waiting, if any, gets a moment.
DECIDING = int(~(Mark.MOST_WAIT | Mark.BY_SEVERAL | Mark.GPU_IDLE | Mark.SETTLED))

#: How long each rank waited while the path had these deciding marks.
WAITED = Aggregate("waited", ("marks", "rank"))
#: Likewise, but only with the path on the rank that was waited for. A collective has no `waiter`.
CHARGED = Aggregate(
    "charged", ("marks", "rank", "waiter", "kind", "name", "on_gpu"), lump=("waiter", "ns")
)
#: Of each pair's waits for messages, the costliest, with the name of the range around it.
PAIRS = Aggregate("pairs", ("waiter", "rank", "kind"), best="ns", lump=("rank", "ns"))
BY_RANK = Aggregate("waits and work by rank", ("rank",))
#: The time of each rank in each range and kernel.
SPENT = Aggregate("spent", ("rank", "label"))


def few_of(ranks: int) -> int:
    return max(ranks // 4, 1)


class WaitMarks:
    def __init__(self, marking: Marking, waits: Frame) -> None:
        activity = self._activity = marking.activity
        self._marking, ranks, size = (
            marking,
            activity.run_index.rank_of_track,
            len(activity.run_index.ranks),
        )
        waiters, causes = ranks[waits["track"]], ranks[waits["cause_track"]]
        rows = np.flatnonzero((waits["kind"] <= int(Wait.COLLECTIVE)) & (waiters != causes))
        self._waits, self._waiters, self._causes = waits.take(rows), waiters[rows], causes[rows]
        self._blamed = blamed = spans_of(activity, self._waits, self._causes)
        waiting = intervals.union(spans_of(activity, self._waits, self._waiters))
        self._waiting_ranks, self._waiting = activity.lanes(waiting[0]), activity.times(waiting)
        #: The starts and the ends of all ranks' waiting, each in order.
        self._sorted = np.sort(self._waiting)

        # A rank that is moving data is not late.
        moving = activity.of_kind(Kind.MPI) & (activity.variant != int(Operation.NONE))
        moving[activity.work[activity.is_nccl]] = True
        not_moving, kinds = intervals.outside(marking.times_in(moving)), self._waits["kind"]
        for mark, spans in (
            (Mark.AWAITED, blamed),
            (Mark.LATE_SENDER, blamed[:, kinds == int(Wait.LATE_SENDER)]),
            (Mark.LATE_RECEIVER, blamed[:, kinds == int(Wait.LATE_RECEIVER)]),
            (Mark.BY_SEVERAL, intervals.covered_by(2, [blamed[:, kinds != int(Wait.COLLECTIVE)]])),
        ):
            marking.mark(mark, intervals.intersection(marking.times_on(spans, ranks), not_moving))
        for mark, least in ((Mark.HALF_WAIT, size // 2), (Mark.MOST_WAIT, size - few_of(size))):
            marking.mark(mark, intervals.covered_by(max(least, 1), [self._sorted]))

    def waiting_ns(self) -> Floats:
        """For each of the path's moments that is late for a message, all ranks' waiting in it."""
        moments, start_ns = self._marking.moments, self._activity.start_ns
        at = np.flatnonzero(moments["marks"] & int(Mark.LATE_SENDER | Mark.LATE_RECEIVER))
        times = np.stack([moments["start_ns"][at], moments["end_ns"][at]]) - start_ns
        so_far = np.zeros_like(times)
        for sign, edges in zip((1, -1), self._sorted - start_ns, strict=True):
            passed = np.searchsorted(edges, times)
            so_far += sign * (passed * times - np.append(0, np.cumsum(edges))[passed])
        found = np.zeros(len(moments))
        found[at] = so_far[1] - so_far[0]
        return found

    def measure(self) -> Partials:
        activity, window, size = (
            self._activity,
            self._marking.window,
            len(self._activity.run_index.ranks),
        )
        moments = self._marking.moments
        moments = moments.compress(moments["marks"] & int(Mark.AWAITED) != 0)
        times, marks = (
            np.stack([moments["start_ns"], moments["end_ns"]]),
            moments["marks"] & DECIDING,
        )
        parts = [np.empty((3, 0), np.int64)]
        for own, lengths in intervals.overlaps_by_class(self._waiting, times, marks):
            by_rank = sums(self._waiting_ranks, size, lengths)
            parts.append(np.stack([np.full(size, own), np.arange(size), by_rank])[:, by_rank > 0])
        waited = WAITED.of(**dict(zip(("marks", "rank", "ns"), np.hstack(parts), strict=True)))

        work = activity.work[~activity.is_nccl]
        counted = work[activity.owned[work]]
        overall = BY_RANK.of(
            rank=np.arange(size),
            waited_ns=sums(self._waiting_ranks, size, intervals.overlap_ns(self._waiting, window)),
            work_ns=sums(
                activity.ranks_of(counted), size, activity.end[counted] - activity.start[counted]
            ),
        )
        rows = np.append(
            work[activity.kind[work] == Kind.KERNEL], np.flatnonzero(activity.of_kind(Kind.RANGE))
        )
        spent_ns = intervals.overlap_ns(
            np.stack([activity.start[rows], activity.end[rows]]), window
        )
        spent = SPENT.of(
            rank=activity.ranks_of(rows), label=event_labels(activity, rows), ns=spent_ns
        )

        by_rank_then_time = activity.laid_out(
            activity.run_index.rank_of_track[moments["track"]], times
        )
        order = np.argsort(by_rank_then_time[0], kind="stable")
        return waited | overall | spent | self._charged(by_rank_then_time[:, order], marks[order])

    def _charged(self, path: Integers, marks: Integers) -> Partials:
        activity, waits = self._activity, self._waits
        for_message = waits["kind"] != int(Wait.COLLECTIVE)
        keys = Frame(
            rank=self._causes,
            waiter=np.where(for_message, self._waiters, ABSENT),
            kind=waits["kind"],
            name=waits["name"],
            on_gpu=(activity.run_index.gpu_of_track != ABSENT)[waits["track"]],
        )
        ids, count = group_ids(*keys.columns.values())
        groups, total_ns = keys.take(a_row_of_each(ids, count)), np.zeros(len(ids), np.int64)
        parts = [Frame(**groups.cut(0, 0).columns, marks=ids[:0], ns=ids[:0])]
        for own, lengths in intervals.overlaps_by_class(self._blamed, path, marks):
            total_ns += lengths
            part = Frame(**groups.columns, marks=np.full(count, own), ns=sums(ids, count, lengths))
            parts.append(part.compress(part["ns"] > 0))

        rows = np.flatnonzero(for_message)
        rows = Frame(row=rows, group=ids[rows], ns=total_ns[rows]).best("ns", "group")["row"]
        ends = np.minimum(waits["end_ns"][rows], activity.stop_ns)
        around = activity.doing(activity.laid_out(waits["track"][rows], ends - 1), Kind.RANGE)
        pairs = keys.only(*PAIRS.keys).take(rows)
        pairs["ns"], pairs["range"] = (
            total_ns[rows],
            np.where(around == ABSENT, ABSENT, activity.name[around]),
        )
        return CHARGED.of(**Frame.joined(parts).columns) | PAIRS.of(**pairs.columns)
