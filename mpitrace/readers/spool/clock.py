"""Turns a spool's times, read from the CPU's counter or from CUPTI, into CLOCK_MONOTONIC_RAW."""

import numpy as np

from mpitrace.model.events import Floats, Integers, Table

#: NTP slews a wall clock by at most 500 ppm; a change of offset beyond this is a step.
STEP_NS, STEP_RATE = 1_000_000, 1e-3


def _precise(pairs: Table) -> Table:
    """Without the pairs that an interrupt fell into."""
    precise: Table = pairs[pairs["bytes"] <= 4 * np.median(pairs["bytes"])] if len(pairs) else pairs
    return precise


def _shifted(times: Integers, known: Integers, offsets: Integers) -> Integers:
    """Adds an offset that is linear between the known times; floats hold only differences."""
    if len(times) > len(known):
        # Most batches lie between two known times; np.interp's own formula is then much faster.
        first, last = np.searchsorted(known, [times.min(), times.max()], side="right")
        if first == last and 0 < first < len(known):
            pair = slice(first - 1, first + 1)
            (x, next_x), (y, next_y) = known[pair] - known[0], offsets[pair] - offsets[0]
            between = (times - known[0]).astype(np.float64)
            between -= float(x)
            between *= (float(next_y) - float(y)) / (float(next_x) - float(x))
            between += float(y)
            return _added(times, offsets[0], between)
    between = np.interp(times - known[0], known - known[0], offsets - offsets[0])
    return _added(times, offsets[0], between)


def _added(times: Integers, whole: int, fractional: Floats) -> Integers:
    added: Integers = np.rint(fractional, out=fractional).astype(np.int64)
    added += times
    added += whole
    return added


class CounterClock:
    """Interpolates between pairs of readings, and extrapolates at their overall rate."""

    def __init__(self, pairs: Table, is_counter: bool) -> None:
        self.resolution_ns = 1
        self._ticks: Integers | None = None
        if not is_counter or len(pairs) < 2:
            return
        pairs = np.sort(_precise(pairs) if len(pairs) > 3 else pairs, order="start_ns")
        ticks, ns = pairs["start_ns"], np.maximum.accumulate(pairs["duration_ns"])
        ns_per_tick = (ns[-1] - ns[0]) / max(ticks[-1] - ticks[0], 1)
        # The recorder keeps extrapolation within twice a pair's error.
        self.resolution_ns = 1 + int(2 * pairs["bytes"].max() * ns_per_tick)
        reach = 1 << 50
        reach_ns = int(reach * ns_per_tick)
        self._ticks = np.concatenate([[ticks[0] - reach], ticks, [ticks[-1] + reach]])
        self._offsets = np.concatenate([[ns[0] - reach_ns], ns, [ns[-1] + reach_ns]]) - self._ticks

    def to_ns(self, ticks: Integers) -> Integers:
        if self._ticks is None:
            return ticks
        return _shifted(ticks, self._ticks, self._offsets)


class CuptiClock:
    """CUPTI reads the wall clock, which may be stepped; each stretch between steps has its own map.

    `positions` are where the pairs lie in their file, which tells the stretch in which a record
    was handed over even when a step back makes its time ambiguous.
    """

    def __init__(self, pairs: Table, positions: Integers, counter: CounterClock) -> None:
        self._positions, self._ns = positions, counter.to_ns(pairs["start_ns"])
        offsets = self._ns - pairs["duration_ns"]
        jumps = np.diff(offsets)
        steps = np.flatnonzero(np.abs(jumps) > STEP_NS + STEP_RATE * np.diff(self._ns))
        self.steps_ns: list[int] = (-jumps[steps]).tolist()
        self._firsts = np.concatenate([[0], steps + 1])
        self._stretches = []
        for stretch in np.split(pairs, steps + 1):
            precise = _precise(stretch)
            cupti_ns = precise["duration_ns"]
            self._stretches.append((cupti_ns, counter.to_ns(precise["start_ns"]) - cupti_ns))

    def to_ns(self, times: Integers, positions: Integers) -> Integers:
        if not self.steps_ns:
            return _shifted(times, *self._stretches[0])
        pair_before = np.maximum(np.searchsorted(self._positions, positions) - 1, 0)
        handed_over_ns = self._ns[np.minimum(pair_before + 1, len(self._ns) - 1)] + STEP_NS
        stretch_then = np.searchsorted(self._firsts, pair_before, side="right") - 1
        converted = _shifted(times, *self._stretches[0])
        for number in range(1, len(self._stretches)):
            later = _shifted(times, *self._stretches[number])
            stepped_after_ns = self._ns[self._firsts[number] - 1]
            fits = (
                (stretch_then >= number) & (later >= stepped_after_ns) & (later <= handed_over_ns)
            )
            converted = np.where(fits, later, converted)
        return converted
