"""The events of one slice of time, as columns: by process, and within a process in start order.

To treat all tracks in one array operation, each gets its own stretch of one long axis: `laid_out`
moves a time to its lane's stretch, and `times` moves it back. Ranks and GPUs can be lanes too.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpitrace.analysis.slices.boundaries import Slice
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.columns import intervals
from mpitrace.columns.grouping import group_order
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers, Mask
from mpitrace.model.kinds import KIND_SLOTS, is_activity, is_gpu_work
from mpitrace.model.layout import ABSENT, Flag, Kind


class Activity:
    """A row is a position in these columns. `row` has the event's row in the whole table."""

    def __init__(self, run_index: RunIndex, time_slice: Slice) -> None:
        self.run_index, self.start_ns, self.stop_ns = (
            run_index,
            time_slice.start_ns,
            time_slice.stop_ns,
        )
        self.bounds = intervals.between(
            time_slice.start_ns, min(time_slice.stop_ns, run_index.run_ns)
        )
        events = time_slice.events.read()
        if (events["row"][1:] <= events["row"][:-1]).any():  # Context came from several batches.
            order = np.argsort(events["row"], kind="stable")
            events = events.take(order[np.diff(events["row"][order], prepend=-1) > 0])
        self.row, self.start, self.end = events["row"], events["start_ns"], events["end_ns"]
        self.bytes, self.extra, self.flags = events["bytes"], events["extra"], events["flags"]
        self.peer = events["peer"]
        # numpy would widen narrower indices at each use.
        self.track, self.name = events["track"].astype(np.intp), events["name"].astype(np.intp)
        self.kind, self.variant, self.path = events["kind"], events["variant"], events["path"]

        #: Rows of the kernels, copies and memsets, track by track; and of their launch calls.
        self.work = self.by_track(is_gpu_work.among(self.kind))
        links = events["link"][self.work]
        self.launch = self.rows_of(links)
        #: The moment by which an event belongs to a slice or a stage: for GPU work, its launch.
        self.anchor = self.start.copy()
        launched = np.where(self.launch == ABSENT, ABSENT, self.start[self.launch])
        self.anchor[self.work[links != ABSENT]] = launched[links != ABSENT]
        #: Each event is owned by exactly one slice, which counts it.
        self.owned = self.within(self.anchor)
        #: Rows of awaited streams over those of their calls.
        awaits = np.flatnonzero(self.of_kind(Kind.AWAIT))
        calls = self.rows_of(events["link"][awaits])
        self.awaits = np.stack([awaits, calls])[:, calls != ABSENT]

    def rows_of(self, rows_in_table: Integers) -> Integers:
        """-1 for an event that is not in this slice."""
        return intervals.find(self.row, rows_in_table)

    def within(self, times: Integers) -> Mask:
        return (times >= self.start_ns) & (times < self.stop_ns)

    def laid_out(self, lanes: NDArray[Any], times: Integers) -> Integers:
        return np.multiply(lanes, self.run_index.span_ns, dtype=np.int64) + times

    def times(self, laid_out: Integers) -> Integers:
        return laid_out - self.lanes(laid_out) * self.run_index.span_ns  # Quicker than numpy's %.

    def lanes(self, laid_out: Integers) -> Integers:
        return laid_out // self.run_index.span_ns

    def spans(self, rows: Integers, lane_of_track: Integers | None = None) -> Integers:
        """These events' intervals, laid out by track or by another lane."""
        lanes = self.run_index.tracks if lane_of_track is None else lane_of_track
        offsets = (lanes * self.run_index.span_ns).take(self.track.take(rows))
        spans = np.empty((2, len(rows)), np.int64)
        for times, row in zip((self.start, self.end), spans, strict=True):
            np.add(times.take(rows), offsets, out=row)
        return spans

    def by_rank(self, by_track: Integers) -> Integers:
        """Intervals that are laid out by track, laid out by rank."""
        tracks = self.lanes(by_track[0])
        return (
            by_track + (self.run_index.rank_of_track.take(tracks) - tracks) * self.run_index.span_ns
        )

    def by_track(self, chosen: Mask) -> Integers:
        """The chosen rows, track by track and in start order."""
        rows = np.flatnonzero(chosen)
        tracks = self.track.take(rows)
        if (tracks[1:] < tracks[:-1]).any():
            return rows[group_order(tracks, len(self.run_index.tracks))]
        return rows

    def ranks_of(self, rows: Integers) -> Integers:
        return self.run_index.rank_of_track.take(self.track.take(rows))

    def of_kind(self, *kinds: Kind) -> Mask:
        found = self.kind == int(kinds[0])
        for kind in kinds[1:]:
            found |= self.kind == int(kind)
        return found

    def named(self, roles: Does, kind: Kind) -> Mask:
        matches = self.run_index.named(roles)
        if not matches.any():
            return np.zeros(len(self.kind), np.bool_)
        return matches.take(self.name) & self.of_kind(kind)

    @cached_property
    def labels(self) -> Integers:
        """By row, a number for its kind and its name or direction."""
        keys = np.where(self.of_kind(Kind.COPY), self.variant, self.name)
        return keys * KIND_SLOTS + self.kind

    @cached_property
    def is_nccl(self) -> Mask:
        """Which of `work` are communication kernels, of NCCL or another library."""
        return self.communicates[self.work]

    @cached_property
    def communicates(self) -> Mask:
        """Which events are communication kernels, by their name or by the collective they state."""
        is_stated = (self.flags & int(Flag.NCCL) != 0) & self.of_kind(Kind.KERNEL)
        return is_stated | self.named(Does.COMMUNICATE, Kind.KERNEL)

    @cached_property
    def launched(self) -> Integers:
        """When each of `work` was launched, laid out by its call's track; -1 if not recorded."""
        return np.where(self.launch == ABSENT, ABSENT, self.spans(self.launch)[0])

    @cached_property
    def launching_mpi_call(self) -> Integers:
        """For each of `work`, the row of the MPI call from inside which it was launched, or -1."""
        found, launched = np.full(len(self.work), ABSENT), np.flatnonzero(self.launch != ABSENT)
        found[launched] = self.doing(self.launched[launched], Kind.MPI)
        return found

    @cached_property
    def stream_free_ns(self) -> Integers:
        """For each of `work`, when all earlier work on its stream had ended; 0 for the first."""
        starts, ends = self.spans(self.work)
        # The first work of a stream follows that of the previous stream, long "before" time 0.
        free = np.append(0, np.maximum.accumulate(ends))[:-1] - starts + self.start[self.work]
        return free.clip(min=0)

    @cached_property
    def enqueued_ns(self) -> Integers:
        """For each of `work`, when it was launched; without its call, the latest possible."""
        starts = self.spans(self.work)[0]
        lead_ns = (self.start[self.work] - self.start[self.launch]).clip(min=0)
        latest = starts - lead_ns * (self.launch != ABSENT)
        # A stream runs its work in the order of the launches.
        return self.times(np.minimum.accumulate(latest[::-1])[::-1])

    def delays(self, positions: Integers) -> Integers:
        """For these in `work`, the time on their stream from when they could have started."""
        spans, work = self.spans(self.work[positions]), self.work[positions]
        due_ns = np.maximum(self.stream_free_ns, self.enqueued_ns)[positions]
        return np.stack([spans[0] - (self.start[work] - due_ns).clip(min=0), spans[0]])

    def last_ended(
        self, rows: Integers, lane_of_track: Integers, lanes: Integers, by_ns: Integers
    ) -> Integers:
        """Which of `rows` was the last in each lane to end by each time; -1 for none."""
        if not len(rows) or not len(lanes):
            return np.full(len(lanes), ABSENT)
        ends = self.spans(rows, lane_of_track)[1]
        order = np.argsort(ends, kind="stable")
        passed = intervals.passed(ends[order], self.laid_out(lanes, by_ns))
        found = order[passed - 1]
        return np.where((passed > 0) & (self.lanes(ends[found]) == lanes), rows[found], ABSENT)

    def drawn_on(self, tracks: Integers, only: Kind | None = None) -> Integers:
        """The rows, track by track, of what these tracks did."""
        asked = np.zeros(len(self.run_index.tracks), np.bool_)
        asked[tracks] = True
        drawn = is_activity.among(self.kind)
        return self.by_track(
            (drawn if only is None else self.of_kind(only)) & asked.take(self.track)
        )

    def doing(self, moments: Integers, only: Kind | None = None) -> Integers:
        """The innermost event at each of these moments, laid out by track; -1 for none."""
        if not len(moments):
            return moments
        rows = self.drawn_on(self.lanes(moments), only)
        return np.append(rows, ABSENT)[intervals.innermost(self.spans(rows), moments)]
