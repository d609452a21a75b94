"""Says what can be recorded on this machine and, for the rest, why not and what to do.

On a cluster, run it on a compute node.

example:
  srun -n 1 --gpus 1 mpitrace doctor
"""

import argparse

from mpitrace.commands.arguments import options as shared
from mpitrace.commands.output.terminal import print_csv, print_json
from mpitrace.commands.record import require_linux
from mpitrace.launch.doctor.examination import examine
from mpitrace.launch.options import choose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="the directory to check (default: out)"
    )
    parser.add_argument(
        "--timeout",
        type=shared.time_ns,
        default="20s",
        metavar="TIME",
        help="how long the checks may take (default: 20s)",
    )
    shared.add_format(parser)


def run(options: argparse.Namespace) -> int:
    require_linux()
    chosen = choose({"output": options.output} if options.output else {}, None)
    verdicts = examine(chosen, options.timeout)
    rows = [{"check": name.lower(), **verdict._asdict()} for name, verdict in verdicts.items()]
    if options.format == "json":
        print_json(rows)
    elif options.format == "csv":
        print_csv(list(rows[0]), rows)
    else:
        for name, (state, detail, advice) in verdicts.items():
            print(f"{name:9}{state:7}{detail}")
            if advice:
                print(f"{'':16}{advice}")
    return int("no" in (verdicts["recorder"].state, verdicts["disk"].state))
