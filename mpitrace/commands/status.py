"""Shows where each rank of a running, hung or killed job is, and whom it is waiting for.

example:
  mpitrace status out/
"""

import argparse
import sys
import time
from pathlib import Path

from mpitrace.commands.arguments import options as shared
from mpitrace.commands.output.terminal import print_csv, print_json
from mpitrace.errors import MpitraceError
from mpitrace.merging.notices import about_missing_ranks
from mpitrace.readers.discovery.inputs import read_inputs
from mpitrace.status.job import JobStatus, job_status
from mpitrace.status.stacks import stack_lines
from mpitrace.text.escaping import printable
from mpitrace.text.units import counted, format_ns

#: A wrapper gives a sign of life at least every second; file servers may show it later.
STALE_NS = 10 * 10**9
MOST_LINES = 30
MOST_STACKS = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="DIR", help="where the job records or recorded"
    )
    shared.add_run(parser)
    shared.add_format(parser)


def run(options: argparse.Namespace) -> int:
    inputs = read_inputs(options.paths, options.run, {})
    processes = [recording.process for recording in inputs.recordings]
    if not any(process.token for process in processes):
        raise MpitraceError("status needs the directory that `mpitrace PROGRAM` records into")
    status = job_status(inputs.recordings)
    rows = status.rows()
    if options.format == "json":
        print_json({"ranks": rows, "causes": [it._asdict() for it in status.causes]})
    elif options.format == "csv":
        print_csv(list(rows[0]) if rows else [], rows)
    else:
        _print_text(status)
    sys.stdout.flush()
    for notice in [*about_missing_ranks(processes), *inputs.notices]:
        print(f"mpitrace: {notice.level}: {printable(notice.text)}", file=sys.stderr)
    return 0


def _print_text(status: JobStatus) -> None:
    processes = [it.recording.process for it in status.positions if not it.has_ended]
    seen_ns = max((it.end_ns + it.wall_offset_ns for it in processes), default=None)
    if seen_ns and time.time_ns() - seen_ns > STALE_NS:
        print(f"No sign of life for {format_ns(time.time_ns() - seen_ns)}; when last seen:")
    causes = [f"Cause: {cause.text}" for cause in status.causes]
    for lines in (status.lines(), causes):
        for line in lines[:MOST_LINES]:
            print(printable(line))
        if more := len(lines[MOST_LINES:]):
            print(f"… and {more:,} more (--format json)")
    stacks = stack_lines(status.stacks)
    for heading, *frames in stacks[:MOST_STACKS]:
        print(f"\n{heading}:", *(f"  {printable(frame)}" for frame in frames), sep="\n")
    if more := len(stacks[MOST_STACKS:]):
        print(f"\n… and {counted(more, 'other stack')} (--format json)")
