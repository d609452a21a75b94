"""Marks the time in which a GPU was throttled, contended, starved of work or idle."""

import numpy as np

from mpitrace.analysis.findings.marks import Mark, Marking
from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Figure, Measured, rounded
from mpitrace.analysis.slices.survey import Survey
from mpitrace.analysis.tables.sharing import Sharing
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import Numbering, expanded, group_ids, minima, rows_by_group
from mpitrace.model import calls as cuda_calls
from mpitrace.model.events import Floats, Integers
from mpitrace.model.layout import ABSENT, Counter, Kind, Wait

LONG_GAP_NS = 500_000
#: Host time up to this long between two launches is part of what a launch costs.
BETWEEN_LAUNCHES_NS = 100_000

SM_CLOCKS = Figure("SM clocks", ("slowed",), most=("highest",))
#: Kernels that run for less time than their launch takes, and histograms of both times.
SHORT_KERNELS = Figure("short kernels", ("rank", "name"))
RUN_TIMES, LAUNCH_TIMES = Figure("their run times", ("ns",)), Figure("their launch times", ("ns",))


def mark_gpus(marking: Marking, waits: Frame, sharing: Sharing, survey: Survey) -> Measured:
    if not len(marking.activity.work):
        return {}
    _contention(marking, waits, sharing)
    _idleness(marking, survey)
    return _throttling(marking) | _short_kernels(marking)


def shared_ns(marking: Marking, sharing: Sharing) -> Floats:
    """For each of the path's moments, what its kernel got of it while others took turns."""
    a, moments = marking.activity, marking.moments
    found, at = np.zeros(len(moments)), np.flatnonzero(moments["marks"] & int(Mark.CONTENDED))
    if len(at):
        times = np.stack([moments["start_ns"][at], moments["end_ns"][at]])
        found[at] = sharing.own_share_ns(
            a.laid_out(a.roster.gpu_of_track[moments["track"][at]], times)
        )
    return found


def _samples(activity: Activity, counter: Counter) -> Integers:
    number = activity.roster.number_of(counter.value)
    return activity.by_track(activity.of_kind(Kind.SAMPLE) & (activity.name == number))


def _throttling(marking: Marking) -> Measured:
    a, gpus = marking.activity, marking.activity.roster.gpu_of_track
    if Counter.THROTTLED.value not in a.roster.names:
        return {}
    rows, clocks = _samples(a, Counter.THROTTLED), _samples(a, Counter.SM_CLOCK)
    moments, clocks = a.spans(rows, gpus)[0], clocks[a.owned[clocks]]
    held = (a.bytes[rows[:-1]] > 0) & (np.diff(a.track[rows]) == 0)
    spans = intervals.union(np.stack([moments[:-1][held], moments[1:][held]]))
    kernels = intervals.union(a.spans(a.work[a.kind[a.work] == Kind.KERNEL], gpus))
    marking.mark(Mark.THROTTLED, marking.times_on(intervals.intersection(spans, kernels), gpus))
    slowed = intervals.contains(spans, a.spans(clocks, gpus)[0]) != ABSENT
    return SM_CLOCKS.of(
        slowed=slowed, count=0 * clocks + 1, total=a.bytes[clocks], highest=a.bytes[clocks]
    )


def _contention(marking: Marking, waits: Frame, sharing: Sharing) -> None:
    a, processes = marking.activity, marking.activity.roster.process_of_track
    marking.mark(Mark.CONTENDED, marking.times_on(sharing.contended, a.roster.gpu_of_track))
    if len(queued := waits.compress(waits["kind"] == int(Wait.QUEUE))):
        ends = a.laid_out(processes[queued["track"]], queued["end_ns"])
        calls = a.spans(np.flatnonzero(a.of_kind(Kind.MPI)), processes)[0]
        following = np.append(calls, intervals.FAR_NS)[np.searchsorted(calls, ends)]
        delayed = np.stack([following - (queued["end_ns"] - queued["start_ns"]), following])
        same = a.lanes(following) == a.lanes(ends)
        marking.mark(Mark.DELAYED, marking.times_on(delayed[:, same], processes))


