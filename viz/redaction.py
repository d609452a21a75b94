"""Keeps hosts, paths and arguments out of a page that is to be passed on."""

import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from mpitrace.model.metadata import Row

_HIDDEN_KEYS = frozenset({"uuid", "command"})
_HOST_LIKE = r"[\w-]+(?:\.[\w-]+)*"
_ANY_PATH = re.compile(r"""[^\s"'(=,]*/[^\s"'),;]*""")
#: In the name of an event a lone slash is usually no path: `forward/loss`, `operator/`.
_PATH_IN_NAME = re.compile(r"""(?<![\w)>/])[~.]*/[\w.][^\s"'(),;:]*|[\w.~/-]*/[\w.-]+\.[a-z]+\b""")


class Verbatim:
    """Leaves everything as it is."""

    def text(self, text: str) -> str:
        return text

    def name(self, name: str) -> str:
        return name

    def command(self, command: list[str]) -> list[str]:
        return command

    def rows(self, rows: list[Row]) -> list[Row]:
        return rows


class Redaction(Verbatim):
    """Hosts become `host1`, `host2`, …, so that the page still shows which ranks shared one."""

    def __init__(self, hosts: Iterable[str]) -> None:
        aliases = {host: f"host{number}" for number, host in enumerate(dict.fromkeys(hosts), 1)}
        short = {host.partition(".")[0]: alias for host, alias in aliases.items()}
        self._aliases = {
            **{host: alias for host, alias in short.items() if not host.isdigit()},
            **aliases,
        }
        # Ordinary names are looked up: a pattern with thousands of hosts would be slow.
        odd = [re.escape(host) for host in aliases if host and not re.fullmatch(_HOST_LIKE, host)]
        self._candidate = re.compile("|".join([*odd, _HOST_LIKE]))

    def text(self, text: str) -> str:
        return _ANY_PATH.sub("[path]", self._without_hosts(text))

    def name(self, name: str) -> str:
        name = self._without_hosts(name)
        return _PATH_IN_NAME.sub("[path]", name) if "/" in name else name

    def command(self, command: list[str]) -> list[str]:
        return [PurePath(program).name for program in command[:1]]

    def rows(self, rows: list[Row]) -> list[Row]:
        return [self._value("", row) for row in rows]

    def _value(self, key: str, value: Any) -> Any:
        """A source file keeps its name, as the program does, and loses its directory."""
        if isinstance(value, dict):
            return {at: self._value(at, it) for at, it in value.items() if at not in _HIDDEN_KEYS}
        if isinstance(value, list):
            return [self._value(key, it) for it in value]
        if not isinstance(value, str):
            return value
        return self.name(PurePath(value).name if key.endswith("file") else value)

    def _without_hosts(self, text: str) -> str:
        return self._candidate.sub(lambda match: self._alias(match[0]), text)

    def _alias(self, dotted: str) -> str:
        if dotted in self._aliases:
            return self._aliases[dotted]
        # A host may also stand within a file's name; what follows it may be its domain.
        parts = dotted.split(".")
        for at, part in enumerate(parts):
            if part in self._aliases:
                return ".".join([*parts[:at], self._aliases[part]])
        return dotted
