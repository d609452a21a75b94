"""Stacking and binning, against plain loops."""

import numpy as np
import pytest

from mpitrace.viz.layout.stacking import Stacker
from mpitrace.viz.overview.strips import Period, Strip, cover


def random_events(seed):
    random = np.random.default_rng(seed)
    starts = np.sort(random.integers(0, 900, 300))
    return starts, starts + random.integers(1, 3 + 4 * seed, 300)


def in_batches(*columns):
    return zip(*(np.array_split(column, 7) for column in columns), strict=True)


@pytest.mark.parametrize("seed", range(12))
def test_stacked_events_never_collide_and_take_no_spare_rows(seed):
    starts, ends = random_events(seed)
    stacker = Stacker()
    rows = np.concatenate([stacker.place(*batch) for batch in in_batches(starts, ends)])
    taken = np.zeros((stacker.rows, 1000), int)
    for row, start, end in zip(rows, starts, ends, strict=True):
        taken[row, start:end] += 1
    assert taken.max() == 1
    assert taken.sum(axis=0).max() == stacker.rows


def test_nested_ranges_get_their_depth_across_pieces():
    stacker = Stacker()
    first = stacker.place(np.array([0, 0, 2, 10]), np.array([10, 100, 10, 50]))
    second = stacker.place(np.array([20, 50, 100]), np.array([30, 60, 110]))
    assert [*first, *second] == [1, 0, 2, 1, 2, 1, 0]


@pytest.mark.parametrize("seed", range(4))
def test_bins_hold_the_union_of_events_within_the_window(seed):
    lanes = [random_events(seed), random_events(seed + 1), random_events(seed + 30)]
    strips = [Strip(bins) for bins in (70, 7, 350)]
    for batches in zip(*(in_batches(*lane) for lane in lanes), strict=True):
        counts = np.array([len(starts) for starts, _ in batches])
        cover(strips, counts, Period(100, 800), *np.hstack(batches))
    for strip, lane in zip(strips, lanes, strict=True):
        busy = np.zeros(1100)
        for start, end in zip(*lane, strict=True):
            busy[start:end] = 1
        expected = busy[100:800].reshape(len(strip.busy), -1).mean(axis=1)
        assert strip.busy == pytest.approx(expected, abs=1e-5)


def test_one_nanosecond_of_a_day_marks_its_bin_and_no_other():
    strip, starts = Strip(128), np.array([4 * 10**13])
    cover([strip], np.array([1]), Period(0, 10**14 + 7), starts, starts + 1, np.array([9], "u4"))
    assert np.flatnonzero(strip.busy).tolist() == np.flatnonzero(strip.content).tolist() == [51]
