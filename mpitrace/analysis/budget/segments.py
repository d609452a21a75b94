"""Cuts tracks' time into segments, in each of which a track does one thing."""

from functools import cached_property

import numpy as np

from mpitrace.analysis.budget.categories import Category, event_categories, unexplained
from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.labels import LAUNCH, OVERDUE, label_numbers
from mpitrace.analysis.slices.survey import Survey
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import group_ids
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers
from mpitrace.model.kinds import is_activity
from mpitrace.model.layout import ABSENT, Kind, OffCpu, Wait

#: A set of time, laid out by track, and a value for each of its members.
Layer = tuple[Integers, Integers]


def spans_of(segments: Frame) -> Integers:
    return np.stack([segments["start"], segments["end"]])


def lengths_of(segments: Frame) -> Integers:
    return segments["end"] - segments["start"]


def overlaid(segments: Frame, layer: Layer, shifts: Integers | int = 0) -> tuple[Frame, Integers]:
    """The segments cut at the layer's edges, and the layer's value in each; -1 outside it.

    `shifts` move each segment to its place in a layer that is laid out by some other lane.
    """
    spans, values = layer
    if not spans.size:
        return segments, np.full(len(segments), ABSENT)
    rows, members, pieces = intervals.cut(spans_of(segments) + shifts, spans)
    if len(rows) > len(segments):
        others = {it: segments[it].take(rows) for it in segments.columns.keys() - {"start", "end"}}
        pieces -= shifts if isinstance(shifts, int) else shifts.take(rows)
        segments = Frame(start=pieces[0], end=pieces[1], **others)
    return segments, np.append(values, ABSENT).take(members)


def as_layer(spans: Integers) -> Layer:
    return spans, np.zeros(spans.shape[1], np.int64)


