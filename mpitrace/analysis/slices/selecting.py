"""Applies the selection to the events of one slice."""

from dataclasses import dataclass

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregate, Aggregates, Partials
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.columns import intervals
from mpitrace.errors import MpitraceError
from mpitrace.model.events import Integers, Mask
from mpitrace.model.layout import ABSENT, Flag, Kind
from mpitrace.parallel.spill import SpilledRows

#: Events in the stage that last into a later slice, which does not see the range they began in.
CARRIED = np.dtype([("row", "<i8")])


@dataclass
class SliceSelection:
    """Within one slice."""

    #: By position in `RunIndex.ranks`.
    ranks: Mask
    #: When any selected rank was in the window and the stage.
    times: Integers
    #: The events that start there; in a stage, the GPU work that was launched there.
    events: Mask
    #: Those of them that this slice counts.
    counted: Mask


def select(activity: Activity, carried: SpilledRows | None = None) -> SliceSelection:
    run_index = activity.run_index
    ranks, times = run_index.selected_ranks, activity.bounds
    if run_index.selects_everything:
        return SliceSelection(ranks, times, np.ones(len(activity.kind), np.bool_), activity.owned)
    events = ranks[run_index.rank_of_track][activity.track]
    if run_index.window_ns is not None:
        start_ns, end_ns = (min(max(ns, 0), run_index.run_ns + 1) for ns in run_index.window_ns)
        times = intervals.intersection(times, intervals.between(start_ns, end_ns))
        events &= (activity.start >= start_ns) & (activity.start < end_ns)
    if run_index.stage is not None:
        number = run_index.number_of(run_index.stage)
        stages = np.flatnonzero(activity.of_kind(Kind.RANGE) & (activity.name == number))
        spans = intervals.union(
            activity.spans(stages[ranks[activity.ranks_of(stages)]], run_index.process_of_track)
        )
        moments = activity.laid_out(run_index.process_of_track[activity.track], activity.anchor)
        events &= activity.owned & (intervals.contains(spans, moments) != ABSENT)
        if carried is not None:
            events[activity.rows_of(carried.read()["row"])] = True
        # The stage lasts until the work that was launched in it has ended.
        reach = intervals.union(
            activity.times(spans),
            activity.times(activity.spans(activity.work[events[activity.work]])),
        )
        times = intervals.intersection(times, reach)
    return SliceSelection(ranks, times, events, events & activity.owned)


RANGE_NAMES = Aggregate("names of ranges", ("is_stage", "name"))


def measure_range_names(activity: Activity) -> Partials:
    rows = np.flatnonzero(activity.of_kind(Kind.RANGE))
    return RANGE_NAMES.of(is_stage=activity.flags[rows] & Flag.STAGE != 0, name=activity.name[rows])


def check_stage(run_index: RunIndex, aggregates: Aggregates) -> None:
    if (stage := run_index.stage) is None:
        return
    ranges = aggregates[RANGE_NAMES]
    if stage not in (run_index.names[it] for it in ranges["name"]):
        known = ranges["name"][ranges["is_stage"] | (not ranges["is_stage"].any())]
        choices = ", ".join(run_index.names[it] for it in known[:8]) + ", …" * (len(known) > 8)
        raise MpitraceError(
            f"there is no stage or range {stage!r}; this trace has {choices or 'none'}"
        )
