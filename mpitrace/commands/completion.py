"""Prints a script with which a shell completes mpitrace's commands, options and paths.

examples:
  mpitrace completion bash > ~/.local/share/bash-completion/completions/mpitrace
  mpitrace completion zsh > ~/.zfunc/_mpitrace      (any directory in $fpath)
"""

import argparse
import importlib

from mpitrace.commands import COMMANDS

#: shtab knows nothing of a default command, whose arguments are mostly files.
_ELSE_FILES = {
    "bash": "compopt -o default mpitrace",
    "zsh": "[[ $zsh_eval_context[-1] == eval ]] || (( compstate[nmatches] )) || _files",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=list(_ELSE_FILES), help="the shell that reads it")


def run(options: argparse.Namespace) -> int:
    import shtab

    from mpitrace.commands.record import add_options

    whole = argparse.ArgumentParser("mpitrace")
    whole.add_argument("--version", action="version", help="print the version")
    add_options(whole)
    commands = whole.add_subparsers()
    for name, purpose in COMMANDS.items():
        parser = commands.add_parser(name, help=purpose)
        importlib.import_module(f"mpitrace.commands.{name}").add_arguments(parser)
    for parser in (whole, *commands.choices.values()):
        for action in parser._actions:
            is_path = not action.option_strings or action.metavar in ("DIR", "FILE", "OUT")
            if is_path and not action.choices:
                vars(action)["complete"] = shtab.DIR if action.metavar == "DIR" else shtab.FILE
    print(shtab.complete(whole, options.shell), _ELSE_FILES[options.shell], sep="\n")
    return 0
