"""The edges of device work: launches, synchronises, waits between streams, and turns on a GPU."""

from collections.abc import Iterator

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.survey import SMALL_BYTES
from mpitrace.analysis.waits.edges import Drain, edges
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import expanded
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers, Mask
from mpitrace.model.layout import ABSENT, Direction, Kind, Wait

#: A launch takes some microseconds to reach an idle GPU; only a longer delay has another cause.
LAUNCH_LATENCY_NS = 20_000
#: A launch call that takes this long while its stream is busy was held up by a full queue.
HELD_LAUNCH_NS = 200_000
#: The moment at which awaited work was enqueued and its launch's start are read apart by this much.
SAME_CALL_NS = 300
#: A synchronise of the whole device gets an edge from each stream, if its process has no more.
MOST_STREAMS = 32


def device_edges(activity: Activity) -> Iterator[Frame]:
    if not len(activity.work):
        return
    yield _launches(activity)
    yield (waits := _waits_for_streams(activity))
    yield from _turns(activity, waits)
    yield from _synchronises(activity)
    yield _blocking_copies(activity)
    yield _blocking_launches(activity)


def _launches(activity: Activity) -> Frame:
    """Work whose launch was not recorded is put down to the main thread, if its stream was idle."""
    run_index, work, known = activity.run_index, activity.work, activity.launch != ABSENT
    tracks, free_ns, launched_ns = (
        activity.track[work],
        activity.stream_free_ns,
        activity.enqueued_ns,
    )
    # A slow launch call hands its kernel over only towards its end.
    handed_ns = np.minimum(activity.end[activity.launch], activity.start[work]) - LAUNCH_LATENCY_NS
    launched_ns = np.maximum(
        launched_ns, handed_ns * (known & (activity.kind[work] == Kind.KERNEL))
    )
    main_threads = run_index.main_track[run_index.process_of_track[tracks]]
    found = edges(
        Wait.LAUNCH,
        rows=work,
        tracks=tracks,
        ready_ns=free_ns,
        cause_tracks=np.where(known, activity.track[activity.launch], main_threads),
        cause_ns=launched_ns,
        keys=activity.row[work],
        last_ns=activity.start[work],
    )
    guessed = np.flatnonzero(
        ~known & (launched_ns > free_ns + LAUNCH_LATENCY_NS) & (main_threads != ABSENT)
    )
    ahead = _last_on_device(activity, guessed)
    follows = (ahead != ABSENT) & (
        activity.start[work[guessed]] - activity.end[ahead] < LAUNCH_LATENCY_NS
    )
    known[guessed[~follows]] = True
    return found.compress(known)


def _last_enqueued(activity: Activity, streams: Integers, by_ns: Integers) -> Integers:
    """The position in `work` of what had last been enqueued on each stream by then, or -1."""
    tracks = activity.track[activity.work]
    enqueued = activity.laid_out(tracks, activity.enqueued_ns)
    found = intervals.passed(enqueued, activity.laid_out(streams, by_ns.clip(min=-1))) - 1
    return np.where(tracks[found] == streams, found, ABSENT)


def _awaited_point_ns(activity: Activity, rows: Integers) -> Integers:
    return activity.start[rows] - activity.bytes[rows].clip(min=0) + SAME_CALL_NS


def _waits_for_streams(activity: Activity) -> Frame:
    rows, work = np.flatnonzero(activity.of_kind(Kind.STREAM_WAIT)), activity.work
    streams = activity.track[rows]
    enqueued = activity.laid_out(activity.track[work], activity.enqueued_ns)
    held = intervals.passed(enqueued, activity.laid_out(streams, activity.start[rows] - 1))
    awaited = _last_enqueued(activity, activity.peer[rows], _awaited_point_ns(activity, rows))
    known = (awaited != ABSENT) & (np.append(activity.track[work], ABSENT)[held] == streams)
    held, awaited = held[known], work[awaited[known]]
    return edges(
        Wait.STREAM,
        rows=work[held],
        tracks=streams[known],
        ready_ns=np.maximum(activity.stream_free_ns, activity.enqueued_ns)[held],
        cause_tracks=activity.track[awaited],
        cause_ns=np.minimum(activity.end[awaited], activity.start[work[held]]),
    )


def _last_on_device(activity: Activity, positions: Integers) -> Integers:
    """For each of these in `work`, the row of the last to end on its device before it started."""
    rows, lanes = activity.work[positions], activity.run_index.queue_of_track
    return activity.last_ended(
        activity.work, lanes, lanes[activity.track[rows]], activity.start[rows]
    )


