"""Makes a recording's events readable from any row, by any worker."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.model.events import RECORDED_EVENT, Table
from mpitrace.model.metadata import Recording
from mpitrace.parallel.batches import offsets_of
from mpitrace.parallel.spill import SpilledRows, SpillFile
from mpitrace.store.rank_file import RankEvents


@dataclass
class SpilledEvents:
    parts: list[SpilledRows]

    def __post_init__(self) -> None:
        self._firsts = offsets_of([len(part) for part in self.parts])
        self.rows = int(self._firsts[-1])

    def __call__(self) -> Iterator[Table]:
        return (part.read().table(RECORDED_EVENT) for part in self.parts)

    def frame(self, first: int, stop: int) -> Frame:
        low = int(np.searchsorted(self._firsts, first, side="right")) - 1
        parts = self.parts[low : np.searchsorted(self._firsts, stop)]
        events = Frame.joined([part.read() for part in parts] or [Frame.empty(RECORDED_EVENT)])
        return events.cut(first - self._firsts[low], stop - self._firsts[low])


Seekable = RankEvents | SpilledEvents


def seekable(recording: Recording, spill: SpillFile) -> Seekable:
    if isinstance(recording.batches, Seekable):
        return recording.batches
    return SpilledEvents([spill.put(Frame.viewing(batch)) for batch in recording.batches()])


def spilled(recording: Recording, spill: SpillFile) -> Recording:
    return replace(recording, batches=seekable(recording, spill))
