"""Findings about copies between host and GPU."""

import numpy as np

from mpitrace.analysis.findings.copy_marks import COPIES
from mpitrace.analysis.findings.ledger import Ledger
from mpitrace.analysis.findings.marks import Mark
from mpitrace.analysis.slices.aggregates import median
from mpitrace.analysis.slices.labels import kinds_of
from mpitrace.analysis.slices.survey import Survey
from mpitrace.model.layout import Kind
from mpitrace.text.units import counted, format_bytes

#: Fewer copies than this are no pattern.
LEAST_REPEATS = 3


class _Marked:
    """The copies with one mark, of which some are on the critical path."""

    def __init__(self, ledger: Ledger, mark: Mark) -> None:
        copies = ledger.results.aggregates[COPIES]
        self._copies = copies.compress(copies["mark"] == mark)
        self.count = self.total("count")
        self.ranks = ledger.run_index.ranks[np.unique(self._copies["rank"])].tolist()

    def total(self, field: str) -> int:
        return int(self._copies[field].sum())

    @property
    def usual_size(self) -> str:
        return format_bytes(median(self._copies["size"], self._copies["count"]))


def staged(ledger: Ledger) -> None:
    claim = ledger.claim(Mark.STAGED)
    if claim.any() and (copies := _Marked(ledger, Mark.STAGED)).count >= LEAST_REPEATS:
        cost_ns, likely = ledger.ns(claim), "likely " * bool(copies.total("guessed"))
        text = (
            f"messages of {copies.usual_size} are {likely}staged through the host: the "
            f"{copies.count:,} copies around them cost {ledger.cost_text(cost_ns)}"
        )
        advice = "Try a GPU-aware MPI, and pass it the device buffers."
        ledger.charge("staged_mpi", Mark.STAGED, claim, cost_ns, copies.ranks, text, advice)


def round_trips(ledger: Ledger) -> None:
    claim = ledger.claim(Mark.ROUND_TRIP)
    if not claim.any():
        return
    copies, cost_ns = _Marked(ledger, Mark.ROUND_TRIP), ledger.ns(claim)
    trips = min(copies.total("inward"), copies.count - copies.total("inward"))
    if trips >= LEAST_REPEATS * max(len(copies.ranks), 1):
        text = (
            f"{copies.usual_size}, likely the same data, goes to the host and back "
            f"{counted(trips, 'time')}, which costs {ledger.cost_text(cost_ns)}"
        )
        advice = "Keep that data on the GPU between steps."
        ledger.charge(
            "copy_round_trip", Mark.ROUND_TRIP, claim, cost_ns, copies.ranks, text, advice
        )


def slow(ledger: Ledger, survey: Survey) -> None:
    for kind, mark, least, rate, advice in (
        (
            "pageable_copies",
            Mark.PAGEABLE,
            1,
            survey.pinned_rate,
            "Copy from and to pinned memory.",
        ),
        (
            "small_copies",
            Mark.SMALL_COPY,
            10,
            survey.bus_rate,
            "Gather them into fewer, larger copies.",
        ),
    ):
        claim = ledger.claim(mark)
        if not claim.any() or (copies := _Marked(ledger, mark)).count < least:
            continue
        reached = copies.total("bytes") / copies.total("spent_ns")
        # Only what a copy at the full rate would save can be gained.
        on_gpu_ns = ledger.ns(claim & (kinds_of(ledger.moments["label"]) == Kind.COPY))
        cost_ns = ledger.ns(claim) - on_gpu_ns * reached / rate
        if ledger.matters(claim, cost_ns):
            text = (
                f"{copies.count:,} {kind.replace('_', ' ')} of about {copies.usual_size} run at "
                f"{format_bytes(reached * 1e9)}/s where {format_bytes(rate * 1e9)}/s is possible, "
                f"which costs {ledger.cost_text(cost_ns)}"
            )
            ledger.charge(kind, mark, claim, cost_ns, copies.ranks, text, advice)
