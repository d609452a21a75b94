"""Marks the times in which a rank keeps others waiting."""

import numpy as np

from mpitrace.analysis.budget.segments import Segmenter
from mpitrace.analysis.findings.marks.mark import Mark, Marked, Pattern
from mpitrace.columns import intervals
from mpitrace.model.events import Integers, Mask
from mpitrace.model.layout import Wait

MARKS = Mark.AWAITED | Mark.LATE_SENDER | Mark.LATE_RECEIVER | Mark.BY_SEVERAL | Mark.MOST_WAIT
#: With this many ranks, one that holds up most of them is a straggler, even if through one partner.
LARGE_JOB = 16


def few_of(ranks: int) -> int:
    return max(ranks // 4, 1)


def lateness(segmenter: Segmenter) -> Pattern:
    activity, waits = segmenter.activity, segmenter.waits.take(segmenter.for_ranks)
    ranks, size = activity.run_index.rank_of_track, len(activity.run_index.ranks)
    times = np.stack([waits["start_ns"], waits["end_ns"]])
    awaited, kinds = activity.laid_out(ranks[waits["cause_track"]], times), waits["kind"]

    def of(chosen: Mask) -> Integers:
        return awaited.compress(chosen, axis=1)

    by_rank = {
        Mark.AWAITED: intervals.union(awaited),
        Mark.LATE_SENDER: intervals.union(of(kinds == int(Wait.LATE_SENDER))),
        Mark.LATE_RECEIVER: intervals.union(of(kinds == int(Wait.LATE_RECEIVER))),
        Mark.BY_SEVERAL: intervals.covered_by(2, [of(kinds != int(Wait.COLLECTIVE))]),
    }
    marked = {mark: Marked(spans, ranks) for mark, spans in by_rank.items()}
    if size >= LARGE_JOB:
        waiting = activity.times(intervals.union(activity.laid_out(ranks[waits["track"]], times)))
        most_wait = intervals.covered_by(size - few_of(size), [waiting])
        marked[Mark.MOST_WAIT] = Marked(most_wait, np.zeros_like(ranks))
    return Pattern(marked, {})
