"""Causes in ranks that keep other ranks waiting."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mpitrace.analysis.budget.categories import WORK, Category
from mpitrace.analysis.budget.naming import NEARLY_ALL, codes_of, largest, name_code
from mpitrace.analysis.findings.cause import (
    Cause,
    Change,
    Filter,
    Lateness,
    Shorten,
    Spread,
    StopWaiting,
)
from mpitrace.analysis.findings.ledger import Ledger
from mpitrace.analysis.findings.marks.lateness import few_of
from mpitrace.analysis.findings.marks.mark import Mark
from mpitrace.analysis.findings.rules.excess import (
    AWAITED,
    HARDLY,
    MOSTLY,
    Blame,
    Loads,
    find_blame,
)
from mpitrace.analysis.slices.labels import NOT_BEGUN
from mpitrace.analysis.tables.totals import TOTALS, of_kind
from mpitrace.analysis.tables.wait_tables import WAITS
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import positions_of
from mpitrace.model.events import Floats, Integers, Mask
from mpitrace.model.layout import Kind, Wait
from mpitrace.text.cpus import crowding
from mpitrace.text.units import format_ns, format_ranks

#: A rank is named if it caused this much of what the worst one did.
FAIR_SHARE = 0.2
#: An excess that explains less of a rank's lateness than this is not passed off as all of it.
ALL_BUT_NOISE = 0.8
PAIR_KINDS = Wait.LATE_SENDER, Wait.LATE_RECEIVER


def late_ranks(ledger: Ledger) -> Iterator[Cause]:
    if not ledger.matters(ledger.rows(AWAITED)["ns"].sum()):
        return
    loads = Loads(ledger)
    blames = [_without_followers(ledger, loads, it) for it in find_blame(ledger, loads)]
    blames = [it for it in blames if ledger.matters(it.ns.sum())]
    causes = [_cause_of(ledger, loads, it) for it in blames]
    with_more_work: list[list[int] | None] = []
    for cause, blame in zip(causes, blames, strict=True):
        ledger.charge(cause.owned, blame.ns)
        if blame.is_excess:
            with_more_work += [[rank] for rank in cause.ranks or []]
        elif cause.kind == "straggler" and cause.ranks in with_more_work:
            continue  # It would say that this rank has no more work than the others.
        if _follows_wrong_order(ledger, loads, cause, causes):
            continue
        yield cause


def _follows_wrong_order(ledger: Ledger, loads: Loads, cause: Cause, causes: list[Cause]) -> bool:
    """Whether these ranks are late only by what they waited for a message that could be in time."""
    ranks, waits = ledger.run_index.ranks, ledger.results.aggregates[WAITS]
    partners = [
        rank for it in causes if isinstance(it.change, StopWaiting) for rank in it.ranks or []
    ]
    named = np.isin(ranks, cause.ranks or [])
    held = named[waits["rank"]] & np.isin(waits["kind"], PAIR_KINDS)
    held &= np.append(np.isin(ranks, partners), False)[waits["cause"]]
    return (
        cause.kind == "straggler"
        and waits["total_ns"][held].sum() >= MOSTLY * cause.cost_ns
        and not _has_more_work(loads, named, cause.cost_ns)
    )


def _without_followers(ledger: Ledger, loads: Loads, blame: Blame) -> Blame:
    """With equal work, a rank that waited for a late message is then late itself, but no cause."""
    tracks = np.isin(ledger.run_index.rank_of_track, blame.ranks)
    late = ledger.rows(AWAITED._replace(tracks=tracks))
    awaited_ns = np.bincount(late["rank"], late["ns"], loads.size)
    for kind in () if blame.is_excess else PAIR_KINDS:
        by_one_ns = np.bincount(late["rank"], _awaited_by_one_ns(late, kind), loads.size)
        is_partner = by_one_ns > awaited_ns / 2
        if (share := awaited_ns[is_partner].sum() / max(awaited_ns.sum(), 1)) >= HARDLY:
            own = late.compress(is_partner[late["rank"]])
            kept = np.isin(blame.codes, codes_of(ledger.run_index, own))
            if (kept_ns := blame.ns[kept].sum()) > 0:
                ns = blame.ns[kept] * min(share * blame.ns.sum() / kept_ns, 1)
                return Blame(np.flatnonzero(is_partner), blame.codes[kept], ns, False)
    return blame


class _Story(NamedTuple):
    """What the late ranks did, to be followed by the code; and what to do about it."""

    what: str
    change: Change
    remedy: str
    advice: str
    has_code: bool = True


def _cause_of(ledger: Ledger, loads: Loads, blame: Blame) -> Cause:
    run_index, cost_ns = ledger.run_index, float(blame.ns.sum())
    owned = Filter(WORK, tracks=np.isin(run_index.rank_of_track, blame.ranks), codes=blame.codes)
    lateness, late = _lateness(ledger, owned, cost_ns)
    by_rank = np.bincount(late["rank"], late["ns"], loads.size)
    named, pair_kind = by_rank >= FAIR_SHARE * by_rank.max(), _pair_kind(late)
    rows = _weighted(ledger, ledger.rows(owned), blame)
    kind = pair_kind.name.lower() if pair_kind else "straggler"
    foremost = blame.codes[[blame.ns.argmax()]]

    if largest(rows, "label")[0] == NOT_BEGUN:
        story = _late_start()
    elif blame.is_excess:
        # Of several equally heavy ranks, the path may follow only one.
        spent_ns = loads.in_codes(
            foremost if blame.ns.max() >= NEARLY_ALL * cost_ns else blame.codes
        )
        heavy, are_few = _heavy(spent_ns, loads.workers)
        waits_little, few_wait_little = _heavy(-loads.waited_ns, loads.workers)
        named |= heavy & waits_little & (heavy & named).any()
        if not (are_few or few_wait_little or pair_kind):
            kind = "imbalance"
            cost_ns = min(cost_ns, spent_ns.max() - spent_ns[loads.workers].mean())
        what, more_ns = _excess(ledger, kind, spent_ns, named, loads.workers)
        hidden = _hidden_extra_work(ledger, loads, named)
        if blame.is_extra and hidden.max() < NEARLY_ALL:
            story = _extra_job(what, owned._replace(tracks=named[run_index.rank_of_track]))
        else:
            story = _more_work(what, ledger, loads, named)
            if named.sum() == 1 and more_ns < ALL_BUT_NOISE * cost_ns:
                what = f"fell behind by {format_ns(cost_ns)} in all, {what}"
                story = story._replace(what=what, remedy="Evening out all of that")
            if kind != "imbalance" and hidden.max() >= MOSTLY:
                story = _more_work(what, ledger, loads, named | (hidden >= MOSTLY))
                story = story._replace(remedy="Evening out the work of all ranks")
    else:
        story = _in_turn(loads) if named.sum() > 1 else _behind(loads)
    if pair_kind and not _has_more_work(loads, named, cost_ns):
        story = _wrong_order(ledger, pair_kind, named)

    code, advice = name_code(run_index, rows), story.advice
    what = story.what + code.after_time * story.has_code
    if not run_index.knows_cpu_use and (crowded := crowding(ledger.results.merged.processes)):
        advice += f" But {crowded}, so a rank may just be waiting for its turn."
    return Cause(
        kind=kind,
        owned=owned,
        cost_ns=cost_ns,
        is_lasting=ledger.is_lasting(late, cost_ns),
        ranks=run_index.ranks[named].tolist(),
        site=code.site,
        describe=lambda ranks, waiting: f"{ranks} {what}{waiting}",
        change=story.change,
        remedy=story.remedy,
        advice=advice,
        lateness=lateness,
        foremost=owned._replace(codes=foremost),
    )


def _late_start() -> _Story:
    return _Story(
        "began to record later than the others",
        Shorten(Filter((Category.UNRECORDED,), labels=np.array([NOT_BEGUN]))),
        "Beginning all ranks together",
        "Record several steps, to see whether it is always late, and why.",
        has_code=False,
    )


def _more_work(what: str, ledger: Ledger, loads: Loads, named: Mask) -> _Story:
    ranks = format_ranks(ledger.run_index.ranks[named].tolist())
    advice = f"To get there, move work from {ranks} to the others."
    return _Story(what, Spread(loads.workers), "Spreading that evenly", advice)


def _extra_job(what: str, segments: Filter) -> _Story:
    advice = (
        "Do it less often, or let a thread do it beside the main work; sharing it out gains less."
    )
    return _Story(what, Shorten(segments), "Taking that off the path", advice)


def _in_turn(loads: Loads) -> _Story:
    advice = "Even out that time, or synchronise less often, so that the delays average out."
    return _Story(
        "were last in turn, after extra time", Spread(loads.workers), "Even steps", advice
    )


def _behind(loads: Loads) -> _Story:
    return _Story(
        "had no more work than the others, but was behind with its time",
        Spread(loads.workers),
        "Keeping up",
        "Let the others do their own work at the same time, or find what delays its start.",
    )


def _wrong_order(ledger: Ledger, kind: Wait, named: Mask) -> _Story:
    did, doing = ("sent", "Sending") if kind == Wait.LATE_SENDER else ("received", "Receiving")
    change = StopWaiting(kind, named[ledger.run_index.rank_of_track])
    return _Story(
        f"{did} only after time", change, f"{doing} in time", _reordering(ledger, kind, named)
    )


def _lateness(ledger: Ledger, owned: Filter, cost_ns: float) -> tuple[Lateness, Frame]:
    """Others may have waited during the blamed code itself, or only during what followed."""
    for segments in (owned._replace(marks=AWAITED.marks), AWAITED._replace(tracks=owned.tracks)):
        if (late := ledger.rows(segments))["ns"].sum() >= 0.9 * cost_ns:
            break
    return Lateness(segments, min(cost_ns / max(ledger.whole_ns(segments), 1), 1)), late


def _weighted(ledger: Ledger, rows: Frame, blame: Blame) -> Frame:
    """So that each piece of code has the time that it is blamed for."""
    at = positions_of(codes_of(ledger.run_index, rows), blame.codes)
    rows["ns"] = rows["ns"] * blame.ns[at] / np.bincount(at, rows["ns"])[at]
    return rows


def _awaited_by_one_ns(late: Frame, kind: Wait) -> Floats:
    """A rank that several wait for at once is no partner's problem, but a straggler."""
    wanted = Mark[kind.name]
    return late["ns"] * (late["marks"] & int(wanted | Mark.BY_SEVERAL | Mark.MOST_WAIT) == wanted)


