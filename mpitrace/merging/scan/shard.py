"""Loads a shard one batch at a time, and finds events that share a correlation in any of them."""

from collections import OrderedDict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import positions_by
from mpitrace.merging.index import MergeIndex
from mpitrace.merging.scan.reading import LINK_ENDS, is_link_end
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers
from mpitrace.model.layout import Kind
from mpitrace.parallel.spill import SpilledRows

#: The row of an event that is hidden.
HIDDEN = -2
KEPT_BATCHES = 3


class SpilledBatch(NamedTuple):
    events: SpilledRows
    correlations: Integers
    #: The row, in merged.h5's whole table, of its first event that is not hidden.
    first_row: int


class LoadedBatch:
    """A batch's events, each with its `process` and its `row` there."""

    def __init__(self, merge_index: MergeIndex, offsets: Integers, batch: SpilledBatch) -> None:
        self._merge_index = merge_index
        events = self.events = batch.events.read()
        events["process"] = merge_index.process_of_track.astype(np.int32).take(events["track"])
        rows = np.cumsum(~events["hidden"])
        rows += (batch.first_row - 1 - offsets).take(events["process"])
        rows[events["hidden"]] = HIDDEN
        events["row"] = rows
        self.by_link_end = [np.flatnonzero(is_link_end(events, link_end)) for link_end in LINK_ENDS]

    @cached_property
    def device_syncs(self) -> Frame:
        return self._timed(self._calls(Does.WAIT_FOR_DEVICE))

    @cached_property
    def stream_syncs(self) -> Frame:
        """Each lies on the track of the stream, all of whose work it waited for."""
        awaits = np.flatnonzero(self.events["kind"] == int(Kind.AWAIT))
        keys = self.events.only("process", "correlation")
        asked, known = keys.take(awaits), keys.take(self._calls(Does.WAIT_FOR_STREAM))
        found = positions_by(list(asked.columns.values()), list(known.columns.values()))
        return self._timed(awaits[found >= 0])

    def _calls(self, role: Does) -> Integers:
        rows = np.flatnonzero(self.events["kind"] == int(Kind.API))
        return rows[self._merge_index.named(role)[self.events["name"][rows]]]

    def _timed(self, rows: Integers) -> Frame:
        return self.events.only("start_ns", "duration_ns", "track").take(rows)


class Partners(NamedTuple):
    #: Which of the rows have a partner; the partner of each; and the batches that held them.
    of: Integers
    events: Frame
    batches: list[int]


class Shard:
    def __init__(
        self, merge_index: MergeIndex, offsets: Integers, batches: list[SpilledBatch]
    ) -> None:
        """`offsets` are those of merged.h5's events."""
        self._merge_index, self._offsets, self._batches = merge_index, offsets, batches
        self._ranges = np.array([batch.correlations for batch in batches])
        self._loaded: OrderedDict[int, LoadedBatch] = OrderedDict()

    def __len__(self) -> int:
        return len(self._batches)

    def load(self, batch: int) -> LoadedBatch:
        if batch not in self._loaded:
            if len(self._loaded) == KEPT_BATCHES:
                self._loaded.popitem(last=False)
            self._loaded[batch] = LoadedBatch(
                self._merge_index, self._offsets, self._batches[batch]
            )
        self._loaded.move_to_end(batch)
        return self._loaded[batch]

    def partners(self, batch: int, rows: Integers, link_end: int, *fields: str) -> Partners:
        """For some rows of a batch, finds the events of this sort with an equal correlation."""
        own = self.load(batch).events
        keys = own.only("process", "correlation").take(rows)
        unmatched, found, frames, used = (
            np.arange(len(rows)),
            [rows[:0]],
            [own.only(*fields).cut(0, 0)],
            [],
        )
        # The nearest first, since a partner is seldom far away.
        for other in np.argsort(np.abs(np.arange(len(self)) - batch), kind="stable").tolist():
            if not len(unmatched):
                break
            low, high = self._ranges[other, link_end]
            wanted = keys["correlation"][unmatched]
            asking = unmatched[(wanted >= low) & (wanted <= high)]
            if not len(asking):
                continue
            loaded, asked = self.load(other), keys.take(asking)
            known, wanted = loaded.by_link_end[link_end], asked["correlation"]
            theirs = loaded.events["correlation"][known]
            near = (theirs >= wanted.min()) & (theirs <= wanted.max())
            known, theirs = known[near], theirs[near]
            at = positions_by((asked["process"], wanted), (loaded.events["process"][known], theirs))
            found.append(asking[at >= 0])
            frames.append(loaded.events.only(*fields).take(known[at[at >= 0]]))
            used.append(other)
            left = np.ones(len(rows), np.bool_)
            left[found[-1]] = False
            unmatched = unmatched[left[unmatched]]
        return Partners(np.concatenate(found), Frame.joined(frames), used)
