"""Marks the time in which a GPU was throttled, contended, starved of work or idle."""

import numpy as np

from mpitrace.analysis.findings.marks import Mark, Marking
from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregate, Partials, rounded
from mpitrace.analysis.slices.survey import Survey
from mpitrace.analysis.tables.sharing import GpuSharing
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import Numbering, expanded, group_ids, minima, rows_by_group
from mpitrace.model.calls import Does
from mpitrace.model.events import Floats, Integers
from mpitrace.model.layout import ABSENT, Counter, Kind, Wait

LONG_GAP_NS = 500_000
#: Host time up to this long between two launches is part of what a launch costs.
BETWEEN_LAUNCHES_NS = 100_000

SM_CLOCKS = Aggregate("SM clocks", ("slowed",), most=("highest",))
#: Kernels that run for less time than their launch takes, and histograms of both times.
SHORT_KERNELS = Aggregate("short kernels", ("rank", "name"))
RUN_TIMES, LAUNCH_TIMES = (
    Aggregate("their run times", ("ns",)),
    Aggregate("their launch times", ("ns",)),
)


def mark_gpus(marking: Marking, waits: Frame, sharing: GpuSharing, survey: Survey) -> Partials:
    if not len(marking.activity.work):
        return {}
    _contention(marking, waits, sharing)
    _idleness(marking, survey)
    return _throttling(marking) | _short_kernels(marking)


def shared_ns(marking: Marking, sharing: GpuSharing) -> Floats:
    """For each of the path's moments, what its kernel got of it while others took turns."""
    activity, moments = marking.activity, marking.moments
    found, at = np.zeros(len(moments)), np.flatnonzero(moments["marks"] & int(Mark.CONTENDED))
    if len(at):
        times = np.stack([moments["start_ns"][at], moments["end_ns"][at]])
        found[at] = sharing.own_share_ns(
            activity.laid_out(activity.run_index.gpu_of_track[moments["track"][at]], times)
        )
    return found


def _samples(activity: Activity, counter: Counter) -> Integers:
    number = activity.run_index.number_of(counter.value)
    return activity.by_track(activity.of_kind(Kind.SAMPLE) & (activity.name == number))


def _throttling(marking: Marking) -> Partials:
    activity, gpus = marking.activity, marking.activity.run_index.gpu_of_track
    if Counter.THROTTLED.value not in activity.run_index.names:
        return {}
    rows, clocks = _samples(activity, Counter.THROTTLED), _samples(activity, Counter.SM_CLOCK)
    moments, clocks = activity.spans(rows, gpus)[0], clocks[activity.owned[clocks]]
    held = (activity.bytes[rows[:-1]] > 0) & (np.diff(activity.track[rows]) == 0)
    spans = intervals.union(np.stack([moments[:-1][held], moments[1:][held]]))
    kernels = intervals.union(
        activity.spans(activity.work[activity.kind[activity.work] == Kind.KERNEL], gpus)
    )
    marking.mark(Mark.THROTTLED, marking.times_on(intervals.intersection(spans, kernels), gpus))
    slowed = intervals.contains(spans, activity.spans(clocks, gpus)[0]) != ABSENT
    return SM_CLOCKS.of(
        slowed=slowed,
        count=0 * clocks + 1,
        total=activity.bytes[clocks],
        highest=activity.bytes[clocks],
    )


def _contention(marking: Marking, waits: Frame, sharing: GpuSharing) -> None:
    activity, processes = marking.activity, marking.activity.run_index.process_of_track
    marking.mark(
        Mark.CONTENDED, marking.times_on(sharing.contended, activity.run_index.gpu_of_track)
    )
    if len(queued := waits.compress(waits["kind"] == int(Wait.QUEUE))):
        ends = activity.laid_out(processes[queued["track"]], queued["end_ns"])
        calls = activity.spans(np.flatnonzero(activity.of_kind(Kind.MPI)), processes)[0]
        following = np.append(calls, intervals.FAR_NS)[np.searchsorted(calls, ends)]
        delayed = np.stack([following - (queued["end_ns"] - queued["start_ns"]), following])
        same = activity.lanes(following) == activity.lanes(ends)
        marking.mark(Mark.DELAYED, marking.times_on(delayed[:, same], processes))


