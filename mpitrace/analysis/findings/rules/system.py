"""Causes that lie outside the program's own code: the CPUs, and the network."""

from collections.abc import Iterator

import numpy as np

from mpitrace.analysis.budget.categories import Category
from mpitrace.analysis.budget.naming import MOST, largest, name_code
from mpitrace.analysis.findings.cause import Cause, Filter, Shorten
from mpitrace.analysis.findings.ledger import Ledger
from mpitrace.analysis.findings.marks.mark import Mark
from mpitrace.analysis.slices.labels import label_of
from mpitrace.analysis.tables import summary
from mpitrace.analysis.tables.doubts import cannot_see_partners
from mpitrace.model.calls import Does, roles_of
from mpitrace.text.cpus import crowding
from mpitrace.text.units import format_bytes, format_ns

#: Every parallel program communicates; that is a cause from this share of the run on.
COMMUNICATION_SHARE = 0.15
#: Latency, not size, sets the time of a call that sends no more than this.
SMALL_MESSAGE_BYTES, MANY_CALLS = 4096, 100


def cpu_starved(ledger: Ledger) -> Iterator[Cause]:
    # Ranks compete for CPUs while they load their libraries, which says little about the rest.
    owned = Filter((Category.DESCHEDULED,), Mark.IN_WINDOW | Mark.SETTLED)
    if not (is_lasting := ledger.matters(ledger.rows(owned)["ns"].sum())):
        owned = owned._replace(marks=Mark.IN_WINDOW)
    if not ledger.matters(cost_ns := ledger.rows(owned)["ns"].sum()):
        return
    crowded = crowding(ledger.results.merged.processes)
    yield Cause(
        kind="cpu_starved",
        owned=owned,
        cost_ns=cost_ns,
        is_lasting=is_lasting,
        ranks=None,
        site=None,
        describe=lambda ranks, _: (
            f"for {format_ns(cost_ns)} the run stood still because on {ranks} a thread was ready "
            f"but had no CPU{f'; {crowded}' if crowded else ''}"
        ),
        change=Shorten(owned),
        remedy="A CPU for each",
        advice="Run fewer ranks or threads on a host, or give the job more CPUs."
        if crowded
        else "Look for other busy processes, too many threads, or ranks bound to the same CPU.",
    )


def exposed_communication(ledger: Ledger) -> Iterator[Cause]:
    owned = Filter((Category.COMMUNICATION,))
    rows = ledger.rows(owned)
    if not ledger.matters(rows["ns"].sum(), COMMUNICATION_SHARE):
        return
    # A transfer also stands still while its other end has no CPU.
    if 2 * ledger.whole_ns(Filter((Category.DESCHEDULED,))) > rows["ns"].sum():
        return
    label, share = largest(rows, "label")
    if share >= MOST:
        rows = ledger.rows(owned := owned._replace(labels=np.array([label])))
    cost_ns, code = rows["ns"].sum(), name_code(ledger.run_index, rows)
    text = f"{format_ns(cost_ns)} go to communication{code.after_time}, "
    if cannot_see_partners(ledger.results):
        text += "and the trace cannot tell how much of that is waiting for partners"
    else:
        text += "once all partners have arrived"
    advice = "Move less data, or give the ranks more work to do while it moves."
    name = label_of(ledger.run_index.names, label).name
    if Does.POLL in roles_of(name):
        advice = "Poll less often, or move less data."
    for call in summary.mpi_rows(ledger.results):
        size = (call["bytes"] or 0) / max(call["count"], 1)
        is_sized = bool(call["bytes"]) or name == "MPI_Barrier"
        if call["name"] == name and is_sized:
            text += f". The {call['count']:,} calls of {name}"
            text += f" send {format_bytes(size)} on average" if size else " only synchronise"
            if size <= SMALL_MESSAGE_BYTES and call["count"] >= MANY_CALLS:
                advice = "Make fewer of these calls: combine several into one."
    ledger.charge(owned)
    yield Cause(
        kind="exposed_communication",
        owned=owned,
        cost_ns=cost_ns,
        is_lasting=ledger.is_lasting(rows, cost_ns),
        ranks=None,
        site=code.site,
        describe=lambda *_: text,
        change=Shorten(owned),
        remedy="At best, avoiding or hiding that",
        advice=advice,
    )
