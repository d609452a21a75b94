"""Standard output and error that may be closed early, as by `head`."""

import io
import sys
from typing import Any

from mpitrace.errors import MpitraceError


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


def forgive_closed_pipes() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        elif stream is getattr(sys, f"__{name}__") and stream.isatty():
            stream.reconfigure(errors="replace")  # Not every locale has "µ".
        elif stream is getattr(sys, f"__{name}__"):
            raw = io.BufferedWriter(_Forgiving(stream.fileno(), "w", closefd=False))
            by_line = stream.line_buffering or stream.write_through
            forgiving = io.TextIOWrapper(raw, stream.encoding, "replace", line_buffering=by_line)
            setattr(sys, name, forgiving)
