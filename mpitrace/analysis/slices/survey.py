"""The few facts about the whole run that a slice needs before it can be analysed."""

from typing import NamedTuple

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregate, Aggregates, Partials, median, rounded
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers
from mpitrace.model.kinds import is_activity, is_observation
from mpitrace.model.layout import ABSENT, Direction, Flag, Kind, Operation
from mpitrace.store.merged_file import MergedFile

#: A rank with this many synchronising calls has a first one that merely ends its start-up.
CALLS_BEYOND_START_UP = 8
SMALL_BYTES = 64 << 10
#: In bytes per nanosecond; any bus carries this much when the copies are large.
LEAST_BUS_RATE = 1.0
_RATE_UNITS = 1 << 20

_STARTS = Aggregate("MPI_Init", ("all",), most=("end_ns",))
_ENDINGS = Aggregate("MPI_Finalize", ("all",), most=("start_ns",))
_LAST_EVENT = Aggregate("last event", ("end_ns",), best="first")
_MEETINGS = Aggregate("meetings", ("process",))
_FIRST_MEETING = Aggregate("first meeting", ("process",), best="first")
_RATES = Aggregate("rates of large copies", ("pageable", "rate"))
_USES = Aggregate("uses of GPUs", ("use",), least=("first_kernel_ns",))
_TRACK_ENDS = Aggregate("ends of tracks", ("track",), most=("end_ns",))


class Survey(NamedTuple):
    #: From when every rank had started MPI until the last began to finalize; else the whole run.
    working_ns: tuple[int, int]
    #: When the ranks had first met, after whatever each did to start up.
    settled_ns: int
    #: That of the last event, or -1 if the run has no critical path.
    last_track: int
    #: In bytes per nanosecond: what large pinned copies reach, and what any large ones do.
    pinned_rate: float
    bus_rate: float
    #: The uses that had work.
    uses: Integers
    #: By process; 0 for one that ran no kernel.
    first_kernel_ns: Integers
    #: By track: when it last did anything, or -1; and that only for the tracks that a run needs
    #: in order to end.
    track_ends_ns: Integers
    final_ends_ns: Integers


def host_copies(activity: Activity) -> Integers:
    """Positions in `work`, in order of row, of the program's own copies to or from the host."""
    directions = activity.variant[activity.work]
    chosen = (directions == Direction.HtoD) | (directions == Direction.DtoH)
    chosen &= (activity.kind[activity.work] == Kind.COPY) & (activity.bytes[activity.work] > 0)
    if chosen.any():  # What MPI copies for itself is not the program's doing.
        chosen &= activity.launching_mpi_call == ABSENT
    return np.flatnonzero(chosen)[np.argsort(activity.work[chosen])]


def measure_survey(activity: Activity) -> Partials:
    run_index = activity.run_index
    starts, endings = (
        np.flatnonzero(activity.named(role, Kind.MPI) & activity.owned)
        for role in (Does.START_MPI, Does.END_MPI)
    )
    # Other threads may sleep or poll until the recording ends, as tqdm's and NCCL's do.
    on_main, drawn = run_index.is_main_track.take(activity.track), is_activity.among(activity.kind)
    lasts = np.flatnonzero(drawn | (on_main & is_observation.among(activity.kind)))
    drawn &= on_main | ~(
        activity.of_kind(Kind.RANGE, Kind.STALL) | activity.named(Does.QUERY_WORK, Kind.API)
    )
    last = np.flatnonzero(drawn & (activity.end == activity.end.max(where=drawn, initial=0)))[:1]

    meets = (activity.variant >= int(Operation.BARRIER)) | (
        activity.variant == int(Operation.COMPLETION)
    )
    meets |= (activity.variant == int(Operation.RECEIVE)) & (
        activity.flags & int(Flag.NONBLOCKING) == 0
    )
    rows = np.flatnonzero(meets & activity.of_kind(Kind.MPI, Kind.MPI_PART) & activity.owned)
    edges = np.searchsorted(activity.row[rows], run_index.offsets)
    meeting = np.flatnonzero(np.diff(edges))
    firsts = rows[edges[meeting]]

    copies = activity.work[host_copies(activity)]
    copies = copies[(activity.bytes[copies] >= SMALL_BYTES) & activity.owned[copies]]
    rates = (
        activity.bytes[copies]
        / (activity.end[copies] - activity.start[copies]).clip(min=1)
        * _RATE_UNITS
    )
    first_kernels = np.where(
        activity.kind[activity.work] == Kind.KERNEL,
        activity.start[activity.work],
        run_index.span_ns,
    )
    return {
        **_STARTS.of(all=0 * starts, end_ns=activity.end[starts]),
        **_ENDINGS.of(all=0 * endings, start_ns=activity.start[endings], count=0 * endings + 1),
        **_LAST_EVENT.of(
            end_ns=activity.end[last], first=-activity.row[last], track=activity.track[last]
        ),
        **_TRACK_ENDS.of(track=activity.track[lasts], end_ns=activity.end[lasts]),
        **_MEETINGS.of(process=meeting, count=np.diff(edges)[meeting]),
        **_FIRST_MEETING.of(
            process=meeting, first=-activity.row[firsts], end_ns=activity.end[firsts]
        ),
        **_RATES.of(
            pageable=activity.flags[copies] & Flag.PAGEABLE != 0,
            rate=rounded(rates.clip(max=2.0**62).astype(np.int64)),
            count=0 * copies + 1,
        ),
        **_USES.of(
            use=run_index.use_of_track[activity.track[activity.work]], first_kernel_ns=first_kernels
        ),
    }


def survey_of(merged: MergedFile, run_index: RunIndex, aggregates: Aggregates) -> Survey:
    started = aggregates[_STARTS]["end_ns"].tolist()
    # An imported trace may begin each rank's record as MPI_Init returns.
    started = started or [
        it.start_ns for it in merged.processes if "mpi" in it.sources and not it.token
    ]
    endings = aggregates[_ENDINGS]
    all_ended = endings["count"].sum() >= len(run_index.ranks)
    end_ns = int(endings["start_ns"][0]) if all_ended else run_index.run_ns
    busy = aggregates[_MEETINGS]["count"] >= CALLS_BEYOND_START_UP
    last, rates = aggregates[_LAST_EVENT]["track"], aggregates[_RATES]
    pinned, large = (
        median(it["rate"], it["count"]) / _RATE_UNITS if len(it) else None
        for it in (rates.compress(~rates["pageable"]), rates)
    )
    uses, first_kernel_ns = aggregates[_USES], np.full(len(merged.processes), run_index.span_ns)
    np.minimum.at(first_kernel_ns, run_index.process_of_use[uses["use"]], uses["first_kernel_ns"])
    ends_ns = np.full(len(run_index.tracks), ABSENT)
    ends_ns[aggregates[_TRACK_ENDS]["track"]] = aggregates[_TRACK_ENDS]["end_ns"]
    is_final = run_index.is_main_track | (run_index.gpu_of_track != ABSENT)
    is_final[last[-1:]] = True
    return Survey(
        (min(max(started, default=0), end_ns), end_ns),
        int(aggregates[_FIRST_MEETING]["end_ns"][busy].max(initial=0)),
        int(last[-1]) if len(last) and run_index.timed else ABSENT,
        pinned or 0.0,
        max(pinned or 0.0, LEAST_BUS_RATE if large is None else large),
        uses["use"],
        first_kernel_ns * (first_kernel_ns < run_index.span_ns),
        ends_ns,
        np.where(is_final, ends_ns, ABSENT),
    )
