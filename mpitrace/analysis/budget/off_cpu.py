"""When each thread was blocked or descheduled."""

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.columns import intervals
from mpitrace.columns.grouping import sums
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers
from mpitrace.model.layout import Kind, OffCpu

#: The longest time between two readings of a thread that sometimes sleeps; see launch/sampler.
READINGS_APART_NS = 40_000_000


def off_cpu_rows(activity: Activity, reason: OffCpu) -> Integers:
    return np.flatnonzero(activity.of_kind(Kind.OFF_CPU) & (activity.variant == int(reason)))


def off_cpu_times(activity: Activity) -> dict[OffCpu, Integers]:
    """The intervals of each reason, laid out by track.

    The sampler measures both totals, but guesses their order between two of its readings. An MPI
    that spins never blocks, so blocked time inside its calls is a wrong guess: as much of the
    descheduled time just outside those calls was really blocked.
    """
    blocked, descheduled = (
        intervals.union(activity.spans(off_cpu_rows(activity, it)))
        for it in (OffCpu.BLOCKED, OffCpu.DESCHEDULED)
    )
    if blocked.size and descheduled.size:
        moved = _really_blocked(activity, blocked, descheduled)
        blocked, descheduled = (
            intervals.union(blocked, moved),
            intervals.without(descheduled, moved),
        )
    return {OffCpu.BLOCKED: blocked, OffCpu.DESCHEDULED: descheduled}


def _really_blocked(activity: Activity, blocked: Integers, descheduled: Integers) -> Integers:
    """The part of `descheduled` that blocked time in nearby, spinning calls accounts for."""

    def by_track(spans: Integers) -> Integers:
        return sums(activity.lanes(spans[0]), len(activity.run_index.tracks), spans[1] - spans[0])

    is_mpi = activity.of_kind(Kind.MPI)
    may_block = activity.named(Does.START_MPI | Does.END_MPI | Does.FILE_IO, Kind.MPI)
    calls = intervals.union(activity.spans(activity.by_track(is_mpi & ~may_block)))
    misplaced, outside = (
        intervals.intersection(blocked, calls),
        intervals.without(descheduled, calls),
    )
    tracks, spins = activity.lanes(outside[0]), 2 * by_track(misplaced) < by_track(calls)
    near = activity.times(outside) + np.array([[-READINGS_APART_NS], [READINGS_APART_NS]])
    near = activity.laid_out(tracks, near.clip(0, activity.run_index.run_ns))
    shares = intervals.overlap_ns(near, misplaced) / intervals.overlap_ns(near, outside).clip(min=1)
    lengths = (outside[1] - outside[0]) * shares.clip(max=1) * spins[tracks]
    return intervals.union(np.stack([outside[0], outside[0] + lengths.astype(np.int64)]))
