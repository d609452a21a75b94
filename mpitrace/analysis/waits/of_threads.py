"""The edges between a process's threads. Their waits are not recorded, so these are inferred."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.slicing import HANDOVER_NS
from mpitrace.analysis.waits.edges import edges
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers
from mpitrace.model.kinds import is_call_or_range
from mpitrace.model.layout import ABSENT, Kind, Wait


def thread_edges(activity: Activity) -> Iterator[Frame]:
    """As with PyTorch's backward thread: one is silent while another works and then stops."""
    run_index = activity.run_index
    processes, tracks = run_index.process_of_track, np.flatnonzero(run_index.has_ranges)
    several = np.bincount(processes[tracks], minlength=len(run_index.offsets)) > 1
    if not several.any():
        return
    on_host = is_call_or_range.among(activity.kind)
    rows = activity.by_track(on_host & several[processes][activity.track])
    spans, is_range = activity.spans(rows), activity.kind[rows] == Kind.RANGE
    moments = np.sort(np.append(spans, activity.laid_out(tracks, np.zeros(1, np.int64))))
    silences = np.stack([moments[:-1], moments[1:]])[:, np.diff(moments) > HANDOVER_NS]
    in_calls = intervals.overlap_ns(silences, intervals.union(spans[:, ~is_range])) > 0
    silent = silences[:, (np.diff(activity.lanes(silences), axis=0)[0] == 0) & ~in_calls]
    silent = silent[:, activity.within(activity.times(silent[1]))]
    if not silent.size:
        return

    tracks, (since, until) = activity.lanes(silent[0]), activity.times(silent)
    of_workers = rows[run_index.has_ranges[activity.track[rows]]]
    other = activity.last_ended(of_workers, processes, processes[tracks], until - 1)
    # Of a silence that began before this slice, the end must stand for the whole.
    known = np.maximum(since, np.minimum(activity.start[other], activity.start_ns - HANDOVER_NS))
    asleep = intervals.union(spans[:, run_index.named(Does.SLEEP)[activity.name[rows]]])
    busy = intervals.union(spans)
    worked = intervals.overlap_ns(
        activity.laid_out(activity.track[other], np.stack([known, until])),
        intervals.without(busy, asleep),
    )
    stopped = intervals.contains(
        np.hstack([silences, [moments[-1:], [intervals.FAR_NS]]]), activity.spans(other)[1]
    )
    handed = (other != ABSENT) & (activity.track[other] != tracks) & (stopped != ABSENT)
    handed &= (until - activity.end[other] < HANDOVER_NS) & (2 * worked > until - known)
    causes, until = activity.track[other], np.where(handed, activity.end[other], until)
    # A worker that had nothing open, as in OpenMP, is woken by its main thread.
    main = run_index.main_track[processes[tracks]]
    woken = activity.laid_out(main, until)
    recent = woken - moments[intervals.passed(moments, woken) - 1] < HANDOVER_NS
    idle = intervals.overlap_ns(silent, busy) == 0
    workers = idle & recent & (tracks != main) & ~handed
    causes[workers] = main[workers]
    yield edges(
        Wait.THREAD,
        rows=np.full(len(tracks), ABSENT),
        tracks=tracks,
        ready_ns=since,
        cause_tracks=causes,
        cause_ns=until,
    ).compress(handed | workers)


class Handovers(NamedTuple):
    #: When a thread waited, laid out by track, while another did work for it; and that other.
    waiting: Integers
    workers: Integers


def handed_over(activity: Activity, waits: Frame) -> Handovers:
    """A worker also waits for its main thread, but that one is not working for it."""
    waits = waits.compress(waits["kind"] == int(Wait.THREAD))
    waits = waits.compress(~activity.run_index.is_main_track[waits["cause_track"]])
    times = np.stack([waits["start_ns"], waits["end_ns"]])
    return Handovers(activity.laid_out(waits["track"], times), waits["cause_track"].astype(np.intp))
