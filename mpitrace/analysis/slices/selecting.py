"""What a selection covers of one slice."""

from dataclasses import dataclass

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Figure, Figures, Measured
from mpitrace.analysis.slices.run_index import Roster
from mpitrace.columns import intervals
from mpitrace.errors import MpitraceError
from mpitrace.model.events import Integers, Mask
from mpitrace.model.layout import ABSENT, Flag, Kind
from mpitrace.parallel.spill import Stored
from mpitrace.selection.choice import EVERYTHING, Selection

#: The rows of selected events that last into a later slice, which cannot tell that they are.
CARRIED = np.dtype([("row", "<i8")])


@dataclass
class Selected:
    """Within one slice."""

    #: By position in `Roster.ranks`.
    ranks: Mask
    #: When any selected rank was in the window and the stage.
    times: Integers
    #: The events that start there; in a stage, the GPU work that was launched there.
    events: Mask
    #: Those of them that this slice counts.
    counted: Mask


def chosen_ranks(roster: Roster, selection: Selection) -> Mask:
    if selection.ranks is None:
        return np.ones(len(roster.ranks), np.bool_)
    return np.isin(roster.ranks, list(selection.ranks))


def select(activity: Activity, selection: Selection, carried: Stored | None = None) -> Selected:
    a, roster = activity, activity.roster
    ranks, times = chosen_ranks(roster, selection), a.bounds
    if selection == EVERYTHING:
        return Selected(ranks, times, np.ones(len(a.kind), np.bool_), a.owned)
    events = ranks[roster.rank_of_track][a.track]
    if selection.window_ns is not None:
        start_ns, end_ns = (min(max(ns, 0), roster.run_ns + 1) for ns in selection.window_ns)
        times = intervals.intersection(times, intervals.between(start_ns, end_ns))
        events &= (a.start >= start_ns) & (a.start < end_ns)
    if selection.stage is not None:
        number = roster.number_of(selection.stage)
        stages = np.flatnonzero(a.of_kind(Kind.RANGE) & (a.name == number))
        spans = intervals.union(a.spans(stages[ranks[a.ranks_of(stages)]], roster.process_of_track))
        moments = a.laid_out(roster.process_of_track[a.track], a.anchor)
        events &= a.owned & (intervals.contains(spans, moments) != ABSENT)
        if carried is not None:
            events[a.rows_of(carried.read()["row"])] = True
        # The stage lasts until the work that was launched in it has ended.
        reach = intervals.union(a.times(spans), a.times(a.spans(a.work[events[a.work]])))
        times = intervals.intersection(times, reach)
    return Selected(ranks, times, events, events & a.owned)


RANGE_NAMES = Figure("names of ranges", ("is_stage", "name"))


def measure_range_names(activity: Activity) -> Measured:
    rows = np.flatnonzero(activity.of_kind(Kind.RANGE))
    return RANGE_NAMES.of(is_stage=activity.flags[rows] & Flag.STAGE != 0, name=activity.name[rows])


def check_stage(roster: Roster, stage: str | None, figures: Figures) -> None:
    if stage is None:
        return
    ranges = figures[RANGE_NAMES]
    if stage not in (roster.names[it] for it in ranges["name"]):
        known = ranges["name"][ranges["is_stage"] | (not ranges["is_stage"].any())]
        choices = ", ".join(roster.names[it] for it in known[:8]) + ", …" * (len(known) > 8)
        raise MpitraceError(
            f"there is no stage or range {stage!r}; this trace has {choices or 'none'}"
        )
