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


@pytest.mark.parametrize("seed", range(20))
def test_values_are_found_in_whatever_order_they_are_asked_for(seed):
    random = np.random.default_rng(seed)
    gaps = random.choice([1, 2, 1 << 40], random.choice([0, 1, 3000]), p=[0.98, 0.01, 0.01])
    ordered = np.cumsum(gaps) - 100
    wanted = np.concatenate([ordered, ordered + 1, [-intervals.FAR_NS, intervals.FAR_NS]])
    wanted = random.permutation(wanted) if seed % 2 else wanted
    places = {value: at for at, value in enumerate(ordered.tolist())}
    assert intervals.find(ordered, wanted).tolist() == [places.get(it, -1) for it in wanted]
    assert (intervals.passed(ordered, wanted) == np.searchsorted(ordered, wanted, "right")).all()
