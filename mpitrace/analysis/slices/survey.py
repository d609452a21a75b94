"""The few facts about the whole run that a slice needs before it can be analysed."""

from typing import NamedTuple

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Figure, Figures, Measured, median, rounded
from mpitrace.analysis.slices.run_index import Roster
from mpitrace.model import calls as cuda_calls
from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT, Direction, Flag, Kind, Operation
from mpitrace.store.merged_file import MergedFile

#: A rank with this many synchronising calls has a first one that merely ends its start-up.
CALLS_BEYOND_START_UP = 8
SMALL_BYTES = 64 << 10
#: In bytes per nanosecond; any bus carries this much when the copies are large.
LEAST_BUS_RATE = 1.0
_RATE_UNITS = 1 << 20

_STARTS = Figure("MPI_Init", ("all",), most=("end_ns",))
_ENDINGS = Figure("MPI_Finalize", ("all",), most=("start_ns",))
_LAST_EVENT = Figure("last event", ("end_ns",), best="first")
_MEETINGS = Figure("meetings", ("process",))
_FIRST_MEETING = Figure("first meeting", ("process",), best="first")
_RATES = Figure("rates of large copies", ("pageable", "rate"))
_USES = Figure("uses of GPUs", ("use",), least=("first_kernel_ns",))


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
    #: The uses that had work, and when each ran its first kernel.
    uses: Integers
    first_kernel_ns: Integers


def host_copies(activity: Activity) -> Integers:
    """Positions in `work`, in order of row, of the program's own copies to or from the host."""
    a = activity
    directions = a.variant[a.work]
    chosen = (directions == Direction.HtoD) | (directions == Direction.DtoH)
    chosen &= (a.kind[a.work] == Kind.COPY) & (a.bytes[a.work] > 0)
    if chosen.any():  # What MPI copies for itself is not the program's doing.
        chosen &= a.launching_mpi_call == ABSENT
    return np.flatnonzero(chosen)[np.argsort(a.work[chosen])]


def measure_survey(activity: Activity) -> Measured:
    a, roster = activity, activity.roster
    starts, endings = (
        np.flatnonzero(a.named(name, Kind.MPI) & a.owned)
        for name in ("^MPI_Init(_thread)?$", "^MPI_Finalize$")
    )
    # A thread that only watches, as PyTorch's for NCCL does, may outlast all work.
    watching = a.named(cuda_calls.ASKS_AFTER_WORK, Kind.API) | a.of_kind(Kind.STALL)
    watching &= (roster.tracks != roster.main_track[roster.process_of_track]).take(a.track)
    drawn = (a.kind <= int(Kind.STALL)) & ~watching
    last = np.flatnonzero(drawn & (a.end == a.end.max(where=drawn, initial=0)))[:1]

    meets = (a.variant >= int(Operation.BARRIER)) | (a.variant == int(Operation.COMPLETION))
    meets |= (a.variant == int(Operation.RECEIVE)) & (a.flags & int(Flag.NONBLOCKING) == 0)
    rows = np.flatnonzero(meets & a.of_kind(Kind.MPI, Kind.MPI_PART) & a.owned)
    edges = np.searchsorted(a.row[rows], roster.offsets)
    meeting = np.flatnonzero(np.diff(edges))
    firsts = rows[edges[meeting]]

    copies = a.work[host_copies(a)]
    copies = copies[(a.bytes[copies] >= SMALL_BYTES) & a.owned[copies]]
    rates = a.bytes[copies] / (a.end[copies] - a.start[copies]).clip(min=1) * _RATE_UNITS
    first_kernels = np.where(a.kind[a.work] == Kind.KERNEL, a.start[a.work], roster.span_ns)
    return {
        **_STARTS.of(all=0 * starts, end_ns=a.end[starts]),
        **_ENDINGS.of(all=0 * endings, start_ns=a.start[endings], count=0 * endings + 1),
        **_LAST_EVENT.of(end_ns=a.end[last], first=-a.row[last], track=a.track[last]),
        **_MEETINGS.of(process=meeting, count=np.diff(edges)[meeting]),
        **_FIRST_MEETING.of(process=meeting, first=-a.row[firsts], end_ns=a.end[firsts]),
        **_RATES.of(
            pageable=a.flags[copies] & Flag.PAGEABLE != 0,
            rate=rounded(rates.clip(max=2.0**62).astype(np.int64)),
            count=0 * copies + 1,
        ),
        **_USES.of(use=roster.use_of_track[a.track[a.work]], first_kernel_ns=first_kernels),
    }


def survey_of(merged: MergedFile, roster: Roster, figures: Figures) -> Survey:
    started = figures[_STARTS]["end_ns"].tolist()
    # An imported trace may begin each rank's record as MPI_Init returns.
    started = started or [
        it.start_ns for it in merged.processes if "mpi" in it.sources and not it.token
    ]
    endings = figures[_ENDINGS]
    all_ended = endings["count"].sum() >= len(roster.ranks)
    end_ns = int(endings["start_ns"][0]) if all_ended else roster.run_ns
    busy = figures[_MEETINGS]["count"] >= CALLS_BEYOND_START_UP
    last, rates = figures[_LAST_EVENT]["track"], figures[_RATES]
    pinned, large = (
        median(it["rate"], it["count"]) / _RATE_UNITS if len(it) else None
        for it in (rates.compress(~rates["pageable"]), rates)
    )
    return Survey(
        (min(max(started, default=0), end_ns), end_ns),
        int(figures[_FIRST_MEETING]["end_ns"][busy].max(initial=0)),
        int(last[-1]) if len(last) and roster.timed else ABSENT,
        pinned or 0.0,
        max(pinned or 0.0, LEAST_BUS_RATE if large is None else large),
        figures[_USES]["use"],
        figures[_USES]["first_kernel_ns"],
    )
