"""Within one slice: who waits for a cause, and where that shows best."""

import numpy as np

from mpitrace.analysis.budget.segments import Segmenter, spans_of
from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.waits.roots import find_roots
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import sums
from mpitrace.model.layout import ABSENT

#: Only so many waits of a slice, the longest, are followed through other ranks to a cause.
MOST_FOLLOWED = 20_000


def waits_for(segmenter: Segmenter, late: Frame) -> Frame:
    """The waits whose root is in these segments, with the `ns` for which it is."""
    activity, waits, rows = segmenter.activity, segmenter.waits, segmenter.for_ranks
    blamed = intervals.union(activity.by_rank(spans_of(late)))
    times = activity.times(segmenter.waiting[:, rows])
    causes = activity.run_index.rank_of_track[waits["cause_track"][rows]]
    lengths = intervals.overlap_ns(activity.laid_out(causes, times), blamed)

    # One that waits for another rank meanwhile may be waiting for the late one through it.
    unsure_ns = intervals.overlap_ns(times, intervals.union(activity.times(blamed))) - lengths
    unsure = np.flatnonzero(unsure_ns > 0)
    unsure = np.sort(unsure[np.argsort(-unsure_ns[unsure], kind="stable")[:MOST_FOLLOWED]])
    if len(unsure):
        roots = find_roots(activity, waits, rows[unsure])
        rooted_ns = intervals.overlap_ns(activity.by_rank(roots.spans), blamed)
        lengths[unsure] = sums(np.searchsorted(rows[unsure], roots.waits), len(unsure), rooted_ns)
    return Frame(**waits.take(rows).columns, ns=lengths).compress(lengths > 0)


def best_instances(activity: Activity, owned: Frame, waits: Frame | None) -> Frame:
    """The longest unbroken stretch of these segments, on `track`. And for each `name` of a call
    that waits, the best that reaches to the end of the next wait, on the track `waiter`."""
    stretches = intervals.union(spans_of(owned))
    tracks, (starts, ends) = activity.lanes(stretches[0]), activity.times(stretches)
    found = Frame(merit=ends - starts, start_ns=starts, end_ns=ends, track=tracks, waiter=tracks)
    found["name"] = np.full(len(found), ABSENT)
    if waits is not None and len(waits):
        found = Frame.joined([found, _with_next_waits(activity, found, waits)])
    return found.best("merit", "name")


def _with_next_waits(activity: Activity, stretches: Frame, waits: Frame) -> Frame:
    ranks, waits = activity.run_index.rank_of_track, waits.best("ns", "cause_track", "end_ns")
    released = activity.laid_out(ranks[waits["cause_track"]], waits["end_ns"])
    order, late = np.argsort(released, kind="stable"), ranks[stretches["track"]]
    at = intervals.passed(released[order], activity.laid_out(late, stretches["start_ns"]))
    waits = waits.take(order[at.clip(max=len(order) - 1)])
    return Frame(
        # Any instance with a waiter beats every one without.
        merit=np.minimum(stretches["merit"], waits["ns"]) + activity.run_index.run_ns,
        start_ns=np.minimum(stretches["start_ns"], waits["start_ns"]),
        end_ns=np.maximum(stretches["end_ns"], waits["end_ns"]),
        track=stretches["track"],
        waiter=waits["track"],
        name=waits["name"],
    ).compress((ranks[waits["cause_track"]] == late) & (at < len(order)))
