"""The sweeps in C against plain sets of whole nanoseconds."""

import numpy as np
import pytest

from mpitrace.columns import intervals


def moments(spans):
    return [ns for start, end in spans.T.tolist() for ns in range(start, end)]


@pytest.mark.parametrize("seed", range(20))
def test_sweeps_agree_with_plain_sets(seed):
    random = np.random.default_rng(seed)
    starts = random.integers(0, 200, (2, random.integers(0, 30)))
    ours, others = np.stack([starts, starts + random.integers(0, 15, starts.shape)], axis=1)
    members, inside = intervals.union(others), set(moments(others))
    assert moments(members) == sorted(inside)
    assert moments(intervals.intersection(ours, members)) == [
        it for it in moments(ours) if it in inside
    ]
    assert moments(intervals.without(ours, members)) == [
        it for it in moments(ours) if it not in inside
    ]
    lengths = [len(inside.intersection(range(*it))) for it in ours.T.tolist()]
    assert intervals.overlap_ns(ours, members).tolist() == lengths
    times = random.integers(-5, 230, 100)
    assert (intervals.contains(members, times) >= 0).tolist() == [it in inside for it in times]
    assert (
        intervals.passed(members[0], times).tolist()
        == np.searchsorted(members[0], times, "right").tolist()
    )


@pytest.mark.parametrize("seed", range(10))
def test_innermost_interval_agrees_with_a_plain_search(seed):
    random = np.random.default_rng(seed)
    starts = np.sort(random.integers(0, 100, 60))
    ends = starts + random.integers(0, 40, 60)
    plain = [
        max((at for at in range(60) if starts[at] <= ns < ends[at]), default=-1)
        for ns in range(150)
    ]
    assert intervals.innermost(np.stack([starts, ends]), np.arange(150)).tolist() == plain
