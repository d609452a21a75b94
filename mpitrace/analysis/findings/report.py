"""Proposes causes, and once they have been examined and replayed, writes them as findings."""

from typing import NamedTuple

import numpy as np

from mpitrace.analysis.findings.cause import Cause
from mpitrace.analysis.findings.examining import EVIDENCE, TOUCHED, WAITERS
from mpitrace.analysis.findings.ledger import LEAST_SHARE, Ledger
from mpitrace.analysis.findings.rules import copies, devices, system, waiting
from mpitrace.analysis.slices.aggregates import Aggregate
from mpitrace.analysis.slices.survey import Survey
from mpitrace.columns.frames import Frame
from mpitrace.model.metadata import Row
from mpitrace.store.merged_file import MergedFile
from mpitrace.text.names import short_name
from mpitrace.text.units import counted, format_ns, format_ranks

MOST_MISSING_RANKS = 100_000
#: Each takes a replay of its own.
MOST_CAUSES = 12


class _Waiting(NamedTuple):
    text: str
    ranks: set[int]
    #: The names of the calls in the text.
    calls: list[int]


_NOBODY = _Waiting("", set(), [])


def find_causes(ledger: Ledger, survey: Survey) -> list[Cause]:
    """The most specific rules claim their time first."""
    causes = [
        *devices.throttled(ledger),
        *devices.contention(ledger, survey),
        *copies.staged(ledger),
        *copies.round_trips(ledger),
        *copies.slow(ledger, survey),
        *devices.launch_bound(ledger),
        *waiting.late_ranks(ledger),
        *system.cpu_starved(ledger),
        *devices.drains(ledger),
        *devices.host_bound(ledger),
        *copies.copy_bound(ledger),
        *system.exposed_communication(ledger),
    ]
    return sorted(causes, key=lambda it: -it.cost_ns)[:MOST_CAUSES]


def findings_tables(
    ledger: Ledger, causes: list[Cause], gains_ns: list[int]
) -> dict[str, list[Row]]:
    """By falling gain, after `incomplete`."""
    findings = _incomplete(ledger.results.merged)
    minor: list[Row] = []
    for number in np.argsort(-np.array(gains_ns, np.int64), kind="stable").tolist():
        cause, gain_ns = causes[number], max(gains_ns[number], 0)
        if finding := _finding(ledger, number, cause, gain_ns):
            is_major = cause.is_lasting and ledger.matters(gain_ns)
            (findings if is_major else minor).append(finding)
    return {"findings": findings, "minor_findings": minor}


def _finding(ledger: Ledger, number: int, cause: Cause, gain_ns: int) -> Row | None:
    """None for a cause that the selected ranks neither have nor wait for."""
    run_index = ledger.run_index

    def own(aggregate: Aggregate) -> Frame:
        rows = ledger.results.aggregates[aggregate]
        return rows.compress(rows["cause"] == number)

    touched = own(TOUCHED)
    by_rank = touched["ns"] >= waiting.FAIR_SHARE * touched["ns"].max(initial=0)
    ranks = cause.ranks or run_index.ranks[touched["rank"][by_rank]].tolist()
    waiting_text, waiters, calls = (
        _waiting(ledger, own(WAITERS), cause) if cause.lateness else _NOBODY
    )
    if ledger.results.ranks.isdisjoint({*ranks, *waiters}) or not len(evidence := own(EVIDENCE)):
        return None
    text = f"{cause.describe(format_ranks(ranks), waiting_text)}. {cause.remedy} would gain "
    text += ledger.share_text(gain_ns) if gain_ns else "nothing, as other work then bounds the run"
    if not cause.is_lasting and ledger.matters(gain_ns):
        text += f", though it takes under {LEAST_SHARE:.0%} of the time after the ranks first meet"
    shown = max(evidence.rows(), key=lambda it: (it["name"] in calls, it["merit"]))
    return {
        "kind": cause.kind,
        "ranks": ranks,
        "cost_ns": round(cause.cost_ns),
        "share": float(cause.cost_ns / max(ledger.window_ns, 1)),
        "gain_ns": gain_ns,
        "gain_share": gain_ns / max(ledger.window_ns, 1),
        "site": cause.site,
        "text": text[0].upper() + text[1:],
        "advice": cause.advice,
        "evidence": {
            "start_ns": shown["start_ns"],
            "end_ns": shown["end_ns"],
            "tracks": list(dict.fromkeys([shown["track"], shown["waiter"]])),
        },
        "waiting_ranks": sorted(waiters),
    }


def _waiting(ledger: Ledger, waits: Frame, cause: Cause) -> _Waiting:
    """Its figures count only the waits in the calls that it names."""
    run_index = ledger.run_index
    if not len(waits) or not cause.lateness:
        return _NOBODY
    is_named = np.isin(run_index.ranks[waits["rank"]], cause.ranks or [])
    waits = waits if is_named.all() else waits.compress(~is_named)
    by_name = waits.only("name", "ns").folded("name")
    order = np.argsort(-by_name["ns"], kind="stable")
    names = by_name["name"][order[: 1 + (by_name["ns"].max() < 0.9 * by_name["ns"].sum())]]
    by_rank = waits.compress(np.isin(waits["name"], names)).folded("rank")
    by_rank = by_rank.compress(by_rank["ns"] >= 0.1 * by_rank["ns"].max())
    ranks, (least_ns, most_ns) = (
        run_index.ranks[by_rank["rank"]].tolist(),
        cause.lateness.share * np.array([by_rank["ns"].min(), by_rank["ns"].max()]),
    )
    calls = " and ".join(dict.fromkeys(short_name(run_index.names[it]) for it in names))
    whom = "each other" if is_named.all() else format_ranks(ranks)
    whom = counted(len(ranks), "rank") if len(ranks) > 1 and not is_named.all() else whom
    time = f"up to {format_ns(most_ns)}" if least_ns < 0.9 * most_ns else format_ns(least_ns)
    text = f", and kept {whom} waiting in {calls} for {time}{' each' * (len(ranks) > 1)}"
    return _Waiting(text, set(ranks), names.tolist())


def _incomplete(merged: MergedFile) -> list[Row]:
    warnings = [notice.text for notice in merged.run.notices if notice.level == "warning"]
    if not warnings:
        return []
    results = {process.rank for process in merged.processes}
    results -= {process.rank for process in merged.processes if not process.complete}
    expected = set(range(min(merged.run.world_size or 0, MOST_MISSING_RANKS)))
    expected |= {process.rank or 0 for process in merged.processes}
    more = f"; and {len(warnings) - 2} more" if warnings[2:] else ""
    return [
        {
            "kind": "incomplete",
            "ranks": sorted(expected - results),
            "cost_ns": 0,
            "share": 0.0,
            "gain_ns": None,
            "gain_share": None,
            "site": None,
            "text": f"The trace is incomplete: {'; '.join(warnings[:2])}{more}",
            "advice": "Every figure covers only what was recorded.",
            "evidence": None,
            "waiting_ranks": [],
        }
    ]
