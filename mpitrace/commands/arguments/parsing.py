"""argparse, with mistakes told in few words and once for a job."""

import argparse
from difflib import get_close_matches
from typing import NoReturn


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(
            prog,
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        options, unknown = self.parse_known_args(arguments)
        if unknown:
            word = unknown[0].partition("=")[0]
            guesses = get_close_matches(word, self._option_string_actions, 1, 0.7)
            hint = f"; did you mean {guesses[0]}?" if guesses else ""
            self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        return options

    def error(self, message: str) -> NoReturn:
        from mpitrace.launch.job.claims import say_once

        say_once(f"{self.prog}: error: {message}\n`{self.prog} --help` lists the options.")
        raise SystemExit(2)
