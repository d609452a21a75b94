"""Finds the event that comes once in every step, from samples of one process's events."""

import re
from typing import NamedTuple

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import group_ids
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers, Mask, end_ns
from mpitrace.model.layout import ABSENT, Kind
from mpitrace.store.merged_file import MergedFile
from mpitrace.text.names import short_name

SAMPLE_ROWS = 1 << 16
#: A range has to come this often, and a period once more.
LEAST_STEPS = 3
#: A sequence is periodic if this share of it comes again one period later.
LEAST_REPEATED = 0.7


class Marker(NamedTuple):
    """A range begins each step. A call or a kernel ends it, at every `stride`-th occurrence."""

    process: int
    kind: Kind
    #: By name.
    names: Mask
    #: In words, for the user.
    text: str
    #: ABSENT for any.
    path: int = ABSENT
    stride: int = 1
    #: When the first step begins; earlier occurrences belong to the set-up.
    start_ns: int = 0


def find_marker(merged: MergedFile, run_index: RunIndex) -> Marker | None:
    """A master may have no period of its own, so a few processes are tried."""
    processes = np.flatnonzero((np.diff(run_index.offsets) > 0) & run_index.is_first_process)
    if not run_index.timed or not len(processes):
        return None
    for process in dict.fromkeys(processes[[0, len(processes) // 2, -1]].tolist()):
        first, stop = run_index.offsets[process : process + 2].tolist()
        middle = max((first + stop - SAMPLE_ROWS) // 2, first)
        head = sample = _events(merged, run_index, first, stop)
        if middle > first:
            sample = _events(merged, run_index, middle, stop)
        by_range, coverage = _range_marker(run_index, process, sample)
        if by_range and coverage >= 0.9:
            return by_range
        for kind in (Kind.MPI, Kind.KERNEL):
            if found := _periodic_marker(run_index, process, kind, sample, head):
                return found
        if by_range:
            return by_range
    return None


def occurrences(activity: Activity, marker: Marker) -> Frame:
    """Those that start in this slice."""
    first, stop = np.searchsorted(activity.row, activity.run_index.offsets[marker.process :][:2])
    rows = first + np.flatnonzero(activity.kind[first:stop] == int(marker.kind))
    chosen = marker.names[activity.name[rows]] & activity.within(activity.start[rows])
    chosen &= activity.start[rows] >= marker.start_ns
    if marker.path != ABSENT:
        chosen &= activity.path[rows] == marker.path
    rows = rows[chosen]
    return Frame(start_ns=activity.start[rows], end_ns=activity.end[rows], name=activity.name[rows])


def _events(merged: MergedFile, run_index: RunIndex, first: int, stop: int) -> Frame:
    fields = "start_ns", "duration_ns", "kind", "name", "track", "path"
    events = merged.frame("events", first, min(first + SAMPLE_ROWS, stop), *fields)
    events["end_ns"], events["name"] = end_ns(events), events["name"].astype(np.int64)
    if run_index.range_counted_as is not None:
        grouped = run_index.range_counted_as[events["name"]]
        events["name"] = np.where(events["kind"] == Kind.RANGE, grouped, events["name"])
    return events


def _working_ns(run_index: RunIndex, events: Frame) -> tuple[int, int]:
    """The sample's time, less MPI's start and end."""
    started, ending = (run_index.named(it)[events["name"]] for it in (Does.START_MPI, Does.END_MPI))
    return (
        int(events["end_ns"][started].max(initial=events["start_ns"].min())),
        int(events["start_ns"][ending].min(initial=events["end_ns"].max())),
    )


def _range_marker(run_index: RunIndex, process: int, events: Frame) -> tuple[Marker | None, float]:
    """The repeated range with the most time, and how much it covers from its first to its last."""
    names = run_index.names
    if (is_step := run_index.named(Does.PROFILER_STEP)).any():
        return Marker(process, Kind.RANGE, is_step, "`ProfilerStep`"), 1.0
    is_own = (events["kind"] == Kind.RANGE) & ~run_index.named(Does.OPERATOR)[events["name"]]
    ranges = events.compress(is_own & run_index.is_main_track[events["track"]])
    # "step 1" and "step 2" are one range.
    distinct, ids = np.unique(ranges["name"], return_inverse=True)
    patterns, of_name = np.unique([_unnumbered(names[it]) for it in distinct], return_inverse=True)
    ids, (start_ns, stop_ns) = of_name[ids].astype(np.int64), _working_ns(run_index, events)
    for at in np.argsort(-np.bincount(ids, ranges["duration_ns"]), kind="stable")[:32].tolist():
        spans = np.stack([ranges["start_ns"], ranges["end_ns"]])[:, ids == at]
        reach = np.maximum.accumulate(spans[1])
        extent_ns = int(reach[-1] - spans[0, 0])
        outermost = 1 + np.count_nonzero(spans[0, 1:] >= reach[:-1])
        if outermost >= LEAST_STEPS and 2 * extent_ns >= stop_ns - start_ns:
            pattern = str(patterns[at])
            chosen = np.array(
                [it[:1] == pattern[:1] and _unnumbered(it) == pattern for it in names]
            )
            chosen[distinct[of_name == at]] = True
            coverage = intervals.length_ns(intervals.union(spans)) / max(extent_ns, 1)
            return Marker(process, Kind.RANGE, chosen, f"range `{pattern[:80]}`"), coverage
    return None, 0.0


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+$", "#", name)


def _periodic_marker(
    run_index: RunIndex, process: int, kind: Kind, sample: Frame, head: Frame
) -> Marker | None:
    start_ns, stop_ns = _working_ns(run_index, sample)
    events, head = (_sequence(run_index, it, kind) for it in (sample, head))
    margin_ns = (stop_ns - start_ns) // 10  # Set-up and wind-down have periods of their own.
    inner = events.compress(
        (events["end_ns"] > start_ns + margin_ns) & (events["end_ns"] < stop_ns - margin_ns)
    )
    inner = inner if len(inner) >= 32 else events
    for period in _periods(inner["symbol"]):
        if not (regular := _regular_symbols(inner, period, stop_ns - start_ns)):
            continue
        first = _loop_entry(head["symbol"], inner["symbol"], period)
        last = [it for it in head["symbol"][first:][:period].tolist() if it in regular] or [
            *regular
        ]
        name, path = divmod(last[-1], 1 << 32)
        begins_ns = head["end_ns"][first - 1] if first else head["start_ns"][:1].sum()
        return Marker(
            process,
            kind,
            np.arange(len(run_index.names)) == name,
            f"the period of its {'MPI calls' if kind == Kind.MPI else 'kernels'}, "
            f"each ending with `{short_name(run_index.names[name])[:80]}`",
            path - 1,
            regular[last[-1]],
            int(begins_ns),
        )
    return None


def _loop_entry(symbols: Integers, of_loop: Integers, period: int) -> int:
    """Where a period's worth of the loop's usual symbols first comes twice in a row."""
    known, counts = np.unique(of_loop, return_counts=True)
    usual = known[2 * counts * period >= len(of_loop)]
    again = (symbols[:-period] == symbols[period:]) & np.isin(symbols[:-period], usual)
    so_far = np.append(0, np.cumsum(again))
    repeats = so_far[period:] - so_far[:-period]
    entries = np.flatnonzero((repeats >= LEAST_REPEATED * period) & again[: len(repeats)])
    return int(entries[0]) if len(entries) else 0


def _sequence(run_index: RunIndex, events: Frame, kind: Kind) -> Frame:
    """How often a program polls varies from step to step."""
    chosen = (events["kind"] == kind) & ~run_index.named(Does.POLL)[events["name"]]
    events = events.compress(chosen)
    events["symbol"] = (events["name"] << 32) + events["path"] + 1
    return events


def _periods(symbols: Integers) -> list[int]:
    """Shortest first: the lags at which most symbols come again."""
    if (most := len(symbols) // (LEAST_STEPS + 1)) < 1:
        return []
    # With a random direction for each symbol, equal ones add 1 to a sum, and the others cancel.
    ids, count = group_ids(symbols)
    angles = np.exp(2j * np.pi * np.random.default_rng(0).random((4, count)))[:, ids]
    spectra = np.abs(np.fft.fft(angles, 2 * len(ids))) ** 2
    similar = np.fft.ifft(spectra.mean(axis=0))[1 : most + 1].real
    lags = 1 + np.flatnonzero(similar >= 0.5 * (len(ids) - np.arange(1, most + 1)))[:256]
    return [it for it in lags.tolist() if np.mean(ids[it:] == ids[:-it]) >= LEAST_REPEATED][:32]


def _regular_symbols(events: Frame, period: int, working_ns: int) -> dict[int, int]:
    """Those that come equally often in every period, and how often; none if the periods are so
    unlike in length that they are only parts of a step."""
    symbols, counts = np.unique(events["symbol"], return_counts=True)
    ids, periods = np.searchsorted(symbols, events["symbol"]), len(events) / period
    strides = np.rint(counts / periods).astype(np.int64)
    # Of a call that some steps replace by others, there are too few to count the steps by.
    steps = counts / strides.clip(min=1) * (strides > 0)
    rarest = strides == strides.min(where=strides > 0, initial=period)
    best = np.flatnonzero((strides > 0) & (np.abs(steps - steps[rarest].max(initial=0)) <= 1.5))
    if not len(best):
        return {}
    ends = events["end_ns"][ids == best[strides[best].argmin()]][:: strides[best].min()]
    lengths = np.diff(ends)
    if len(lengths) < LEAST_STEPS or np.percentile(lengths, 25) * len(ends) < 0.2 * working_ns:
        return {}
    return dict(zip(symbols[best].tolist(), strides[best].tolist(), strict=True))
