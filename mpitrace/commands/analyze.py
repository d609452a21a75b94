"""Says why the run is slow: findings, waits with their root causes, and the critical path.

example:
  mpitrace analyze out/ --stage solve
"""

import argparse

from mpitrace.commands.arguments import options as shared
from mpitrace.commands.output import reports, terminal

SHOWN_ROWS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_inputs(parser)
    shared.add_selection(parser, stage=True)
    shared.add_format(parser)


def run(options: argparse.Namespace) -> int:
    with shared.long_work():
        trace = shared.selected_trace(options)
        findings = trace.findings()
    if options.format == "json":
        terminal.print_json(
            {
                "findings": findings,
                "minor_findings": trace.minor_findings(),
                "waits": trace.summary("wait"),
                "critical_path": trace.summary("path"),
                "efficiency": trace.efficiency(),
            }
        )
    elif options.format == "csv":
        terminal.print_csv(["kind", "ranks", "cost_ns", "share", "text", "advice"], findings)
    else:
        reports.print_findings(trace)
        for finding in trace.minor_findings():
            terminal.print_wrapped("Too small to matter: ", f"{finding['text']}.")
        reports.print_efficiency(trace.efficiency())
        for by in ("wait", "path", "breakdown"):
            reports.print_top(trace, by, SHOWN_ROWS)
    reports.print_notices(trace.run)
    return 0
