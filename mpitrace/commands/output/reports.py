"""Prints what several commands say about a trace: its overview, findings and notices."""

import shlex
import sys

from mpitrace.commands.output.terminal import WIDTH, print_table, print_wrapped
from mpitrace.model.metadata import Row, Run, standing_notices
from mpitrace.text.cutting import cut
from mpitrace.text.escaping import printable
from mpitrace.text.units import counted, format_ns
from mpitrace.text.views import View, device_word, view_for, why_none
from mpitrace.trace import Trace

OVERVIEW_ROWS, OVERVIEW_FINDINGS, MOST_NOTICES = 8, 3, 20


def print_overview(trace: Trace) -> None:
    run = trace.run
    facts = [counted(run.ranks, "rank"), counted(len(trace.gpus), device_word(trace.gpus))]
    facts += [counted(len(run.hosts), "host")] if run.hosts else []
    facts += [format_ns(run.duration_ns), counted(run.events, "event")]
    if run.command:
        print(cut(printable(shlex.join(run.command)), WIDTH))
    print(", ".join(facts) + ("" if run.complete else " (INCOMPLETE)"))
    print()
    print_verdict(trace)
    for by in ("kernel", "copy", "mpi", "gpu"):
        print_top(trace, by, OVERVIEW_ROWS, leaving_out=("shape", "occupancy"))
    print()
    if run.sends or run.receives or (run.collectives and run.messages is not None):
        posted = f"{counted(run.sends or 0, 'send')}, {counted(run.receives or 0, 'receive')}"
        collectives = counted(run.collectives or 0, "collective")
        print(f"Messages: {posted}, {run.messages:,} matched; {collectives}")
    print_wrapped("Clocks:   ", run.clock_text)
    lost = "nothing" if run.complete else "see the warnings"
    if events := sum(row["lost"] for row in trace.summary("rank")):
        lost = counted(events, "event")
    print(f"Lost:     {lost}\n")
    print_findings(trace, OVERVIEW_FINDINGS)


def print_top(trace: Trace, by: str, count: int, leaving_out: tuple[str, ...] = ()) -> None:
    title, columns = view_for(by, trace.gpus)
    if rows := trace.summary(by):
        print(f"\n{title}")
        print_table(
            View(title, tuple(it for it in columns if it.key not in leaving_out)), rows[:count]
        )
        if more := len(rows[count:]):
            print(f"… and {more:,} more (mpitrace summary --by {by})")


def print_verdict(trace: Trace, always_steps: bool = False) -> None:
    verdict, steps = trace.verdict(), trace.steps()
    print_wrapped("Verdict:  ", f"{verdict['text']}.")
    print_wrapped("Waiting:  ", f"{verdict['waiting_text']}.")
    shares = [
        f"{it['category']} {it['share']:.0%}" for it in trace.budget() if it["share"] >= 0.005
    ]
    if shares:
        print_wrapped("Budget:   ", ", ".join(shares))
    if steps["count"] or always_steps:
        print_wrapped("Steps:    ", f"{steps['text']}.")


def print_findings(trace: Trace, most: int | None = None) -> None:
    findings = trace.findings()
    print("Findings" if findings else f"Findings: none; {why_none(trace.run, trace.processes)}")
    for number, finding in enumerate(findings[:most], start=1):
        print_wrapped(f"{number}. ", f"{finding['text']}. {finding['advice']}")
    if more := len(findings) - len(findings[:most]):
        print(f"… and {more} more (mpitrace analyze)")


def print_efficiency(efficiency: Row) -> None:
    if efficiency["parallel"] is not None:
        print(
            "\nEfficiency: {parallel:.0%} = load balance {load_balance:.0%} × "
            "communication {communication:.0%}".format_map(efficiency)
        )
    if efficiency.get("transfer") is not None:
        print(
            "Communication: {communication:.0%} = serialisation {serialisation:.0%} × "
            "transfer {transfer:.0%}".format_map(efficiency)
        )


def print_notices(run: Run, prefix: str = "", just_merged: bool = False) -> None:
    sys.stdout.flush()
    notices = run.notices if just_merged else standing_notices(run)
    for notice in notices[:MOST_NOTICES]:
        print(f"mpitrace: {notice.level}: {printable(prefix + notice.text)}", file=sys.stderr)
    if more := len(notices[MOST_NOTICES:]):
        print(f"mpitrace: … and {more:,} more, which the page lists", file=sys.stderr)
