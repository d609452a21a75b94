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
    batches: list[SpilledRows]

    def __post_init__(self) -> None:
        self._firsts = offsets_of([len(batch) for batch in self.batches])
        self.rows = int(self._firsts[-1])

    def __call__(self) -> Iterator[Table]:
        return (batch.read().table(RECORDED_EVENT) for batch in self.batches)

    def frame(self, first: int, stop: int) -> Frame:
        low = int(np.searchsorted(self._firsts, first, side="right")) - 1
        batches = self.batches[low : np.searchsorted(self._firsts, stop)]
        events = Frame.joined([batch.read() for batch in batches] or [Frame.empty(RECORDED_EVENT)])
        return events.cut(first - self._firsts[low], stop - self._firsts[low])


Seekable = RankEvents | SpilledEvents


def spilled(recording: Recording, spill: SpillFile) -> Recording:
    """The recording itself if its events can be read from any row; else with them spilled."""
    if isinstance(recording.batches, Seekable):
        return recording
    batches = [spill.put(Frame.viewing(batch)) for batch in recording.batches()]
    return replace(recording, batches=SpilledEvents(batches))


def events_of(recording: Recording) -> Seekable:
    """For a recording that `spilled` has returned."""
    assert isinstance(recording.batches, Seekable)
    return recording.batches
