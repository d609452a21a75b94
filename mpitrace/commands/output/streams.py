"""Standard output and error that pass on no escape code, and may be closed early, as by `head`."""

import io
import sys
from typing import Any

from mpitrace.errors import MpitraceError
from mpitrace.text.escaping import without_escape_codes


class _Forgiving(io.FileIO):
    """Drops what has no reader, so that the command still ends with its warnings and status."""

    _failed = False

    def write(self, data: Any) -> int:
        try:
            if not self._failed:
                return super().write(data)
        except OSError as error:
            self._failed = True
            if not isinstance(error, BrokenPipeError) and self.fileno() == 1:
                raise MpitraceError(f"cannot write the output: {error.strerror}") from None
        return len(data)


class _PlainText(io.TextIOWrapper):
    """Also on a pipe, which may end at a terminal."""

    def write(self, text: str) -> int:
        super().write(without_escape_codes(text))
        return len(text)


def guard_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        elif stream is getattr(sys, f"__{name}__"):
            raw = stream.buffer  # A Windows console needs its own.
            if not stream.isatty():
                raw = io.BufferedWriter(_Forgiving(stream.fileno(), "w", closefd=False))
            by_line = stream.line_buffering or stream.write_through
            # Not every locale has "µ".
            setattr(sys, name, _PlainText(raw, stream.encoding, "replace", line_buffering=by_line))
