"""Puts events aside in a temporary file."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mpitrace.errors import no_scratch
from mpitrace.model.events import RECORDED_EVENT, Table

#: A batch of up to this many events stays in memory.
RESIDENT_ROWS = 1 << 14


class Scratch:
    """One file for all live recordings, since a job can have more ranks than we may open files."""

    _shared: Callable[[], "Scratch | None"] = staticmethod(lambda: None)

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="mpitrace-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    def holding(cls, events: Table) -> tuple["Scratch", int]:
        """Appends the events, and tells where."""
        try:
            scratch = cls._shared() or cls()
            cls._shared = weakref.ref(scratch)
            offset = scratch._file.tell()
            scratch._file.write(events.view(np.uint8).data)
            scratch._file.flush()
        except OSError as error:
            raise no_scratch(error) from error
        return scratch, offset

    def read(self, offset: int, first: int, stop: int) -> Table:
        events = np.empty(stop - first, RECORDED_EVENT)
        os.preadv(
            self._file.fileno(), [events.view(np.uint8).data], offset + first * events.itemsize
        )
        return events


class KeptBatches:
    """A recording's `batches`: each call reads them anew."""

    def __init__(self) -> None:
        self._readers: list[Callable[[], Table]] = []

    def add(self, events: Table) -> None:
        if len(events) <= RESIDENT_ROWS:
            self._readers.append(lambda: events)
        else:
            scratch, offset = Scratch.holding(events)
            self._readers.append(partial(scratch.read, offset, 0, len(events)))

    def __call__(self) -> Iterator[Table]:
        return (read() for read in self._readers)