def _pair_kind(late: Frame) -> Wait | None:
    half_ns = late["ns"].sum() / 2
    return next((it for it in PAIR_KINDS if _awaited_by_one_ns(late, it).sum() > half_ns), None)


def _heavy(spent_ns: Floats, workers: Mask) -> tuple[Mask, bool]:
    """The ranks with more than their share, and whether those are a few that stand apart."""
    falling = np.sort(spent_ns[workers])[::-1]
    drops = -np.diff(falling)[: few_of(len(falling))]
    if len(drops) and drops.max() >= MOSTLY * (falling[0] - falling[-1]):
        return workers & (spent_ns >= falling[drops.argmax()]), True
    above_mean_ns = spent_ns - falling.mean()
    return workers & (above_mean_ns > FAIR_SHARE * above_mean_ns[workers].max()), False


def _excess(
    ledger: Ledger, kind: str, spent_ns: Floats, named: Mask, workers: Mask
) -> tuple[str, float]:
    """How much more time the named ranks spent than the rest: in words, and as a figure."""
    others = workers & ~named if (workers & ~named).any() else workers
    if kind == "imbalance":
        least = np.flatnonzero(others)[spent_ns[others].argmin()]
        more_ns, rank = spent_ns[named].max() - spent_ns[least], ledger.run_index.ranks[least]
        return f"spent up to {format_ns(more_ns)} more than rank {rank}", more_ns
    more_ns = max(spent_ns[named].mean() - spent_ns[others].mean(), 0)
    whom = "the others" if others.sum() > 1 else f"rank {ledger.run_index.ranks[others][0]}"
    return f"spent {format_ns(more_ns)} more than {whom}", more_ns


