"""Keeps a recording's events out of memory while its file is being read."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mpitrace.columns.frames import Frame
from mpitrace.errors import no_scratch
from mpitrace.model.events import RECORDED_EVENT, Table
from mpitrace.parallel.spill import SpilledRows, SpillFile

#: A batch of up to this many events stays in memory.
RESIDENT_ROWS = 1 << 14
#: All live recordings share one.
_live: weakref.WeakSet[SpillFile] = weakref.WeakSet()


@contextmanager
def temporary_spill() -> Iterator[SpillFile]:
    """To write to inside the block. It is removed once nothing refers to it or to its rows."""
    try:
        if not (spill := next(iter(_live), None)):
            _live.add(
                spill := SpillFile(Path(tempfile.mkdtemp(prefix="mpitrace-")), RECORDED_EVENT)
            )
            weakref.finalize(spill, shutil.rmtree, spill.directory, ignore_errors=True)
        yield spill
    except OSError as error:
        raise no_scratch(error) from error


class KeptBatches:
    """A recording's `batches`: each call reads them anew."""

    def __init__(self, batches: Iterable[Table | SpilledRows] = ()) -> None:
        self._batches = list(batches)

    def add(self, events: Table) -> None:
        if len(events) <= RESIDENT_ROWS:
            self._batches.append(events)
        else:
            with temporary_spill() as spill:
                self._batches.append(spill.put(Frame.viewing(events)))

    def __call__(self) -> Iterator[Table]:
        for batch in self._batches:
            yield batch.read().table(RECORDED_EVENT) if isinstance(batch, SpilledRows) else batch
