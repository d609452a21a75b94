"""The edges between ranks: messages, and collectives of MPI and NCCL."""

from collections.abc import Iterator

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.dependencies import LEAST_RENDEZVOUS_BYTES
from mpitrace.analysis.slices.slicing import poll_gaps_ns
from mpitrace.analysis.waits.edges import edges
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers, Mask
from mpitrace.model.layout import ABSENT, Kind, Operation, Wait

#: A send of this size is taken to need its receive, even where it did not have to wait for it.
SURELY_RENDEZVOUS_BYTES = 64 << 10
#: A transfer that is under way ends within this time, and a nanosecond for each byte.
TRANSFER_NS = 100_000
#: The key of MPI_Finalize, which is matched as no collective but acts as one.
FINALIZE = -2


def mpi_edges(activity: Activity, dependencies: Frame) -> Iterator[Frame]:
    heads = _heads_of_polls(activity)
    for kind in (Wait.LATE_SENDER, Wait.LATE_RECEIVER, Wait.COLLECTIVE):
        own = dependencies.compress(dependencies["kind"] == int(kind))
        rows = activity.rows_of(own["row"])
        yield _held_calls(activity, kind, own, rows, heads)
        if kind != Wait.COLLECTIVE:
            yield _lack_of_progress(activity, kind, own, rows)
        if kind == Wait.LATE_SENDER:
            yield _probes(activity, own, heads)
    yield _finalize(activity)


def arrivals(activity: Activity, dependencies: Frame) -> Frame:
    """When each member that others need entered its collective, and when it left."""
    members = dependencies.only("key", "other_row", "end_ns")
    members = members.compress(dependencies["kind"] == int(Wait.COLLECTIVE))
    rows = activity.rows_of(members["other_row"])
    needed = rows != ABSENT
    rooted = np.flatnonzero(needed & (activity.variant.take(rows) == int(Operation.ONE_TO_ALL)))
    needed[rooted] = _is_root(activity, rows[rooted])
    finalizes = np.flatnonzero(activity.named(Does.END_MPI, Kind.MPI))
    rows = np.append(rows[needed], finalizes)
    return Frame(
        key=np.append(members["key"][needed], np.full(len(finalizes), FINALIZE)),
        track=activity.track.take(rows),
        ns=activity.start.take(rows),
        last_ns=np.append(members["end_ns"][needed], activity.end[finalizes]),
    )


def _is_root(activity: Activity, rows: Integers) -> Mask:
    variants = activity.variant.take(rows)
    rooted = (variants == int(Operation.ONE_TO_ALL)) | (variants == int(Operation.ALL_TO_ONE))
    if rooted.any():
        rooted &= activity.peer[rows] == activity.run_index.ranks[activity.ranks_of(rows)]
    return rooted


def _held_calls(
    activity: Activity, kind: Wait, dependencies: Frame, rows: Integers, heads: Integers | None
) -> Frame:
    """A call of a later slice has no row here, and is ready only in the far future."""
    here = rows != ABSENT
    rows = rows if heads is None else np.where(here, heads[rows], ABSENT)
    ready_ns = np.where(here, activity.start[rows], intervals.FAR_NS)
    found = edges(
        kind,
        rows=rows,
        tracks=np.where(here, activity.track[rows], dependencies["track"]),
        ready_ns=ready_ns,
        cause_tracks=dependencies["cause_track"].astype(np.intp),
        cause_ns=dependencies["cause_ns"],
        keys=dependencies["key"],
        last_ns=dependencies["end_ns"],
    )
    waited = found["cause_ns"] > ready_ns
    if kind == Wait.LATE_RECEIVER:  # A send that returned before its receive did not need it.
        outlasts = ~here | (found["cause_ns"] < activity.end[activity.rows_of(dependencies["row"])])
        return found.compress(
            outlasts & (waited | (dependencies["bytes"] >= SURELY_RENDEZVOUS_BYTES))
        )
    if kind == Wait.COLLECTIVE:
        variants = activity.variant[rows]
        rooted = np.flatnonzero(
            (variants == int(Operation.ONE_TO_ALL)) | (variants == int(Operation.ALL_TO_ONE))
        )
        gives = _is_root(activity, rows[rooted]) == (variants[rooted] == Operation.ONE_TO_ALL)
        # A member that only gives data needs nobody, unless it was seen to wait.
        here[rooted[gives & ~waited[rooted]]] = False
        return found.compress(here)
    return found


