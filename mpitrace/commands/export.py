"""Writes the run for other tools, with aligned times.

examples:
  mpitrace export out/ --to perfetto -o run.json.gz      (open it at ui.perfetto.dev)
  mpitrace export out/ --to csv -o tables/ --ranks 0-3 --window 1s:2s
"""

import argparse

from mpitrace.commands.arguments import options as shared
from mpitrace.commands.output import reports
from mpitrace.parallel.progress import Phase
from mpitrace.store.replacing import is_standard_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_inputs(parser)
    parser.add_argument("--to", required=True, choices=("perfetto", "csv"))
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="a file for perfetto (gzipped if it ends in .gz), a directory for csv",
    )
    shared.add_selection(parser, stage=True)


def run(options: argparse.Namespace) -> int:
    with shared.long_work(Phase.EXPORT):
        trace = shared.selected_trace(options)
        paths = trace.export(options.output, to=options.to)
    if not any(map(is_standard_output, paths)):
        print(*paths, sep="\n")
    reports.print_notices(trace.run)
    return 0
