"""Arithmetic on time intervals, held as two rows: starts and ends. A set is disjoint and sorted."""

from typing import NamedTuple

import numpy as np

from mpitrace.columns.loops import integers, run
from mpitrace.model.events import Integers

NOTHING: Integers = np.empty((2, 0), np.int64)
FAR_NS = 1 << 62
#: Starts and ends in arrays of their own.
Ends = tuple[Integers, Integers]


class Pieces(NamedTuple):
    """Parts of intervals, each with the row of its interval and the set's member there, or -1."""

    rows: Integers
    members: Integers
    spans: Integers


def _for_c(intervals: Integers | Ends) -> tuple[Integers, Integers, int]:
    return integers(intervals[0]), integers(intervals[1]), len(intervals[0])


def passed(ordered: Integers, times: Integers) -> Integers:
    """For each time, how many of the ordered values are no later; quickest for times in order."""
    found = np.empty(len(times), np.int64)
    run("count_passed", integers(ordered), len(ordered), integers(times), len(times), found)
    return found


def find(ordered: Integers, wanted: Integers) -> Integers:
    """Where each wanted value stands among the ordered, distinct ones; or -1."""
    found = np.empty(len(wanted), np.int64)
    run("find", integers(ordered), len(ordered), integers(wanted), len(wanted), found)
    return found


def between(start_ns: int, end_ns: int) -> Integers:
    return union(np.array([[start_ns], [end_ns]]))


def union(*intervals: Integers) -> Integers:
    joined = intervals[0] if len(intervals) == 1 else np.hstack([NOTHING, *intervals])
    if (joined[0, 1:] < joined[0, :-1]).any():
        # Which end belongs to which start does not matter to a union.
        joined = np.sort(joined.compress(joined[1] > joined[0], axis=1), kind="stable")
    members = np.empty(joined.shape, np.int64)
    return members[:, : run("join", *_for_c(joined), *members)]


def length_ns(intervals: Integers) -> int:
    return int((intervals[1] - intervals[0]).sum())


def covered_by(least: int, sets: list[Integers]) -> Integers:
    """The time that lies in at least this many of the intervals."""
    starts, ends = np.sort(np.hstack([NOTHING, *sets]), kind="stable")
    # n intervals are open from the kth start until the (k - n + 1)th end.
    count = max(len(starts) - least + 1, 0)
    return union(np.stack([starts[len(starts) - count :], ends[:count]]))


def cut(
    intervals: Integers | Ends, others: Integers, inside: bool = True, outside: bool = True
) -> Pieces:
    """Cuts any intervals at the edges of a set, and keeps the pieces inside it, outside or both."""
    arguments = *_for_c(intervals), *_for_c(others), inside, outside
    room = len(intervals[0]) + 2 * others.shape[1]  # Enough, unless the intervals overlap.
    while True:
        pieces = np.empty((4, room), np.int64)
        if (count := run("cut", *arguments, room, *pieces)) <= room:
            return Pieces(pieces[2, :count], pieces[3, :count], pieces[:2, :count])
        room = count


def overlaps(intervals: Integers, others: Integers) -> Pieces:
    return cut(intervals, others, outside=False)


def intersection(first: Integers, *others: Integers) -> Integers:
    for other in others:
        first = overlaps(first, other).spans
    return first


def without(intervals: Integers, removed: Integers) -> Integers:
    return cut(intervals, removed, inside=False).spans


def overlap_ns(intervals: Integers, others: Integers) -> Integers:
    """For each of any intervals, how much of it lies in a set."""
    before = np.append(0, np.cumsum(others[1] - others[0]))
    lengths = np.empty(intervals.shape[1], np.int64)
    run("overlap", *_for_c(intervals), *_for_c(others), integers(before), lengths)
    return lengths


def contains(intervals: Integers, times: Integers) -> Integers:
    """For each time, the member of a set in which it lies, or -1."""
    found = np.empty(len(times), np.int64)
    run("contains", *_for_c(intervals), integers(times), len(times), found)
    return found


def flattened(intervals: Integers) -> tuple[Integers, Integers]:
    """Nested intervals, in start order, as a set; and the innermost interval in each member."""
    count = intervals.shape[1]
    pieces = np.empty((3, 2 * count), np.int64)
    count = run("flatten", *_for_c(intervals), np.empty(count, np.int64), *pieces)
    return pieces[:2, :count], pieces[2, :count]


def innermost(intervals: Integers, times: Integers) -> Integers:
    """For each time, the latest-started interval that is open then, or -1. Starts are in order."""
    pieces, rows = flattened(intervals)
    return np.append(rows, -1)[contains(pieces, times)]
