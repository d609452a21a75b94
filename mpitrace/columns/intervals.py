"""Arithmetic on time intervals, held as two rows: starts and ends. A set is disjoint and sorted."""

from collections.abc import Iterator

import numpy as np

from mpitrace.columns.grouping import expanded
from mpitrace.model.events import Integers

NOTHING: Integers = np.empty((2, 0), np.int64)
FAR_NS = 1 << 62


def between(start_ns: int, end_ns: int) -> Integers:
    return union(np.array([[start_ns], [end_ns]]))


def union(*intervals: Integers) -> Integers:
    starts, ends = intervals[0] if len(intervals) == 1 else np.hstack([NOTHING, *intervals])
    if not (lasting := ends > starts).all():
        starts, ends = starts[lasting], ends[lasting]
    if (starts[1:] < starts[:-1]).any():
        # Which end belongs to which start does not matter to a union.
        starts, reach = np.sort(starts, kind="stable"), np.sort(ends, kind="stable")
    else:
        reach = np.maximum.accumulate(ends)
    opens = np.ones(len(starts), np.bool_)
    opens[1:] = starts[1:] > reach[:-1]
    return np.stack([starts[opens], reach[np.roll(opens, -1)]])


def length_ns(intervals: Integers) -> int:
    return int((intervals[1] - intervals[0]).sum())


def covered_by(least: int, sets: list[Integers]) -> Integers:
    """The time that lies in at least this many of the intervals."""
    starts, ends = np.sort(np.hstack([NOTHING, *sets]), kind="stable")
    # n intervals are open from the kth start until the (k - n + 1)th end.
    count = max(len(starts) - least + 1, 0)
    return union(np.stack([starts[len(starts) - count :], ends[:count]]))


def overlaps(intervals: Integers, others: Integers) -> tuple[Integers, Integers, Integers]:
    """Each overlap of any intervals with a set: the interval, the set's member, and the time."""
    if others.shape[1] == 1:
        parts = intervals.clip(*others[:, 0])
        kept = np.flatnonzero(parts[1] > parts[0])
        return kept, np.zeros_like(kept), parts if len(kept) == parts.shape[1] else parts[:, kept]
    ours, theirs = expanded(
        np.searchsorted(others[1], intervals[0], side="right"),
        np.searchsorted(others[0], intervals[1]) - 1,
    )
    starts = np.maximum(intervals[0, ours], others[0, theirs])
    return ours, theirs, np.stack([starts, np.minimum(intervals[1, ours], others[1, theirs])])


def intersection(first: Integers, *others: Integers) -> Integers:
    for other in others:
        first = overlaps(first, other)[2]
    return first


def outside(intervals: Integers) -> Integers:
    """All time that is not in this set."""
    gaps = np.empty((2, intervals.shape[1] + 1), np.int64)
    gaps[0, 0], gaps[0, 1:], gaps[1, :-1], gaps[1, -1] = -FAR_NS, intervals[1], intervals[0], FAR_NS
    return gaps


def without(intervals: Integers, removed: Integers) -> Integers:
    return intersection(intervals, outside(removed))


def overlap_ns(intervals: Integers, others: Integers) -> Integers:
    """For each of any intervals, how much of it lies in a set."""
    if others.shape[1] == 1:
        return intervals[1].clip(*others[:, 0]) - intervals[0].clip(*others[:, 0])
    before = np.append(0, np.cumsum(others[1] - others[0]))
    begun = np.searchsorted(others[0], intervals, side="right")
    covered = before[begun] - (np.append(-FAR_NS, others[1])[begun] - intervals).clip(min=0)
    return covered[1] - covered[0]


def overlaps_by_class(
    intervals: Integers, others: Integers, classes: Integers
) -> Iterator[tuple[int, Integers]]:
    """Like `overlap_ns` for the members of a set that are in each class, but searching once."""
    begun = np.searchsorted(others[0], intervals, side="right")
    beyond = (np.append(-FAR_NS, others[1])[begun] - intervals).clip(min=0)
    for number in np.unique(classes).tolist():
        own = classes == number
        covered = np.append(0, np.cumsum((others[1] - others[0]) * own))[begun]
        covered -= beyond * np.append(False, own)[begun]
        yield number, covered[1] - covered[0]


def contains(intervals: Integers, times: Integers) -> Integers:
    """For each time, the member of a set in which it lies, or -1."""
    found = np.searchsorted(intervals[0], times, side="right") - 1
    return np.where(times < np.append(intervals[1], -FAR_NS)[found], found, -1)


def innermost(intervals: Integers, times: Integers) -> Integers:
    """For each time, the latest-started interval that is open then, or -1. Starts are in order."""
    starts, ends = intervals
    found = np.searchsorted(starts, times, side="right") - 1
    closed = np.flatnonzero((found >= 0) & (ends[found] <= times)) if len(ends) else found[:0]
    # Only an interval that outlasts the next one's start can be open instead, and those are few.
    outer = np.flatnonzero(ends[:-1] > starts[1:])
    found[closed] = np.append(outer, -1)[_innermost(intervals[:, outer], times[closed])]
    return found


def _innermost(intervals: Integers, times: Integers) -> Integers:
    ends = np.append(intervals[1], FAR_NS)  # Index -1 encloses everything.
    parents = np.arange(-1, len(ends) - 2)
    parents[1:][np.maximum.accumulate(ends[:-2]) < ends[1:-1]] = -1
    unsettled = np.flatnonzero(ends[parents] < ends[:-1])
    while len(unsettled):  # Each round doubles the distance that a pointer has covered.
        parents[unsettled] = parents[parents[unsettled]]
        unsettled = unsettled[ends[parents[unsettled]] < ends[unsettled]]
    found = np.searchsorted(intervals[0], times, side="right") - 1
    closed = np.flatnonzero(ends[found] <= times)
    while len(closed):
        found[closed] = parents[found[closed]]
        closed = closed[ends[found[closed]] <= times[closed]]
    return found
