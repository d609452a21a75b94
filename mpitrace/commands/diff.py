"""Compares two runs: the settings that changed, then what got slower or faster.

example:
  mpitrace diff before/ after/ --fail-above 5
"""

import argparse
import math
import sys
from pathlib import Path

from mpitrace.analysis.diff import regressions, unfit_to_pass
from mpitrace.commands.arguments import options as shared
from mpitrace.commands.output import reports, terminal
from mpitrace.errors import MpitraceError
from mpitrace.model.metadata import Row
from mpitrace.text.escaping import printable
from mpitrace.text.units import format_ns
from mpitrace.text.views import Column, View
from mpitrace.trace import Trace, load

SHOWN_ROWS = 25
SETTINGS = View("Settings", tuple(Column(it, it, "text") for it in ("setting", "before", "after")))
CHANGES = View(
    "Time per rank",
    (
        Column("name", "name", "name"),
        Column("kind", "kind", "text"),
        Column("before_ns", "before", "ns"),
        Column("after_ns", "after", "ns"),
        Column("change_ns", "change", "ns"),
        Column("change_share", "by", "share"),
        Column("before_count", "calls before", "count"),
        Column("after_count", "after", "count"),
    ),
)
SHOWN_CODE_ROWS = 5
_IN = Column("function", "function", "text"), Column("where", "at", "text")
CODE_CHANGES = {
    "sites": View("Call sites", (CHANGES.columns[0], *_IN, *CHANGES.columns[2:5])),
    "functions": View("Functions (sampled)", (*_IN, *CHANGES.columns[2:6])),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", type=Path, help="a run's directory, a merged file or a trace")
    parser.add_argument("after", type=Path, help="the run to compare it with")
    parser.add_argument(
        "--runs",
        type=int,
        nargs=2,
        default=(None, None),
        metavar="N",
        help="which run of each directory to take, counting from 1 (default: the newest)",
    )
    parser.add_argument(
        "--fail-above",
        type=_percent,
        metavar="PERCENT",
        help="exit with 1 if the run, or a part that matters, is slower by more than this",
    )
    shared.add_workers(parser)
    shared.add_selection(parser, stage=True)
    shared.add_format(parser)


def run(options: argparse.Namespace) -> int:
    paths = options.before, options.after
    with shared.long_work():
        before, after = (_side(*it, options) for it in zip(paths, options.runs, strict=True))
        result = before.diff(after)
    if options.format == "json":
        terminal.print_json(result)
    elif options.format == "csv":
        terminal.print_csv([column.key for column in CHANGES.columns], result["changes"])
    else:
        _print_text(result["settings"], result["run"], result["changes"])
        for key, view in CODE_CHANGES.items():
            if changed := [row for row in result[key][:SHOWN_CODE_ROWS] if row["change_ns"]]:
                print(f"\n{view.title}")
                terminal.print_table(view, changed)
    for path, trace in zip(paths, (before, after), strict=True):
        reports.print_notices(trace.run, f"{path}: ")
    slower = [] if options.fail_above is None else regressions(result, options.fail_above)
    for row in slower[:SHOWN_ROWS]:
        how = "is new" if row["change_share"] is None else f"is {row['change_share']:.1%} slower"
        name = printable(terminal.FORMATS["name"](row["name"]))
        print(
            f"mpitrace: regression: {name} {how} (+{format_ns(row['change_ns'])})", file=sys.stderr
        )
    if options.fail_above is not None and (
        fault := unfit_to_pass(before.run, after.run, after.processes)
    ):
        raise MpitraceError(f"{options.after} cannot pass the check: {fault}")
    return 1 if slower else 0


def _side(path: Path, number: int | None, options: argparse.Namespace) -> Trace:
    whole = load(path, run=number, workers=options.workers)
    trace = shared.select(whole, options)
    try:
        trace.efficiency()
    except MpitraceError as error:  # A choice that does not fit names neither run.
        raise MpitraceError(f"{path}: {error}") from error
    return trace


def _print_text(settings: list[Row], length: Row, rows: list[Row]) -> None:
    if settings:
        terminal.print_table(SETTINGS, settings)
    else:
        print("No setting changed.")
    by = "" if length["change_share"] is None else f" ({length['change_share']:+.1%})"
    before, after = format_ns(length["before_ns"]), format_ns(length["after_ns"])
    print(f"\nRun, start-up aside: {before} before, {after} after{by}")
    if changed := [
        row for row in rows if row["change_ns"] or row["before_count"] != row["after_count"]
    ]:
        print(f"\n{CHANGES.title}")
        terminal.print_table(CHANGES, changed[:SHOWN_ROWS])
    if more := len(changed[SHOWN_ROWS:]):
        print(f"… and {more:,} smaller changes (--format csv lists all)")


def _percent(text: str) -> float:
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not percent >= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage, as 5 or 2.5")
    return percent
