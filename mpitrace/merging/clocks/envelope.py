"""Bounds the difference between two clocks at any moment, from bounds at some moments."""

import numpy as np

from mpitrace.model.events import Floats, Integers, Mask

#: The two assumptions under every bound. Two clocks' rates differ by at most 500 ppm, and each
#: rate changes by at most 0.1 ppm a second.
MAX_DRIFT = 500e-6
MAX_DRIFT_CHANGE_PER_NS = 2 * 0.1e-6 / 1e9

Points = tuple[Floats, Floats]


def may_be_tightest(series: Integers, times: Integers, limits: Integers) -> Mask:
    """False for an upper limit that its two neighbours imply; by series, in order of time."""
    steps, rises = np.diff(times).astype(np.float64), np.diff(limits).astype(np.float64)
    before, after = steps[:-1], steps[1:]
    bend = MAX_DRIFT_CHANGE_PER_NS / 2 * before * after * (before + after)
    kept = np.ones(len(times), np.bool_)
    kept[1:-1] = (series[:-2] != series[2:]) | (rises[:-1] * after < rises[1:] * before + bend)
    # Two limits at one moment must not each be dropped for the other.
    kept[1:-1] |= (after == 0) & (rises[1:] >= 0) | (before == 0) & (rises[:-1] < 0)
    return kept


def tightest(times: Floats, limits: Floats) -> Integers:
    """Which of these upper limits imply all the others, in order of time.

    Adding the parabola of the greatest drift change makes the difference between two clocks
    convex, and a convex function that is below some points is below their lower hull.
    """
    rows = np.lexsort((limits, times))
    rows = rows[np.diff(times[rows], prepend=-np.inf) > 0]
    x = times[rows] - times[rows[len(rows) // 2]]
    y = limits[rows] + MAX_DRIFT_CHANGE_PER_NS / 2 * x * x
    while len(rows) > 64:  # Dropping all that lie above their neighbours' chord is quick at first.
        slopes = np.diff(y) / np.diff(x)
        kept = np.concatenate([[True], slopes[:-1] < slopes[1:], [True]])
        rows, x, y = rows[kept], x[kept], y[kept]
        if len(rows) > 0.9 * len(kept):
            break
    hull: list[tuple[float, float, int]] = []
    for point in zip(x.tolist(), y.tolist(), rows.tolist(), strict=True):
        while len(hull) > 1:
            (x0, y0, _), (x1, y1, _) = hull[-2:]
            if (y1 - y0) * (point[0] - x1) < (point[1] - y1) * (x1 - x0):
                break
            hull.pop()
        hull.append(point)
    return np.array([row for _, _, row in hull])


class Envelope:
    """An upper bound on a function, given points that it is below and points that it is above."""

    def __init__(self, below: Points, above: Points) -> None:
        self._times, self._limits = below
        self._forward = _Projection(below, above)
        self._backward = _Projection(_mirrored(below), _mirrored(above))

    def __call__(self, at: Floats) -> Floats:
        times = self._times
        bound = np.minimum(self._forward(at), self._backward(-at))
        after = np.searchsorted(times, at).clip(max=len(times) - 1)
        sag = (at - times[(after - 1).clip(min=0)]) * (times[after] - at)
        chord = np.interp(at, times, self._limits, left=np.inf, right=np.inf)
        tighter: Floats = np.minimum(bound, chord + MAX_DRIFT_CHANGE_PER_NS / 2 * np.abs(sag))
        return tighter


def _mirrored(points: Points) -> Points:
    return -points[0][::-1], points[1][::-1]


def _steps_back(count: int) -> Integers:
    """1, 2, 4, …: any choice of earlier points gives a true bound, and these give a good one."""
    return (1 << np.arange(count.bit_length() + 1))[:, None]


class _Projection:
    """Bounds the function after each upper point, by how steep it can be there."""

    def __init__(self, below: Points, above: Points) -> None:
        times, limits = self._times, self._limits = below
        self._at_full_drift = np.minimum.accumulate(limits - MAX_DRIFT * times)
        self._slopes = np.full(len(times), MAX_DRIFT)
        if len(above[0]):
            earlier = (np.searchsorted(above[0], times) - _steps_back(len(above[0]))).clip(min=0)
            gaps = times - above[0][earlier]
            slopes = (limits - above[1][earlier]) / gaps.clip(
                min=1
            ) + MAX_DRIFT_CHANGE_PER_NS / 2 * gaps
            steepest = np.where(gaps >= 1, slopes, MAX_DRIFT).min(axis=0)
            self._slopes = steepest.clip(-MAX_DRIFT, MAX_DRIFT)

    def __call__(self, at: Floats) -> Floats:
        passed = np.searchsorted(self._times, at, side="right")
        earlier = (passed - _steps_back(min(len(self._times), 15))).clip(min=0)
        gaps = at - self._times[earlier]
        slopes = self._slopes[earlier] + MAX_DRIFT_CHANGE_PER_NS / 2 * gaps
        bound = (self._limits[earlier] + slopes * gaps).min(axis=0)
        bound = np.minimum(bound, self._at_full_drift[earlier[0]] + MAX_DRIFT * at)
        return np.where(passed > 0, bound, np.inf)