def _turns(activity: Activity, waits_for_streams: Frame) -> Iterator[Frame]:
    run_index, work, known = activity.run_index, activity.work, activity.launch != ABSENT
    starts = activity.start[work]
    ready_ns = np.zeros(len(activity.row), np.int64)
    ready_ns[work] = np.maximum(activity.stream_free_ns, activity.enqueued_ns * known)
    np.maximum.at(ready_ns, waits_for_streams["row"], waits_for_streams["cause_ns"])
    ready_ns = ready_ns[work]

    def behind(positions: Integers, ahead: Integers, ready_ns: Integers) -> Frame:
        return edges(
            Wait.QUEUE,
            rows=work[positions],
            tracks=activity.track[work[positions]],
            ready_ns=ready_ns,
            cause_tracks=activity.track[ahead],
            cause_ns=activity.end[ahead],
        )

    # Work that starts late is taken to have waited for other work that explains most of the delay.
    due_ns = np.maximum(ready_ns, np.where(known, activity.end[activity.launch], 0))
    late = np.flatnonzero(starts - due_ns > LAUNCH_LATENCY_NS)
    ahead = _last_on_device(activity, late)
    allowed_ns = np.where(known[late], (starts - due_ns)[late] // 2, LAUNCH_LATENCY_NS)
    explains = (ahead != ABSENT) & (starts[late] - activity.end[ahead] < allowed_ns)
    yield behind(late[explains], ahead[explains], ready_ns[late[explains]])

    # Without MPS, processes take turns also where none has to wait.
    takes_turns = (np.bincount(run_index.gpu_of_use) > 1) & ~run_index.mps_on_gpu
    shared = takes_turns[run_index.gpu_of_track[activity.track[work]]]
    shared = np.flatnonzero(shared & (activity.kind[work] == Kind.KERNEL))
    ahead, uses = _last_on_device(activity, shared), run_index.use_of_track
    turns = (ahead != ABSENT) & (activity.kind[ahead] == Kind.KERNEL)
    turns &= uses[activity.track[ahead]] != uses[activity.track[work[shared]]]
    shared, ahead = shared[turns], ahead[turns]
    yield behind(shared, ahead, np.maximum(ready_ns[shared], activity.end[ahead]))


def _synchronises(activity: Activity) -> Iterator[Frame]:
    run_index, work = activity.run_index, activity.work
    awaits, calls = activity.awaits
    streams = activity.track[awaits]
    awaited = activity.last_ended(work, run_index.tracks, streams, activity.end[calls])
    # A wait for an event is not for work that was enqueued after the event.
    by_event = np.flatnonzero(activity.bytes[awaits] != ABSENT)
    points = _awaited_point_ns(activity, awaits[by_event])
    last = np.append(work, ABSENT)[_last_enqueued(activity, streams[by_event], points)]
    awaited[by_event] = np.minimum(awaited[by_event], last)
    yield _calls_for_work(activity, calls, awaited)

    unspecific = activity.named(Does.WAIT_FOR_WORK, Kind.API) | activity.of_kind(Kind.BACKPRESSURE)
    launches = activity.launch[activity.launch != ABSENT]
    held = activity.end[launches] - activity.start[launches] > HELD_LAUNCH_NS
    held &= activity.stream_free_ns[activity.launch != ABSENT] > activity.end[launches]
    unspecific[launches[held]] = True
    unspecific[calls] = False
    calls, processes = np.flatnonzero(unspecific), run_index.process_of_track
    owners = processes[activity.track[calls]]
    yield _calls_for_work(
        activity, calls, activity.last_ended(work, processes, owners, activity.end[calls])
    )

    streams = np.unique(activity.track[work])
    firsts, stops = (np.searchsorted(processes[streams], owners, it) for it in ("left", "right"))
    whole = run_index.named(Does.WAIT_FOR_DEVICE)[activity.name[calls]]
    whole &= (stops - firsts > 1) & (stops - firsts <= MOST_STREAMS)
    places, members = expanded(firsts[whole], stops[whole] - 1)
    calls = calls[whole][places]
    yield _calls_for_work(
        activity,
        calls,
        activity.last_ended(work, run_index.tracks, streams[members], activity.end[calls]),
    )


def _blocking_copies(activity: Activity) -> Frame:
    chosen = (activity.kind[activity.work] == Kind.COPY) & (activity.launch != ABSENT)
    copies, calls = activity.work[chosen], activity.launch[chosen]
    blocking = activity.run_index.named(Does.BLOCKING_COPY)[activity.name[calls]]
    # An asynchronous copy to pageable memory blocks too, which shows in its ending first.
    held = np.where(blocking, activity.start[copies], activity.end[copies]) <= activity.end[calls]
    return _calls_for_work(activity, calls[held], copies[held])


def runs_inside_launch(activity: Activity) -> Mask:
    """Which of `work` fill most of their own launch call, as under CUDA_LAUNCH_BLOCKING=1."""
    work, calls = activity.work, activity.launch
    run_ns = activity.end[work] - activity.start[work]
    inside = (calls != ABSENT) & (activity.end[work] <= activity.end[calls])
    inside &= (run_ns > LAUNCH_LATENCY_NS) & (
        2 * run_ns > activity.end[calls] - activity.start[calls]
    )
    return inside & (activity.kind[work] == Kind.KERNEL)


def _blocking_launches(activity: Activity) -> Frame:
    inside = runs_inside_launch(activity)
    found = _calls_for_work(activity, activity.launch[inside], activity.work[inside])
    found["ready_ns"] = np.maximum(found["ready_ns"], activity.start[activity.work[inside]])
    return found


def _calls_for_work(activity: Activity, calls: Integers, work: Integers) -> Frame:
    calls, work = calls[work != ABSENT], work[work != ABSENT]
    found = edges(
        Wait.GPU,
        rows=calls,
        tracks=activity.track[calls],
        ready_ns=activity.start[calls],
        cause_tracks=activity.track[work],
        cause_ns=np.minimum(activity.end[work], activity.end[calls]),
    )
    is_copy = activity.kind[work] == Kind.COPY
    # Frameworks fetch a scalar, as in `.item()`, with a small copy and then a synchronise.
    fetches = (activity.variant[work] == Direction.DtoH) & (activity.bytes[work] < SMALL_BYTES)
    is_plain = activity.run_index.named(Does.SYNCHRONISE)[activity.name[calls]] & ~(
        is_copy & fetches
    )
    found["drain"] = np.where(is_plain, np.uint8(Drain.SYNCHRONISE), np.uint8(Drain.HIDDEN))
    # A call that mostly waits for a copy's own time has no queue to drain.
    copying_ns = (activity.end[work] - activity.start[work]) * is_copy
    found["drain"][2 * copying_ns > found["cause_ns"] - found["ready_ns"]] = Drain.NONE
    return found
