"""Aligns the ranks' clocks, writes merged.h5 and timeline.html, and prints a summary.

examples:
  mpitrace merge out/
  mpitrace merge out/ -o page.html
  mpirun -n 64 mpitrace merge out/      (the ranks share the work; needs mpi4py)
"""

import argparse
import os
import sys
from contextlib import nullcontext
from pathlib import Path

from mpitrace.commands.arguments import options as shared
from mpitrace.commands.mpi_job import leading
from mpitrace.commands.output import reports
from mpitrace.merging.opening import output_directory
from mpitrace.parallel.progress import Phase
from mpitrace.readers.discovery.listing import PAGE_NAME
from mpitrace.trace import load, merge


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_inputs(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="DIR",
        help="where the results go (default: beside the inputs); or PAGE.html, for only the page",
    )
    page = parser.add_argument_group("what the page holds")
    shared.add_selection(page)
    page.add_argument("--redact", action="store_true", help="no hosts, paths or arguments")
    page.add_argument(
        "--max-html-size",
        type=shared.size,
        metavar="SIZE",
        help="beyond this it keeps an overview and the tables (default: 400MB)",
    )


def _names_a_page(output: str | None) -> bool:
    return bool(output and output.lower().endswith((".html", ".htm")) and not os.path.isdir(output))


def run(options: argparse.Namespace) -> int:
    with nullcontext(True) if options.workers else leading() as leads:
        if not leads:
            return 0
        with shared.long_work(Phase.PAGE):
            if _names_a_page(options.output):
                trace, page = load(*options.paths, **shared.choices(options)), Path(options.output)
            else:
                trace = merge(*options.paths, output=options.output, **shared.choices(options))
                page = output_directory(options.paths, options.output) / PAGE_NAME
            limits = {"redact": options.redact, "max_bytes": options.max_html_size}
            left_out = shared.select(trace, options).timeline(**limits).save(page)
    reports.print_overview(trace)
    reports.print_notices(trace.run, just_merged=True)
    if left_out:
        print(f"mpitrace: note: {left_out}", file=sys.stderr)
    print(f"\nTimeline: {page}")
    return 0