class Segmenter:
    """For one slice. A segment has a `start` and an `end`, laid out by `track`; the `row` of the
    innermost event and its `label`; a `category`; and the `sample` and `function` of host code."""

    def __init__(self, activity: Activity, waits: Frame, survey: Survey) -> None:
        self.activity, self.survey = activity, survey
        #: Some of these ended before the slice.
        self.drains = waits.compress(waits["drain"] != 0)
        self.waits = waits.compress(
            (waits["end_ns"] > activity.start_ns) & (waits["start_ns"] < activity.stop_ns)
        )

    @cached_property
    def waiting(self) -> Integers:
        """By row of `waits`: its time in this slice, laid out by its track. This is a set."""
        times = np.stack([self.waits["start_ns"], self.waits["end_ns"]])
        times = times.clip(self.activity.start_ns, self.activity.stop_ns)
        return self.activity.laid_out(self.waits["track"], times)

    @cached_property
    def for_ranks(self) -> Integers:
        """The rows of `waits` in which one rank waits for another."""
        waits, ranks = self.waits, self.activity.run_index.rank_of_track
        is_other = ranks.take(waits["track"]) != ranks.take(waits["cause_track"])
        return np.flatnonzero(is_other & (waits["kind"] <= int(Wait.COLLECTIVE)))

    @cached_property
    def work(self) -> Frame:
        """All time in which a stream, or a thread with calls or ranges, was not waiting."""
        activity, ends = self.activity, self.survey.track_ends_ns
        tracks = np.flatnonzero(ends > activity.start_ns)
        alive = np.stack([0 * tracks + activity.start_ns, ends[tracks].clip(max=activity.stop_ns)])
        return self.of(intervals.without(activity.laid_out(tracks, alive), self.waiting))

    def of(self, spans: Integers) -> Frame:
        """The segments of a set of time, laid out by track."""
        activity, run_index = self.activity, self.activity.run_index
        segments, rows = overlaid(Frame(start=spans[0], end=spans[1]), self.events)
        segments["row"] = rows
        segments, lacking = overlaid(segments, self._unexplained)
        rows, segments["track"] = segments["row"], activity.lanes(segments["start"])
        categories = self._categories.take(rows)
        if run_index.gpus:
            on_stream = run_index.gpu_of_track.take(segments["track"]) != ABSENT
            categories[on_stream & (rows == ABSENT)] = Category.LAUNCHING
            ended = (
                activity.times(segments["start"]) >= self.survey.track_ends_ns[segments["track"]]
            )
            lacking[on_stream & ended] = 0
        categories[lacking != ABSENT] = Category.UNRECORDED
        segments["category"] = categories

        segments, reasons = overlaid(segments, self._off_cpu)
        categories = segments["category"]
        is_own = categories == int(Category.HOST)
        categories[is_own & (reasons == int(OffCpu.BLOCKED))] = Category.BLOCKED
        starved = (reasons == int(OffCpu.DESCHEDULED)) & (categories != int(Category.STARTUP))
        categories[starved] = Category.DESCHEDULED

        segments = self._with_samples(segments)
        samples = segments["sample"]
        segments["function"] = np.append(activity.name, ABSENT).take(samples)
        labels = segments["label"] = label_numbers(activity, segments["row"], segments["start"])
        labels[(segments["category"] == int(Category.UNRECORDED)) & (labels == LAUNCH)] = OVERDUE
        return segments

    def at(self, moments: Integers) -> Frame:
        """One segment for each moment, laid out by track."""
        return self.of(np.stack([moments, moments + 1]))

    def sites(self, segments: Frame) -> Integers:
        """The line of a call, a launch or a sample; for unsampled host code, the next call's."""
        activity, code = self.activity, self.activity.run_index.code
        if not code.sites:
            return np.full(len(segments), ABSENT)
        rows = np.where(segments["sample"] == ABSENT, segments["row"], segments["sample"])
        paths = np.append(activity.path, ABSENT)
        unknown = np.flatnonzero(paths[rows] == ABSENT)
        rows[unknown] = self._next_calls(segments["start"][unknown])
        return code.sites_of(paths[rows])

    def scopes(self, segments: Frame) -> Integers:
        """The name of the innermost range, operators aside, around each or around its launch."""
        activity = self.activity
        chosen = activity.of_kind(Kind.RANGE) & ~activity.named(Does.OPERATOR, Kind.RANGE)
        if not len(ranges := activity.by_track(chosen)):
            return np.full(len(segments), ABSENT)
        launched = np.full(len(activity.row) + 1, ABSENT)
        launched[activity.work] = activity.launched
        moments = launched[segments["row"]]
        moments = np.where(moments == ABSENT, segments["start"], moments)
        around = intervals.innermost(activity.spans(ranges), moments)
        return np.append(activity.name[ranges], ABSENT)[around]

    @cached_property
    def events(self) -> Layer:
        """The row of the innermost event."""
        rows = self.activity.by_track(is_activity.among(self.activity.kind))
        pieces, innermost = intervals.flattened(self.activity.spans(rows))
        return pieces, rows.take(innermost)

    @cached_property
    def _categories(self) -> Integers:
        return np.append(event_categories(self.activity, self.survey), np.uint8(Category.HOST))

    @cached_property
    def _unexplained(self) -> Layer:
        return as_layer(unexplained(self.activity))

    @cached_property
    def _is_call(self) -> Integers:
        """By row, and then for no row: whether it is something else than the program's own code."""
        activity = self.activity
        return np.append(is_activity.among(activity.kind) & ~activity.of_kind(Kind.RANGE), False)

    @cached_property
    def _off_cpu(self) -> Layer:
        rows = self.activity.by_track(self.activity.of_kind(Kind.OFF_CPU))
        pieces, innermost = intervals.flattened(self.activity.spans(rows))
        return pieces, self.activity.variant[rows[innermost]].astype(np.int64)

    @cached_property
    def _calls_with_paths(self) -> Layer:
        """Their starts, and their rows followed by -1."""
        calls = self.activity.by_track(self._is_call[:-1] & (self.activity.path != ABSENT))
        return self.activity.spans(calls)[0], np.append(calls, ABSENT)

    def _next_calls(self, moments: Integers) -> Integers:
        starts, calls = self._calls_with_paths
        following = calls[intervals.passed(starts, moments)]
        return np.where(
            self.activity.track[following] == self.activity.lanes(moments), following, ABSENT
        )

    @cached_property
    def _samples(self) -> Layer:
        rows = self.activity.by_track(self.activity.of_kind(Kind.CODE))
        spans, innermost = intervals.flattened(self.activity.spans(rows))
        return spans, rows[innermost]

    def _with_samples(self, segments: Frame) -> Frame:
        """Adds the `sample` of each segment of the program's own code.

        A sample is taken at the end of the time that it stands for, which may reach back over
        calls into quite other code. So a segment gets the first sample from its end on that was
        taken on the way to the same call as it; at a slice's end, the last before.
        """
        activity, (spans, samples) = self.activity, self._samples
        segments, covering = overlaid(segments, self._samples)
        segments["sample"] = np.full(len(segments), ABSENT)
        if not len(samples):
            return segments
        # A sleeping thread of native code gives no samples, and another's would be wrong for it.
        asleep = (covering == ABSENT) & (segments["category"] == int(Category.BLOCKED))
        own = np.flatnonzero(~self._is_call.take(segments["row"]) & ~asleep)

        (pieces, events), taken = self.events, spans[1] - 1
        outside_calls = ~self._is_call[np.append(events, ABSENT)[intervals.contains(pieces, taken)]]
        samples, moments = (
            samples[outside_calls],
            np.append(taken[outside_calls], segments["end"][own] - 1),
        )
        targets = np.append(activity.path, ABSENT)[self._next_calls(moments)]
        ways, _ = group_ids(activity.lanes(moments), targets)
        moments = activity.laid_out(ways, activity.times(moments))
        order = np.argsort(moments[: len(samples)], kind="stable")
        at = intervals.passed(moments[order], moments[len(samples) :] - 1)
        way_of, wanted = np.append(ways[order], ABSENT), ways[len(samples) :]
        at = np.where(way_of[at] == wanted, at, at - 1)
        found = np.append(samples[order], ABSENT)[at]
        segments["sample"][own] = np.where(way_of[at] == wanted, found, ABSENT)
        return segments
