"""Marks the times in which a device was throttled, contended, starved of work or idle."""

import numpy as np

from mpitrace.analysis.budget.segments import Segmenter
from mpitrace.analysis.findings.marks.mark import Mark, Marked, Pattern
from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregate, rounded
from mpitrace.analysis.tables.sharing import GpuSharing
from mpitrace.analysis.waits.detection import reach_ns
from mpitrace.analysis.waits.edges import Drain
from mpitrace.analysis.waits.of_devices import runs_inside_launch
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import Numbering, expanded, group_ids, rows_by_group, sums
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT, Counter, Kind

LONG_GAP_NS = 500_000
#: Host time up to this long between two launches is part of what a launch costs.
BETWEEN_LAUNCHES_NS = 100_000
IDLE_MARKS = Mark.DEVICE_IDLE | Mark.LONG_GAP | Mark.AFTER_SYNC | Mark.AFTER_HIDDEN_SYNC

SM_CLOCKS = Aggregate("SM clocks", ("slowed",), most=("highest",))
#: Kernels that run for less time than passes from their launch to the next.
SHORT_KERNELS = Aggregate("short kernels", ("name",))
#: Calls that waited for device work and left the device idle for `idle_ns`. `size` is that of the
#: copy which they waited for, or 0.
DRAINS = Aggregate("drains", ("mark", "name", "site", "scope", "size"))


def _samples(activity: Activity, counter: Counter) -> Integers:
    number = activity.run_index.number_of(counter.value)
    return activity.by_track(activity.of_kind(Kind.SAMPLE) & (activity.name == number))


def throttling(activity: Activity) -> Pattern:
    gpus = activity.run_index.gpu_of_track
    if Counter.THROTTLED.value not in activity.run_index.names:
        return Pattern({}, {})
    rows, clocks = _samples(activity, Counter.THROTTLED), _samples(activity, Counter.SM_CLOCK)
    moments, clocks = activity.spans(rows, gpus)[0], clocks[activity.owned[clocks]]
    held = (activity.bytes[rows[:-1]] > 0) & (np.diff(activity.track[rows]) == 0)
    spans = intervals.union(np.stack([moments[:-1][held], moments[1:][held]]))
    partials = SM_CLOCKS.of(
        slowed=intervals.contains(spans, activity.spans(clocks, gpus)[0]) != ABSENT,
        count=0 * clocks + 1,
        total=activity.bytes[clocks],
        highest=activity.bytes[clocks],
    )
    return Pattern({Mark.THROTTLED: Marked(spans, gpus)}, partials)


def contention(activity: Activity, sharing: GpuSharing) -> Pattern:
    """Processes whose device is a CPU run side by side."""
    run_index, spans = activity.run_index, sharing.contended
    spans = spans[:, ~run_index.gpu_is_cpu[activity.lanes(spans[0])]]
    return Pattern({Mark.CONTENDED: Marked(spans, run_index.gpu_of_track)}, {})


def short_kernels(activity: Activity) -> Pattern:
    chosen = (activity.kind[activity.work] == Kind.KERNEL) & (activity.launch != ABSENT)
    chosen = np.flatnonzero(chosen & ~activity.is_nccl & ~runs_inside_launch(activity))
    chosen = chosen[np.argsort(activity.launched[chosen], kind="stable")]
    kernels, calls = activity.work[chosen], activity.spans(activity.launch[chosen])
    gaps = np.append(calls[0, 1:], intervals.FAR_NS)[: len(chosen)] - calls[1]
    # Inside a framework's operator, the time between launches is the operator's.
    operators = activity.spans(np.flatnonzero(activity.named(Does.OPERATOR, Kind.RANGE)))
    is_bare = intervals.contains(intervals.union(operators), calls[0]) == ABSENT
    calls[1] += gaps * ((gaps > 0) & (gaps < BETWEEN_LAUNCHES_NS) & is_bare)
    costs, runs = calls[1] - calls[0], activity.end[kernels] - activity.start[kernels]
    short = runs < costs
    spans = intervals.union(calls[:, short], activity.delays(chosen[short]))
    short &= activity.owned[kernels]
    partials = SHORT_KERNELS.of(
        name=activity.name[kernels[short]],
        count=np.ones(short.sum(), np.int64),
        run_ns=runs[short],
        launch_ns=costs[short],
    )
    return Pattern({Mark.LAUNCH_BOUND: Marked(spans, activity.run_index.tracks)}, partials)


def idleness(segmenter: Segmenter) -> Pattern:
    idle = _gaps(segmenter)
    long = idle.spans[:, idle.spans[1] - idle.spans[0] >= LONG_GAP_NS]
    drains = _drains(segmenter, idle)
    times = {Mark.DEVICE_IDLE: idle, Mark.LONG_GAP: idle._replace(spans=long)}
    return drains._replace(times=times | drains.times)


def _gaps(segmenter: Segmenter) -> Marked:
    """When none of a process's devices has work, from its first kernel until their last work."""
    activity, run_index, survey = segmenter.activity, segmenter.activity.run_index, segmenter.survey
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
    firsts = np.searchsorted(busy[0], np.arange(run_index.gpus + 1) * run_index.span_ns)
    member, rows = expanded(firsts[sources], firsts[sources + 1] - 1)
    busy = intervals.union(busy, activity.laid_out(lanes[member], activity.times(busy[:, rows])))
    started_ns = np.full(run_index.gpus + len(sets), run_index.span_ns)
    np.minimum.at(started_ns, lane_of_process[processes], survey.first_kernel_ns[processes])
    gaps = np.stack([busy[1, :-1], busy[0, 1:]])
    first, last = activity.lanes(gaps)
    inside = (first == last) & (activity.times(gaps[0]) > started_ns[first])
    return Marked(gaps[:, inside], lane_of_process[run_index.process_of_track])


def _drains(segmenter: Segmenter, idle: Marked) -> Pattern:
    activity, run_index, waits = segmenter.activity, segmenter.activity.run_index, segmenter.drains
    times = np.stack([waits["end_ns"], reach_ns(waits).clip(max=run_index.run_ns)])
    after, rows = intervals.flattened(activity.laid_out(waits["track"], times))
    marks = np.where(
        waits["drain"] == Drain.HIDDEN, int(Mark.AFTER_HIDDEN_SYNC), int(Mark.AFTER_SYNC)
    )
    marked = {
        mark: Marked(after[:, marks[rows] == mark], run_index.tracks)
        for mark in (Mark.AFTER_HIDDEN_SYNC, Mark.AFTER_SYNC)
    }

    by_device = activity.laid_out(idle.lane_of_track[waits["track"][rows]], activity.times(after))
    idle_ns = sums(rows, len(waits), intervals.overlap_ns(by_device, idle.spans))
    waits = Frame(**waits.columns, mark=marks, idle_ns=idle_ns)
    waits = waits.compress(activity.within(waits["end_ns"]))
    calls = segmenter.at(activity.laid_out(waits["track"], waits["end_ns"] - 1))
    work = activity.last_ended(
        activity.work, run_index.tracks, waits["cause_track"], waits["end_ns"]
    )
    is_copy = (activity.kind[work] == Kind.COPY) & (work != ABSENT)
    drains = DRAINS.of(
        **waits.only("mark", "name", "idle_ns").columns,
        site=segmenter.sites(calls),
        scope=segmenter.scopes(calls),
        size=rounded(activity.bytes[work].clip(min=0) * is_copy),
        count=np.ones(len(waits), np.int64),
        blocked_ns=waits["end_ns"] - waits["start_ns"],
    )
    return Pattern(marked, drains)
