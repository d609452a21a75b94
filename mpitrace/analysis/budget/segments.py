"""Cuts tracks' time into segments, in each of which a track does one thing."""

from enum import IntFlag, auto
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mpitrace.analysis.budget.categories import Category, event_categories, unexplained
from mpitrace.analysis.budget.off_cpu import off_cpu_times
from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.labels import HOST_WORK, LAUNCH, NOT_BEGUN, OVERDUE
from mpitrace.analysis.slices.survey import Survey
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import group_ids
from mpitrace.columns.loops import integers, run
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers
from mpitrace.model.kinds import is_activity
from mpitrace.model.layout import ABSENT, Kind, Wait

#: A set of time, laid out by track, and a value for each of its members.
Layer = tuple[Integers, Integers]


def spans_of(segments: Frame) -> Integers:
    return np.stack([segments["start"], segments["end"]])


def lengths_of(segments: Frame) -> Integers:
    return segments["end"] - segments["start"]


def overlaid(
    segments: Frame, layer: Layer, shifts: Integers | None = None
) -> tuple[Frame, Integers]:
    """The segments cut at the layer's edges, and the layer's value in each; -1 outside it.

    `shifts` move each segment to its place in a layer that is laid out by some other lane.
    """
    spans, values = layer
    if not spans.size:
        return segments, np.full(len(segments), ABSENT)
    starts, ends = segments["start"], segments["end"]
    if shifts is not None:
        starts, ends = starts + shifts, ends + shifts
    rows, members, pieces = intervals.cut((starts, ends), spans)
    if len(rows) > len(segments):
        others = {it: segments[it].take(rows) for it in segments.columns.keys() - {"start", "end"}}
        if shifts is not None:
            pieces -= shifts.take(rows)
        segments = Frame(start=pieces[0], end=pieces[1], **others)
    return segments, np.append(values, ABSENT).take(members)


def as_layer(spans: Integers) -> Layer:
    return spans, np.zeros(spans.shape[1], np.int64)


class _Condition(IntFlag):
    """What is known of some time, whichever event is in it."""

    ON_STREAM = auto()
    NOT_BEGUN = auto()
    UNEXPLAINED = auto()
    BLOCKED = auto()
    DESCHEDULED = auto()
    #: This only cuts segments at the samples' ends.
    SAMPLED = auto()


def _category_under(category: Category | None, conditions: _Condition) -> Category:
    """Given that of the event, if there is one."""
    if category is None:
        category = Category.LAUNCHING if _Condition.ON_STREAM in conditions else Category.HOST
    if _Condition.UNEXPLAINED in conditions:
        category = Category.UNRECORDED
    if _Condition.DESCHEDULED in conditions and category != Category.STARTUP:
        return Category.DESCHEDULED
    if _Condition.BLOCKED in conditions and category == Category.HOST:
        return Category.BLOCKED
    return category


def _label_without_event(conditions: _Condition) -> int:
    if _Condition.NOT_BEGUN in conditions:
        return NOT_BEGUN
    if _Condition.ON_STREAM in conditions:
        return OVERDUE if _Condition.UNEXPLAINED in conditions else LAUNCH
    return HOST_WORK


