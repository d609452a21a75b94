"""Causes in copies between host and device."""

from collections.abc import Iterator

import numpy as np

from mpitrace.analysis.budget.categories import Category
from mpitrace.analysis.budget.naming import call_site_text, largest, name_code
from mpitrace.analysis.findings.cause import Cause, Filter, Shorten
from mpitrace.analysis.findings.ledger import Ledger
from mpitrace.analysis.findings.marks.copies import COPIES
from mpitrace.analysis.findings.marks.mark import Mark
from mpitrace.analysis.slices.aggregates import median
from mpitrace.analysis.slices.labels import kinds_of
from mpitrace.analysis.slices.survey import Survey
from mpitrace.analysis.tables.verdict import copies_text
from mpitrace.model.layout import Kind
from mpitrace.text.units import counted, format_bytes, format_ns

#: Fewer copies than this are no pattern.
LEAST_REPEATS, LEAST_SMALL_COPIES = 3, 10
#: Most programs have to copy something; copies that fit no pattern are a cause from this share on.
COPY_BOUND_SHARE = 0.25


class _Marked:
    """The copies with one mark, and their time on the path: never what they waited behind."""

    def __init__(self, ledger: Ledger, mark: Mark) -> None:
        self._ledger, aggregates = ledger, ledger.results.aggregates
        self.owned = Filter((Category.COPIES, Category.LAUNCHING), Mark.IN_WINDOW | mark)
        self.rows, self.count = ledger.rows(self.owned), 0
        if len(self.rows):
            self._copies = aggregates[COPIES].compress(aggregates[COPIES]["mark"] == mark)
            self.count = self.total("count")
            self.ranks = ledger.run_index.ranks[np.unique(self._copies["rank"])].tolist()

    def total(self, field: str) -> int:
        return int(self._copies[field].sum())

    @property
    def usual_size(self) -> str:
        return format_bytes(median(self._copies["size"], self._copies["count"]))

    def cause(self, kind: str, text: str, remedy: str, advice: str, lost: float = 1.0) -> Cause:
        ledger, cost_ns = self._ledger, lost * self.rows["ns"].sum()
        site = name_code(ledger.run_index, self.rows).site
        text += f", most of all in {call_site_text(site)}" if site and site["line"] else ""
        if ledger.matters(cost_ns):
            ledger.charge(self.owned)
        return Cause(
            kind=kind,
            owned=self.owned,
            cost_ns=cost_ns,
            is_lasting=ledger.is_lasting(self.rows, cost_ns),
            ranks=self.ranks,
            site=site,
            describe=lambda *_: text,
            change=Shorten(self.owned, lost),
            remedy=remedy,
            advice=advice,
        )


def staged(ledger: Ledger) -> Iterator[Cause]:
    if (copies := _Marked(ledger, Mark.STAGED)).count >= LEAST_REPEATS:
        likely = "likely " * bool(copies.total("guessed"))
        yield copies.cause(
            "staged_mpi",
            f"messages of {copies.usual_size} are {likely}staged through the host, with "
            f"{copies.count:,} copies",
            "Doing without those",
            "If your MPI can take device buffers, pass it those.",
        )


def round_trips(ledger: Ledger) -> Iterator[Cause]:
    if not (copies := _Marked(ledger, Mark.ROUND_TRIP)).count:
        return
    trips = min(copies.total("inward"), copies.count - copies.total("inward"))
    if trips >= LEAST_REPEATS * len(copies.ranks):
        yield copies.cause(
            "copy_round_trip",
            f"{copies.usual_size}, likely the same data, goes to the host and back "
            f"{counted(trips, 'time')}",
            "Doing without those copies",
            "Keep that data on the device between steps.",
        )


def slow(ledger: Ledger, survey: Survey) -> Iterator[Cause]:
    for kind, mark, least, rate, advice in (
        ("pageable_copies", Mark.PAGEABLE, 1, survey.pinned_rate, "Use pinned memory for them."),
        (
            "small_copies",
            Mark.SMALL_COPY,
            LEAST_SMALL_COPIES,
            survey.bus_rate,
            "Gather them into fewer, larger copies.",
        ),
    ):
        if (copies := _Marked(ledger, mark)).count < least:
            continue
        reached, rows = copies.total("bytes") / copies.total("spent_ns"), copies.rows
        # Only what a copy at the full rate would save can be gained.
        moving_ns = rows["ns"][kinds_of(rows["label"]) == Kind.COPY].sum()
        lost = 1 - moving_ns * reached / rate / rows["ns"].sum()
        if ledger.matters(lost * rows["ns"].sum()):
            text = (
                f"{copies.count:,} {kind.replace('_', ' ')} of about {copies.usual_size} run at "
                f"{format_bytes(reached * 1e9)}/s"
            )
            yield copies.cause(kind, text, f"At {format_bytes(rate * 1e9)}/s they", advice, lost)


def copy_bound(ledger: Ledger) -> Iterator[Cause]:
    rows = ledger.rows(Filter((Category.COPIES,)))
    if not ledger.matters(rows["ns"].sum(), COPY_BOUND_SHARE):
        return
    label, _ = largest(rows, "label")
    owned = Filter((Category.COPIES,), labels=np.array([label]))
    rows = ledger.rows(owned)
    cost_ns, code = rows["ns"].sum(), name_code(ledger.run_index, rows)
    what = copies_text(ledger.results, rows) if kinds_of(label) == Kind.COPY else code.text
    ledger.charge(owned)
    yield Cause(
        kind="copy_bound",
        owned=owned,
        cost_ns=cost_ns,
        is_lasting=ledger.is_lasting(rows, cost_ns),
        ranks=None,
        site=code.site,
        describe=lambda ranks, _: f"copies hold {ranks} up for {format_ns(cost_ns)}: {what}",
        change=Shorten(owned),
        remedy="Doing without them",
        advice="Keep more data on the device, copy less of it, or use a narrower type.",
    )