def _hidden_extra_work(ledger: Ledger, loads: Loads, named: Mask) -> Floats:
    """By rank: its extra work as a share of the named ranks'. Zero unless it is heavy too, yet
    hardly waited for, because the named ranks arrive later still."""
    extra_ns = loads.busy_ns - loads.busy_ns[loads.workers].min()
    tracks = ledger.run_index.rank_of_track
    heavy = np.flatnonzero(~named & (extra_ns >= MOSTLY * extra_ns[named].max()))
    awaited_ns = ledger.whole_ns(AWAITED._replace(tracks=np.isin(tracks, heavy)))
    shares = np.zeros(loads.size)
    if awaited_ns < HARDLY * extra_ns[heavy].sum() and ledger.matters(extra_ns[named].max()):
        shares[heavy] = extra_ns[heavy] / extra_ns[named].max()
    return shares


def _has_more_work(loads: Loads, named: Mask, cost_ns: float) -> bool:
    """Then no order of calls makes up for it."""
    others = loads.workers & ~named
    more_ns = loads.busy_ns[named].mean() - loads.busy_ns[others].mean() if others.any() else 0
    return bool(more_ns >= MOSTLY * cost_ns)


def _reordering(ledger: Ledger, kind: Wait, named: Mask) -> str:
    """It never recommends a call that the program already makes."""
    ranks: Integers = ledger.run_index.ranks[named]
    calls = of_kind(ledger.results.aggregates[TOTALS], Kind.MPI)
    late, waiting = (
        {ledger.run_index.names[it] for it in np.unique(calls["key"][chosen])}
        for chosen in (np.isin(calls["rank"], ranks), ~np.isin(calls["rank"], ranks))
    )
    if kind == Wait.LATE_SENDER:
        if waiting & {"MPI_Irecv", "MPI_Recv_init"} or not waiting:
            return "Send before that work, or give the receiver more to do before it waits."
        return "Send before that work, or let the receiver work between MPI_Irecv and its wait."
    if late & {"MPI_Irecv", "MPI_Recv_init"}:
        return "Complete the receive before that work, or let the sender wait only after its own."
    return "Post the receive before that work, with MPI_Irecv."
