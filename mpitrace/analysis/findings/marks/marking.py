"""Puts a slice's marks on segments."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mpitrace.analysis.budget.segments import Segmenter, as_layer, overlaid, spans_of
from mpitrace.analysis.findings.marks import copies, devices, lateness
from mpitrace.analysis.findings.marks.mark import Mark, Marked, Pattern
from mpitrace.analysis.slices.aggregates import Partials
from mpitrace.analysis.tables.sharing import GpuSharing
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.model.events import Floats, Integers
from mpitrace.model.layout import ABSENT

ALL_MARKS = ~Mark(0)


class Marking:
    """Looks for each pattern only when its marks are asked for."""

    def __init__(self, segmenter: Segmenter, selected_times: Integers) -> None:
        self.segmenter, self.activity = segmenter, segmenter.activity
        self.selected_times, self._survey = selected_times, segmenter.survey
        #: The time that findings are about.
        self.window = intervals.intersection(
            selected_times, intervals.between(*self._survey.working_ns)
        )
        self._found: dict[Mark, Pattern] = {}

    @cached_property
    def sharing(self) -> GpuSharing:
        """Of all ranks, since work queues behind that of ranks which are not selected too."""
        everything = np.ones(len(self.activity.row), np.bool_)
        return GpuSharing(self.activity, everything, self.activity.bounds)

    def marked(self, segments: Frame, wanted: Mark = ALL_MARKS) -> Frame:
        """The selected parts of any stretches or segments, cut wherever their `marks` change."""
        segments = Frame(**segments.columns, marks=np.zeros(len(segments), np.int32))
        segments, inside = self._overlaid(segments, Marked(self.selected_times, self._one_lane))
        segments = segments.compress(inside != ABSENT)
        for pattern in self._patterns(wanted):
            for mark, times in pattern.times.items():
                if mark & wanted and times.spans.size:
                    segments, inside = self._overlaid(segments, times)
                    segments["marks"] |= np.int32(mark) * (inside != ABSENT)
        return segments

    def having(self, segments: Frame, marks: Mark) -> Frame:
        """The parts of the segments that have all of these marks."""
        segments = self.marked(segments, marks)
        return segments.compress(segments["marks"] == int(marks))

    def partials(self) -> Partials:
        """What the patterns consist of, for the findings' sentences."""
        found = (it.partials.items() for it in self._patterns(ALL_MARKS))
        return {aggregate: rows for items in found for aggregate, rows in items}

    def turns_ns(self, segments: Frame) -> Floats:
        """For each, what a kernel lost of it to others: (n - 1)/n while n are time-sliced."""
        activity, lost = self.activity, np.zeros(len(segments))
        if len(at := np.flatnonzero(segments["marks"] & int(Mark.CONTENDED))):
            gpus = activity.run_index.gpu_of_track[segments["track"][at]]
            spans = activity.laid_out(gpus, activity.times(spans_of(segments)[:, at]))
            sliced_ns = intervals.overlap_ns(spans, self.sharing.sliced)
            lost[at] = sliced_ns - self.sharing.own_share_ns(spans)
        return lost

    def _patterns(self, wanted: Mark) -> list[Pattern]:
        # Kept in `self`, these would form a cycle, and the slice's memory would outlive its task.
        finders: dict[Mark, Callable[[], Pattern]] = {
            Mark.IN_WINDOW | Mark.SETTLED: self._phases,
            lateness.MARKS: lambda: lateness.lateness(self.segmenter),
        }
        if len(self.activity.work):
            finders |= {
                copies.MARKS: lambda: copies.wasteful_copies(self.activity, self._survey),
                Mark.THROTTLED: lambda: devices.throttling(self.activity),
                Mark.CONTENDED: lambda: devices.contention(self.activity, self.sharing),
                Mark.LAUNCH_BOUND: lambda: devices.short_kernels(self.activity),
                devices.IDLE_MARKS: lambda: devices.idleness(self.segmenter),
            }
        for marks, find in finders.items():
            if marks & wanted and marks not in self._found:
                self._found[marks] = find()
        return [pattern for marks, pattern in self._found.items() if marks & wanted]

    def _overlaid(self, segments: Frame, times: Marked) -> tuple[Frame, Integers]:
        run_index = self.activity.run_index
        if times.lane_of_track is self._one_lane and np.array_equal(
            times.spans, self.activity.bounds
        ):
            return segments, np.zeros(len(segments), np.int8)
        shifts = (times.lane_of_track - run_index.tracks) * run_index.span_ns
        return overlaid(segments, as_layer(times.spans), shifts.take(segments["track"]))

    @cached_property
    def _one_lane(self) -> Integers:
        return np.zeros(len(self.activity.run_index.tracks), np.int64)

    def _phases(self) -> Pattern:
        settled = intervals.without(self.window, intervals.between(0, self._survey.settled_ns))
        times = {Mark.IN_WINDOW: self.window, Mark.SETTLED: settled}
        return Pattern({mark: Marked(it, self._one_lane) for mark, it in times.items()}, {})
