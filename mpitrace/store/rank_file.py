"""A rank file: one process's events on its own clock."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from mpitrace.columns.frames import Frame
from mpitrace.model.events import RECORDED_EVENT, Table
from mpitrace.model.metadata import Definitions, Process, Recording
from mpitrace.model.stacks import FRAME, PATH, Stacks, Text
from mpitrace.store import hdf5
from mpitrace.store.chunks import (
    MOST_CHUNK_ROWS,
    ChunkPlace,
    TableReader,
    TableWriter,
    place_of_only_chunk,
    read_only_chunk,
)
from mpitrace.store.damage import DamageError, reading
from mpitrace.store.replacing import replacing


class Header(Struct):
    process: Process
    definitions: Definitions
    #: Only a file that has some has `frames` and `paths`.
    texts: list[Text] = []


@dataclass
class RankEvents:
    """Opens its file only while it is read: a job can have more ranks than we may open files."""

    path: Path
    rows: int
    #: The columns as the file has them.
    stored: np.dtype[Any]
    only_chunk: ChunkPlace | None

    def __call__(self) -> Iterator[Table]:
        with self._reader() as events:
            for first in range(0, self.rows, MOST_CHUNK_ROWS):
                yield events.read(first, first + MOST_CHUNK_ROWS)

    def frame(self, first: int, stop: int) -> Frame:
        with self._reader() as events:
            return events.frame(first, stop)

    @contextmanager
    def _reader(self) -> Iterator[TableReader]:
        with reading(self.path):
            if place := self.only_chunk:
                planes = read_only_chunk(self.path, place, self.stored)
                yield TableReader(
                    self.rows, RECORDED_EVENT, self.stored, place.rows, lambda _: planes
                )
                return
            with closing(hdf5.opened(self.path)) as file:
                events = TableReader.open(file, "events", RECORDED_EVENT)
                if events.rows != self.rows:
                    raise DamageError("it changed while it was read")
                yield events


def write_rank_file(recording: Recording, path: Path) -> None:
    with replacing(path) as temporary, hdf5.create(temporary, "mpitrace rank") as file:
        file.attrs["rank"] = recording.process.rank
        events = TableWriter(file, "events", RECORDED_EVENT)
        for batch in recording.batches():
            events.append(batch)
        events.finish()
        stacks = recording.stacks
        header = Header(recording.process, recording.definitions, stacks.texts)
        hdf5.write_document(file, "header", header)
        if stacks.texts:
            for name, table in (("frames", stacks.frames), ("paths", stacks.paths)):
                file.create_dataset(name, data=table, compression="gzip", shuffle=True)


def read_rank_file(file: hdf5.File, path: Path) -> Recording:
    """Reads the header now, and the events when they are asked for."""
    with reading(path):
        header = hdf5.read_document(file, "header", Header)
        table, stored = hdf5.open_table(file, "events", RECORDED_EVENT)
        events = RankEvents(path, table.shape[0], stored, place_of_only_chunk(table))
        stacks = Stacks(header.texts)
        if stacks.texts:
            stacks.frames = hdf5.read_array(file, "frames", FRAME)
            stacks.paths = hdf5.read_array(file, "paths", PATH)
            if not stacks.is_sound():
                raise DamageError("a call path has an undefined frame")
    return Recording(path, header.process, header.definitions, events, stacks=stacks)