def _lack_of_progress(activity: Activity, kind: Wait, dependencies: Frame, rows: Integers) -> Frame:
    """Many MPIs move a large message only while both ends are inside MPI. So a partner that posted
    its end in time can still be late, to the call that completes it."""
    large = np.flatnonzero((dependencies["bytes"] >= LEAST_RENDEZVOUS_BYTES) & (rows != ABSENT))
    dependencies, rows = dependencies.take(large), rows[large]
    others = activity.rows_of(dependencies["other_row"])
    posted_ns, resumed_ns = (
        np.maximum(activity.start[rows], dependencies["cause_ns"]),
        activity.start[others],
    )
    stuck = (others != ABSENT) & (resumed_ns < activity.end[rows])
    stuck &= resumed_ns - posted_ns > TRANSFER_NS + dependencies["bytes"]
    stuck &= resumed_ns - posted_ns > activity.end[rows] - resumed_ns
    return _between_calls(activity, kind, rows[stuck], others[stuck])


def _probes(activity: Activity, messages: Frame, heads: Integers | None) -> Frame:
    """The waiting for a message is done in the probe that finds it."""
    probes = activity.by_track(activity.named(Does.PROBE, Kind.MPI))
    messages = messages if len(probes) else messages.cut(0, 0)
    moments = activity.laid_out(messages["track"], messages["cause_ns"])
    found = intervals.contains(activity.spans(probes), moments)
    fits = (found != ABSENT) & (activity.bytes[probes[found]] == messages["bytes"])
    rows = probes[found[fits]] if heads is None else heads[probes[found[fits]]]
    return edges(
        Wait.LATE_SENDER,
        rows=rows,
        tracks=activity.track[rows],
        ready_ns=activity.start[rows],
        cause_tracks=messages["cause_track"][fits].astype(np.intp),
        cause_ns=messages["cause_ns"][fits],
    )


def _finalize(activity: Activity) -> Frame:
    """Ranks that have finished wait for the last that comes before they leave."""
    rows = np.flatnonzero(activity.named(Does.END_MPI, Kind.MPI))
    rows = rows[np.argsort(activity.start[rows], kind="stable")]
    last = rows[intervals.passed(activity.start[rows], activity.end[rows]) - 1]
    found = _between_calls(activity, Wait.COLLECTIVE, rows, last)
    found["key"][:], found["last_ns"] = FINALIZE, activity.end[rows]
    return found


def _between_calls(activity: Activity, kind: Wait, rows: Integers, causes: Integers) -> Frame:
    return edges(
        kind,
        rows=rows,
        tracks=activity.track[rows],
        ready_ns=activity.start[rows],
        cause_tracks=activity.track[causes],
        cause_ns=activity.start[causes],
    )


def _heads_of_polls(activity: Activity) -> Integers | None:
    """By row: the first of the probes and failed polls that lead up to an MPI call."""
    polling = activity.named(Does.POLL | Does.PROBE, Kind.MPI)
    polling &= activity.variant != int(Operation.COMPLETION)
    if not polling.any():
        return None
    rows = activity.by_track(activity.of_kind(Kind.MPI, Kind.MPI_PART))
    starts, ends = activity.spans(rows)
    follows = activity.kind[rows] == Kind.MPI_PART
    close = starts[1:] - np.maximum.accumulate(ends)[:-1] < poll_gaps_ns(ends - starts)[:-1]
    follows[1:] |= polling[rows[:-1]] & close & (np.diff(activity.track[rows]) == 0)
    heads = np.arange(len(activity.kind))
    heads[rows] = rows[np.maximum.accumulate(np.where(follows, 0, np.arange(len(rows))))]
    return heads