def _short_kernels(marking: Marking) -> Measured:
    a = marking.activity
    chosen = np.flatnonzero((a.kind[a.work] == Kind.KERNEL) & (a.launch != ABSENT))
    chosen = chosen[np.argsort(a.launched[chosen], kind="stable")]
    kernels, spans = a.work[chosen], a.spans(a.launch[chosen])
    gaps = np.append(spans[0, 1:], intervals.FAR_NS)[: len(chosen)] - spans[1]
    spans[1] += np.where((gaps > 0) & (gaps < BETWEEN_LAUNCHES_NS), gaps, 0)
    costs, runs = spans[1] - spans[0], a.end[kernels] - a.start[kernels]
    if not (short := runs < costs).any():
        return {}
    # Time in other calls between two launches is theirs.
    other_calls = a.of_kind(Kind.MPI) | a.named(cuda_calls.WAITS_FOR_WORK, Kind.API)
    times = intervals.without(marking.times_on(spans[:, short]), marking.times_in(other_calls))
    marking.mark(Mark.LAUNCH_BOUND, times)
    short &= a.owned[kernels]
    kernels, costs, runs, ones = (
        kernels[short],
        costs[short],
        runs[short],
        np.ones(short.sum(), int),
    )
    return {
        **SHORT_KERNELS.of(
            rank=a.ranks_of(kernels), name=a.name[kernels], count=ones, run_ns=runs, launch_ns=costs
        ),
        **RUN_TIMES.of(ns=rounded(runs), count=ones),
        **LAUNCH_TIMES.of(ns=rounded(costs), count=ones),
    }


def _idleness(marking: Marking, survey: Survey) -> None:
    """A process's host code is blamed for gaps in which none of its GPUs has work."""
    a, roster = marking.activity, marking.activity.roster
    gpus, processes = roster.gpu_of_use[survey.uses], roster.process_of_use[survey.uses]
    # A lane for each GPU, and then one for each set of several that a process uses.
    lane_of_process = np.full(len(roster.offsets) - 1, ABSENT)
    lane_of_process[processes] = gpus
    sets: Numbering[tuple[int, ...]] = Numbering()
    several = np.flatnonzero(np.bincount(processes)[processes] > 1)
    for rows in rows_by_group(*group_ids(processes[several])):
        own = several[rows]
        lane_of_process[processes[own[0]]] = roster.gpus + sets[tuple(gpus[own].tolist())]
    members = [(gpu, roster.gpus + lane) for own, lane in sets.items() for gpu in own]
    sources, lanes = np.array(members, np.int64).reshape(-1, 2).T

    busy = intervals.union(a.spans(a.work, roster.gpu_of_track))
    edges = np.searchsorted(busy[0], a.laid_out(np.arange(roster.gpus + 1), np.zeros(1, np.int64)))
    member, rows = expanded(edges[sources], edges[sources + 1] - 1)
    busy = intervals.union(busy, a.laid_out(lanes[member], a.times(busy[:, rows])))
    # Until the first kernel, a program is setting up.
    started_ns = minima(gpus, roster.gpus + len(sets), survey.first_kernel_ns)
    np.minimum.at(started_ns, lanes, started_ns[sources])
    started_ns[started_ns >= roster.span_ns] = 0
    gaps = np.stack([busy[1, :-1], busy[0, 1:]])
    first, last = a.lanes(gaps)
    long = (
        (first == last)
        & (gaps[1] - gaps[0] >= LONG_GAP_NS)
        & (a.times(gaps[0]) > started_ns[first])
    )
    marking.mark(
        Mark.GPU_IDLE, marking.times_on(gaps[:, long], lane_of_process[roster.process_of_track])
    )
