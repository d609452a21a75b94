"""The command line. Each command is a module with `add_arguments` and `run`."""

import importlib
import sys

from mpitrace.errors import MpitraceError
from mpitrace.version import __version__

COMMANDS = {
    "record": "record one rank; the default, so the word can be left out",
    "merge": "align the ranks, write merged.h5 and timeline.html, and print a summary",
    "summary": "print one summary table",
    "analyze": "say why the run is slow: findings, waits and the critical path",
    "diff": "say what changed between two runs",
    "export": "write the run for Perfetto, or as CSV tables",
    "status": "show where each rank of a running or hung job is, and why it waits",
    "doctor": "say what can be recorded here, and why not the rest",
    "completion": "print a script with which bash or zsh completes these commands",
}

USAGE = f"""\
usage: mpitrace [-o DIR] PROGRAM [ARGUMENT ...]
       mpitrace COMMAND ...

One timeline of every rank's kernels, copies and MPI calls.

commands:
{chr(10).join(f"  {name:11} {purpose}" for name, purpose in COMMANDS.items())}

example:
  mpirun -n 8 mpitrace python app.py
  mpitrace merge out/

`mpitrace COMMAND --help` lists a command's options."""


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments:
        print(USAGE, file=sys.stderr)
        return 2
    if arguments[0] in ("-h", "--help", "--version"):
        from mpitrace.commands.output.streams import guard_streams

        guard_streams()
        print(f"mpitrace {__version__}" if arguments[0] == "--version" else USAGE)
        return 0
    name, *rest = arguments if arguments[0] in COMMANDS else ["record", *arguments]
    try:
        return _run(name, rest)
    except KeyboardInterrupt:
        return 130


def _run(name: str, rest: list[str]) -> int:
    # Only the chosen command is imported: `record` must start without numpy.
    command = importlib.import_module(f"mpitrace.commands.{name}")
    if name == "record" and (ending := command.run_if_plain(rest)) is not None:
        return ending
    from mpitrace.commands.arguments.parsing import Parser
    from mpitrace.commands.output.streams import guard_streams
    from mpitrace.launch.options import OptionError
    from mpitrace.text.escaping import printable

    guard_streams()
    parser = Parser(f"mpitrace {name}", command.__doc__)
    command.add_arguments(parser)
    try:
        status: int = command.run(parser.parse(rest))
        sys.stdout.flush()
    except OptionError as error:
        parser.error(str(error))
    except MpitraceError as error:
        print(f"mpitrace: {printable(str(error))}", file=sys.stderr)
        return 1
    except MemoryError:
        print("mpitrace: out of memory; try fewer processes with --workers", file=sys.stderr)
        return 1
    except BrokenPipeError:  # From an output file that is a pipe, as with `-o /dev/stdout`.
        return 0
    except OSError as error:  # As when a directory on the way cannot be entered.
        about = f"cannot use {error.filename}: " if error.filename else ""
        print(f"mpitrace: {printable(about)}{error.strerror or error}", file=sys.stderr)
        return 1
    return status
