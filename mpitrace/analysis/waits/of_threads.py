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
from mpitrace.model.events import Integers, Mask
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
    is_gloo = activity.named(Does.COMMUNICATE, Kind.RANGE)
    is_gloo &= ~run_index.is_main_track[activity.track]
    if is_gloo.any():
        by_gloo = np.isin(tracks, activity.track[is_gloo])
        yield _handed_to_gloo(activity, moments, silent[:, by_gloo])
        waited = _waits_for_gloo(activity, np.flatnonzero(is_gloo), silent[:, ~by_gloo])
        yield waited
        others = ~by_gloo & ~np.isin(
            silent[0], activity.laid_out(waited["track"], waited["ready_ns"])
        )
        silent, tracks, since, until = (
            silent[:, others],
            tracks[others],
            since[others],
            until[others],
        )
    of_workers = rows[run_index.has_ranges[activity.track[rows]] & ~is_gloo[rows]]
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


def _handed_to_gloo(activity: Activity, moments: Integers, silent: Integers) -> Frame:
    """An idle thread of gloo goes on when the main thread, in its last step before, asks it to."""
    run_index = activity.run_index
    silent = silent[:, activity.doing(silent[0]) == ABSENT]
    tracks, (since, until) = activity.lanes(silent[0]), activity.times(silent)
    main = run_index.main_track[run_index.process_of_track[tracks]]
    asked = moments[intervals.passed(moments, activity.laid_out(main, until)) - 1]
    return edges(
        Wait.THREAD,
        rows=np.full(len(tracks), ABSENT),
        tracks=tracks,
        ready_ns=since,
        cause_tracks=main,
        cause_ns=activity.times(asked).clip(min=activity.start_ns),
    ).compress(activity.lanes(asked) == main)


def _waits_for_gloo(activity: Activity, calls: Integers, silent: Integers) -> Frame:
    """A thread that is silent, outside any operator, and goes on soon after a call of gloo ends."""
    run_index = activity.run_index
    tracks, (since, until) = activity.lanes(silent[0]), activity.times(silent)
    processes = run_index.process_of_track
    last = activity.last_ended(calls, processes, processes[tracks], until)
    # On a busy machine, waking up can take milliseconds.
    soon = until - activity.end[last] < np.maximum(HANDOVER_NS, (until - since) // 4)
    inside = activity.doing(silent[0])
    occupied = (inside != ABSENT) & run_index.named(Does.COMPUTE | Does.SLEEP)[
        activity.name[inside]
    ]
    return edges(
        Wait.THREAD,
        rows=np.full(len(tracks), ABSENT),
        tracks=tracks,
        ready_ns=since,
        cause_tracks=activity.track[last],
        cause_ns=activity.end[last],
    ).compress((last != ABSENT) & (activity.end[last] > since) & soon & ~occupied)


def repeats_a_wait(activity: Activity, collectives: Frame, waited: Mask) -> Mask:
    """Several of gloo's threads can wait at once. That counts once, for the call that ends last."""
    at = np.flatnonzero(waited & (activity.kind[collectives["row"]] == int(Kind.RANGE)))
    processes = activity.run_index.process_of_track[collectives["track"][at]]
    order = np.argsort(-activity.laid_out(processes, activity.end[collectives["row"][at]]))
    at, processes = at[order], processes[order]
    since, until = (
        activity.laid_out(processes, collectives[it][at]) for it in ("ready_ns", "cause_ns")
    )
    repeats = np.zeros(len(waited), np.bool_)
    repeats[at[1:]] = np.minimum.accumulate(since)[:-1] < (since + (until - since) // 2)[1:]
    return repeats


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