def _short_kernels(marking: Marking) -> Partials:
    activity = marking.activity
    chosen = np.flatnonzero(
        (activity.kind[activity.work] == Kind.KERNEL) & (activity.launch != ABSENT)
    )
    chosen = chosen[np.argsort(activity.launched[chosen], kind="stable")]
    kernels, spans = activity.work[chosen], activity.spans(activity.launch[chosen])
    gaps = np.append(spans[0, 1:], intervals.FAR_NS)[: len(chosen)] - spans[1]
    spans[1] += np.where((gaps > 0) & (gaps < BETWEEN_LAUNCHES_NS), gaps, 0)
    costs, runs = spans[1] - spans[0], activity.end[kernels] - activity.start[kernels]
    if not (short := runs < costs).any():
        return {}
    # Time in other calls between two launches is theirs.
    other_calls = activity.of_kind(Kind.MPI) | activity.named(Does.WAIT_FOR_WORK, Kind.API)
    times = intervals.without(marking.times_on(spans[:, short]), marking.times_in(other_calls))
    marking.mark(Mark.LAUNCH_BOUND, times)
    short &= activity.owned[kernels]
    kernels, costs, runs, ones = (
        kernels[short],
        costs[short],
        runs[short],
        np.ones(short.sum(), int),
    )
    return {
        **SHORT_KERNELS.of(
            rank=activity.ranks_of(kernels),
            name=activity.name[kernels],
            count=ones,
            run_ns=runs,
            launch_ns=costs,
        ),
        **RUN_TIMES.of(ns=rounded(runs), count=ones),
        **LAUNCH_TIMES.of(ns=rounded(costs), count=ones),
    }


def _idleness(marking: Marking, survey: Survey) -> None:
    """A process's host code is blamed for gaps in which none of its GPUs has work."""
    activity, run_index = marking.activity, marking.activity.run_index
    gpus, processes = run_index.gpu_of_use[survey.uses], run_index.process_of_use[survey.uses]
    # A lane for each GPU, and then one for each set of several that a process uses.
    lane_of_process = np.full(len(run_index.offsets) - 1, ABSENT)
    lane_of_process[processes] = gpus
    sets: Numbering[tuple[int, ...]] = Numbering()
    several = np.flatnonzero(np.bincount(processes)[processes] > 1)
    for rows in rows_by_group(*group_ids(processes[several])):
        own = several[rows]
        lane_of_process[processes[own[0]]] = run_index.gpus + sets[tuple(gpus[own].tolist())]
    members = [(gpu, run_index.gpus + lane) for own, lane in sets.items() for gpu in own]
    sources, lanes = np.array(members, np.int64).reshape(-1, 2).T

    busy = intervals.union(activity.spans(activity.work, run_index.gpu_of_track))
    edges = np.searchsorted(
        busy[0], activity.laid_out(np.arange(run_index.gpus + 1), np.zeros(1, np.int64))
    )
    member, rows = expanded(edges[sources], edges[sources + 1] - 1)
    busy = intervals.union(busy, activity.laid_out(lanes[member], activity.times(busy[:, rows])))
    # Until the first kernel, a program is setting up.
    started_ns = minima(gpus, run_index.gpus + len(sets), survey.first_kernel_ns)
    np.minimum.at(started_ns, lanes, started_ns[sources])
    started_ns[started_ns >= run_index.span_ns] = 0
    gaps = np.stack([busy[1, :-1], busy[0, 1:]])
    first, last = activity.lanes(gaps)
    long = (
        (first == last)
        & (gaps[1] - gaps[0] >= LONG_GAP_NS)
        & (activity.times(gaps[0]) > started_ns[first])
    )
    marking.mark(
        Mark.GPU_IDLE, marking.times_on(gaps[:, long], lane_of_process[run_index.process_of_track])
    )