#: As segments.c gives them.
_CUT_FIELDS = "start", "end", "row", "label", "category"
_ALL_CONDITIONS = [_Condition(bits) for bits in range(2 * max(_Condition))]
_BARE_LABELS = np.array([_label_without_event(it) for it in _ALL_CONDITIONS])
_CATEGORIES = np.array(
    [[_category_under(own, it) for own in (*Category, None)] for it in _ALL_CONDITIONS], np.uint8
)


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
    def working(self) -> Frame:
        """All time in which a stream, or a thread with calls or ranges, was not waiting."""
        activity, ends = self.activity, self.survey.track_ends_ns
        tracks = np.flatnonzero(ends > activity.start_ns)
        alive = np.stack([0 * tracks + activity.start_ns, ends[tracks].clip(max=activity.stop_ns)])
        return self.stretches(intervals.without(activity.laid_out(tracks, alive), self.waiting))

    def stretches(self, spans: Integers) -> Frame:
        """Times laid out by track, with only their `start`, `end` and `track`."""
        return Frame(start=spans[0], end=spans[1], track=self.activity.lanes(spans[0]))

    def of(self, stretches: Frame, with_samples: bool = True) -> Frame:
        """Their segments, which keep any other columns."""
        activity, run_index = self.activity, self.activity.run_index
        segments = self._cut(stretches)
        rows = segments["row"]
        segments["sample"], segments["function"] = np.full((2, len(rows)), ABSENT)
        if with_samples and len(self._samples[1]):
            own = np.flatnonzero(~self._is_call.take(rows))
            samples = self._samples_at(segments["end"].take(own) - 1, rows.take(own))
            # Only Python is sampled by wall time. Native code gives no samples while it sleeps.
            asleep = np.flatnonzero(segments["category"].take(own) == int(Category.BLOCKED))
            samples[asleep[~run_index.code.in_python[activity.path[samples[asleep]]]]] = ABSENT
            segments["sample"][own] = samples
            lines = run_index.line_name_of_path.take(activity.path.take(samples))
            names = np.where(lines == ABSENT, activity.name.take(samples), lines)
            segments["function"][own] = np.where(samples == ABSENT, ABSENT, names)
        return segments

    def at(self, moments: Integers) -> Frame:
        """One segment for each moment, laid out by track."""
        return self.of(self.stretches(np.stack([moments, moments + 1])))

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

    def next_paths(self, segments: Frame) -> Integers:
        """The call path of the next call on each one's track."""
        return np.append(self.activity.path, ABSENT)[self._next_calls(segments["start"])]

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

    def _cut(self, stretches: Frame) -> Frame:
        (parts, conditions), (pieces, rows) = self._conditions, self.events
        arguments = (
            *(integers(stretches["start"]), integers(stretches["end"]), len(stretches)),
            *(parts[1], conditions, len(conditions), *pieces, rows, len(rows)),
            *(self.activity.labels, self._categories, _BARE_LABELS, _CATEGORIES, len(Category)),
        )
        room = len(stretches) + 2 * len(rows) + len(conditions)  # Enough, unless stretches overlap.
        while True:
            sources, *columns = *np.empty((5, room), np.int64), np.empty(room, np.uint8)
            if (count := run("segment", *arguments, room, sources, *columns)) <= room:
                break
            room = count
        found = Frame(**dict(zip(_CUT_FIELDS, columns, strict=True))).cut(0, count)
        for field in stretches.columns.keys() - _CUT_FIELDS:
            found[field] = stretches[field].take(sources[:count])
        return found

    @cached_property
    def events(self) -> Layer:
        """The row of the innermost event."""
        rows = self.activity.by_track(is_activity.among(self.activity.kind))
        pieces, innermost = intervals.flattened(self.activity.spans(rows))
        return pieces, rows.take(innermost)

    @cached_property
    def _categories(self) -> NDArray[np.uint8]:
        return event_categories(self.activity, self.survey)

    @cached_property
    def _conditions(self) -> Layer:
        """It covers all time. Each sample has a part of its own."""
        activity, run_index = self.activity, self.activity.run_index
        streams = np.flatnonzero(run_index.gpu_of_track != ABSENT)
        ends = self.survey.track_ends_ns[streams].clip(min=0)
        ended = activity.laid_out(streams, np.stack([ends, 0 * ends + run_index.run_ns + 1]))
        begins = run_index.start_of_process[run_index.process_of_track]
        early = activity.laid_out(run_index.tracks, np.stack([0 * begins, begins]))
        sets = {
            _Condition.ON_STREAM: activity.laid_out(streams, np.array([[0], [run_index.span_ns]])),
            _Condition.NOT_BEGUN: intervals.union(early),
            _Condition.UNEXPLAINED: intervals.union(unexplained(activity), early, ended),
        }
        sets |= {_Condition[reason.name]: it for reason, it in off_cpu_times(activity).items()}
        sets[_Condition.SAMPLED] = self._samples[0]
        parts = Frame(start=np.array([-1]), end=np.array([intervals.FAR_NS]), bits=np.array([0]))
        for condition, spans in sets.items():
            parts, inside = overlaid(parts, as_layer(spans))
            parts["bits"] = parts["bits"] | int(condition) * (inside != ABSENT)
        return spans_of(parts), parts["bits"]

    @cached_property
    def _is_call(self) -> Integers:
        """By row, and then for no row: whether it is something else than the program's own code."""
        activity = self.activity
        return np.append(is_activity.among(activity.kind) & ~activity.of_kind(Kind.RANGE), False)

    @cached_property
    def _calls_with_paths(self) -> Layer:
        """Their starts, and their rows followed by -1."""
        calls = self.activity.by_track(self._is_call[:-1] & (self.activity.path != ABSENT))
        return self.activity.spans(calls)[0], np.append(calls, ABSENT)

    def _next_calls(self, moments: Integers) -> Integers:
        starts, calls = self._calls_with_paths
        following = calls.take(intervals.passed(starts, moments))
        return np.where(
            self.activity.track[following] == self.activity.lanes(moments), following, ABSENT
        )

    @cached_property
    def _samples(self) -> Layer:
        """Each is stored as the period before it was taken; here it is centred on that moment."""
        rows = self.activity.by_track(self.activity.of_kind(Kind.CODE))
        spans, innermost = intervals.flattened(self.activity.spans(rows))
        lengths, gaps = spans[1] - spans[0], spans[0, 1:] - spans[1, :-1]
        periods = np.minimum(lengths[:-1], lengths[1:])
        # Two neighbours share a short sleep between them, since where that lies is a guess.
        meet = (gaps < periods) & (np.diff(self.activity.lanes(spans[0])) == 0)
        middles = spans[1, :-1] + (gaps + periods) // 2
        spans[1, :-1][meet] = spans[0, 1:][meet] = middles[meet]
        return spans, rows[innermost]

    def _samples_at(self, moments: Integers, ranges: Integers) -> Integers:
        """The row of the sample that stands for each moment of the program's own code, or -1.

        A sample's time may reach over calls into quite other code. So a moment gets the first
        sample that reaches to it or beyond, of those taken on the way to the same call and in a
        range of the same name; at a slice's end, the last before. `ranges` has the row of the
        innermost range around each moment, or -1.
        """
        activity, (spans, samples), (pieces, events) = self.activity, self._samples, self.events
        taken = activity.spans(samples)[1] - 1
        around = np.append(events, ABSENT)[intervals.contains(pieces, taken)]
        outside_calls = ~self._is_call[around]
        samples, moments = samples[outside_calls], np.append(taken[outside_calls], moments)
        # Several calls can have one path, as in a function without lines.
        calls = self._next_calls(moments)
        targets = (np.append(it, ABSENT).take(calls) for it in (activity.path, activity.name))
        tracks = activity.lanes(moments)
        ranges = np.append(around[outside_calls], ranges)
        ways, _ = group_ids(
            tracks, *targets, np.where(ranges == ABSENT, ABSENT, activity.name[ranges])
        )
        # Samples are grouped by when they were taken, but looked up by how far they reach.
        moments[: len(samples)] = spans[1, outside_calls] - 1
        moments += (ways - tracks) * activity.run_index.span_ns
        order = np.argsort(moments[: len(samples)], kind="stable")
        at = intervals.passed(moments[order], moments[len(samples) :] - 1)
        way_of, wanted = np.append(ways[order], ABSENT), ways[len(samples) :]
        at -= way_of.take(at) != wanted
        return np.where(
            way_of.take(at) == wanted, np.append(samples[order], ABSENT).take(at), ABSENT
        )
