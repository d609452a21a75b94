"""Runs a program and records its MPI calls and GPU work, into one file per rank.

Each option is also a variable (--max-size is MPITRACE_MAX_SIZE) and a key in a TOML file.
A flag wins over a variable, and that over the file.

example:
  mpirun -n 8 mpitrace -o out python app.py
"""

from __future__ import annotations

import os
import sys

from mpitrace.commands import COMMANDS
from mpitrace.errors import MpitraceError
from mpitrace.launch.job.attachment import find_program
from mpitrace.launch.options import DEFAULT_FILE, OPTIONS, OptionError, choose

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    import argparse

    parser.usage = "mpitrace [OPTION ...] PROGRAM [ARGUMENT ...]"
    add_options(parser)
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")


def add_options(parser: argparse.ArgumentParser) -> None:
    for name, (placeholder, _, purpose) in OPTIONS.items():
        flags = ["-o"] * (name == "output") + [f"--{name}"]
        parser.add_argument(*flags, dest=name, metavar=placeholder, help=purpose.replace("%", "%%"))
    parser.add_argument(
        "--config", metavar="FILE", help=f"a TOML file of options (default: {DEFAULT_FILE}, if any)"
    )


def run_if_plain(arguments: list[str]) -> int | None:
    """Spares every rank the time that argparse takes to load. None leaves the rest to argparse."""
    names = {"-o": "output"} | {f"--{name}": name for name in OPTIONS}
    flags = {}
    while len(arguments) > 2 and arguments[0] in names and not arguments[1].startswith("-"):
        flags[names[arguments[0]]], arguments = arguments[1], arguments[2:]
    if sys.platform != "linux" or not arguments or arguments[0].startswith("-"):
        return None
    try:
        chosen = choose(flags, None)
    except OptionError:
        return None
    return _record(arguments, chosen)


def run(options: argparse.Namespace) -> int:
    command = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not command:
        raise OptionError("name the program to run")
    if not _guess_command(command[0]) or find_program(command[0]):
        require_linux()
    flags = {name: text for name, text in vars(options).items() if text is not None}
    return _record(command, choose(flags, options.config))


def require_linux() -> None:
    if sys.platform != "linux":
        raise MpitraceError("recording needs Linux; record there, and read the trace here")


def _record(command: list[str], chosen: dict[str, str]) -> int:
    if not (program := find_program(command[0])):
        return _not_found(command[0])
    if not os.access(program, os.X_OK):
        return _refused(f"{command[0]}: it is not executable", 126)
    from mpitrace.launch.wrapper import record

    return record(command, chosen)


def _not_found(program: str) -> int:
    if program in COMMANDS:
        hint = f"; options go after the command, as in `mpitrace {program} OPTION ...`"
    else:
        guess = f"./{program}" if os.path.isfile(program) else _guess_command(program)
        hint = f"; did you mean {guess}?" if guess else ""
    return _refused(f"{program}: no such program{hint}", 127)


def _refused(why: str, status: int) -> int:
    """Ends as a shell would, and leaves no empty run behind to be taken for the newest."""
    from mpitrace.launch.job.claims import say_once

    say_once(f"mpitrace: cannot run {why}")
    return status


def _guess_command(word: str) -> str | None:
    from difflib import get_close_matches

    guesses = get_close_matches(word, [*COMMANDS, "--help", "--version"], 1)
    return f"`mpitrace {guesses[0]}`" if guesses else None
