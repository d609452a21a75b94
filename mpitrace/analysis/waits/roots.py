"""Follows a wait to its root."""

from typing import NamedTuple

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT

MOST_HOPS = 32


class Roots(NamedTuple):
    """Parts of waits, each laid out on the track that was then at the end of its chain."""

    waits: Integers
    spans: Integers


def spans_of(activity: Activity, waits: Frame, lanes: Integers) -> Integers:
    """Their parts in this slice."""
    spans = np.stack([waits["start_ns"], waits["end_ns"]]).clip(activity.start_ns, activity.stop_ns)
    spans += lanes * np.int64(activity.run_index.span_ns)
    return spans


def find_roots(activity: Activity, waits: Frame, chosen: Integers) -> Roots:
    """Whenever the track that is waited for is itself waiting, its cause takes its place."""
    blocked = spans_of(activity, waits, waits["track"])
    origins, spans = chosen, spans_of(activity, waits.take(chosen), waits["cause_track"][chosen])
    found = []
    for _ in range(MOST_HOPS):
        ours, theirs, parts = intervals.cut(spans, blocked)
        free = theirs == ABSENT
        found.append(np.vstack([origins[ours], parts])[:, free])
        origins = origins[ours[~free]]
        spans = activity.laid_out(
            waits["cause_track"][theirs[~free]], activity.times(parts[:, ~free])
        )
        if not len(origins):
            break
    everything = np.hstack([*found, np.vstack([origins, spans])])
    return Roots(everything[0], everything[1:])
