"""When each thread was blocked or descheduled."""

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.columns import intervals
from mpitrace.columns.grouping import sums
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers
from mpitrace.model.layout import Kind, OffCpu

#: At most, for a thread that sleeps at times; see launch/sampler.
READINGS_APART_NS = 40_000_000


def off_cpu_times(activity: Activity) -> dict[OffCpu, Integers]:
    """Sets, laid out by track.

    The sampler measures both totals, but guesses their order between two of its readings. Where
    MPI spins, time that it has put down as blocked inside MPI has changed places with time that it
    has put down as descheduled just outside, and is changed back.
    """
    is_off_cpu = activity.of_kind(Kind.OFF_CPU)
    blocked, descheduled = (
        intervals.union(activity.spans(np.flatnonzero(is_off_cpu & (activity.variant == int(it)))))
        for it in (OffCpu.BLOCKED, OffCpu.DESCHEDULED)
    )
    if blocked.size and descheduled.size:
        moved = _changed_places(activity, blocked, descheduled)
        blocked, descheduled = (
            intervals.union(blocked, moved),
            intervals.without(descheduled, moved),
        )
    return {OffCpu.BLOCKED: blocked, OffCpu.DESCHEDULED: descheduled}


def _changed_places(activity: Activity, blocked: Integers, descheduled: Integers) -> Integers:
    def by_track(spans: Integers) -> Integers:
        return sums(activity.lanes(spans[0]), len(activity.run_index.tracks), spans[1] - spans[0])

    is_mpi = activity.of_kind(Kind.MPI)
    may_block = activity.named(Does.START_MPI | Does.END_MPI | Does.FILE_IO, Kind.MPI)
    calls = intervals.union(activity.spans(activity.by_track(is_mpi & ~may_block)))
    strayed, outside = intervals.intersection(blocked, calls), intervals.without(descheduled, calls)
    tracks, spins = activity.lanes(outside[0]), 2 * by_track(strayed) < by_track(calls)
    near = activity.times(outside) + np.array([[-READINGS_APART_NS], [READINGS_APART_NS]])
    near = activity.laid_out(tracks, near.clip(0, activity.run_index.run_ns))
    shares = intervals.overlap_ns(near, strayed) / intervals.overlap_ns(near, outside).clip(min=1)
    lengths = (outside[1] - outside[0]) * shares.clip(max=1) * spins[tracks]
    return intervals.union(np.stack([outside[0], outside[0] + lengths.astype(np.int64)]))
