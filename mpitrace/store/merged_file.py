"""merged.h5: every process on one time axis. Analysis and the page see only this."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple, TypeVar

import h5py
import numpy as np

from mpitrace.errors import MpitraceError
from mpitrace.events import (
    MEMBER,
    MERGED_EVENT,
    MESSAGE,
    PIECE_ROWS,
    STRETCH,
    WAIT,
    Columns,
    Integers,
    Table,
)
from mpitrace.frames import Frame
from mpitrace.model import Clock, Definitions, Process, Run
from mpitrace.store import hdf5
from mpitrace.store.chunks import CHUNK_ROWS, TableReader, TableWriter

T = TypeVar("T")
TableName = Literal["events", "messages", "collectives", "waits", "critical_path"]
#: One row of a summary; None is a figure that the source lacks.
Row = dict[str, Any]

DTYPES: dict[TableName, np.dtype[Any]] = {
    "events": MERGED_EVENT,
    "messages": MESSAGE,
    "collectives": MEMBER,
    "waits": WAIT,
    "critical_path": STRETCH,
}


class Piece(NamedTuple):
    """Consecutive rows of one process, and so a slice of its time."""

    process: int
    first_row: int
    stop_row: int


class MergedFile:
    """Reads each part when it is first asked for.

    Times are nanoseconds since the run's start. Every table is stored by process (a message by
    its sender), and within a process in start order.
    """

    def __init__(self, file: h5py.File, path: Path) -> None:
        self.path = path
        #: Holds a file that was merged only to be read, and goes away with this object.
        self.scratch: TemporaryDirectory[str] | None = None
        self._file = file
        self._offsets: dict[TableName, Integers] = {}
        self._tables: dict[TableName, TableReader] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker opens the file for itself."""
        return _reopened, (self.path.absolute(), self.run.fingerprint)

    @cached_property
    def run(self) -> Run:
        return self._document("run", Run)

    @cached_property
    def processes(self) -> list[Process]:
        """By rank; a rank comes before its children."""
        return self._document("processes", list[Process])

    @cached_property
    def clocks(self) -> list[Clock]:
        """One for each process."""
        return self._document("clocks", list[Clock])

    @cached_property
    def definitions(self) -> Definitions:
        return self._document("definitions", Definitions)

    def summary(self, view: str) -> list[Row]:
        return self._document(f"summaries/{view}", list[Row])

    def pieces(self, table: TableName = "events") -> Iterator[Piece]:
        for process, rows in enumerate(np.diff(self.offsets(table)).tolist()):
            for first in range(0, rows, PIECE_ROWS):
                yield Piece(process, first, min(first + PIECE_ROWS, rows))

    def read(self, piece: Piece, table: TableName = "events") -> Table:
        offset = int(self.offsets(table)[piece.process])
        with hdf5.reading(self.path):
            return self._reader(table).read(offset + piece.first_row, offset + piece.stop_row)

    def frame(self, table: TableName, first: int, stop: int, *fields: str) -> Frame:
        """Some fields, or all, of these rows of the whole table; quicker than `read`."""
        with hdf5.reading(self.path):
            reader = self._reader(table)
            return Frame(**reader.columns(first, stop, fields or reader.dtype.names))

    def columns(self, table: TableName, *fields: str) -> Iterator[tuple[slice, Columns]]:
        """Some fields of the whole table, a run of rows at a time, whatever their processes."""
        with hdf5.reading(self.path):
            reader = self._reader(table)
            for first in range(0, reader.rows, CHUNK_ROWS):
                rows = slice(first, min(first + CHUNK_ROWS, reader.rows))
                yield rows, reader.columns(rows.start, rows.stop, fields)

    def linked(self, piece: Piece, events: Table, links: Integers) -> Table:
        """The events that `links` point to, given the piece that holds the links and its events."""
        found = events.take(links - piece.first_row, mode="clip")
        outside = np.flatnonzero((links < piece.first_row) | (links >= piece.stop_row))
        blocks = links[outside] // CHUNK_ROWS
        for block in np.unique(blocks):
            wanted = outside[blocks == block]
            rows = links[wanted]
            span = Piece(piece.process, int(rows.min()), int(rows.max()) + 1)
            found[wanted] = self.read(span).take(rows - span.first_row)
        return found

    def first_rows(self) -> Integers:
        """Where each process's events begin in the whole table; and last, how many there are."""
        return self.offsets("events")

    def by_process_of_track(self, table: Table) -> Iterator[list[Table]]:
        """Rows that have a `track` and a `start_ns`, arranged for `write_table`."""
        owners = np.array([track.process for track in self.definitions.tracks], int)[table["track"]]
        order = np.lexsort((table["start_ns"], owners))
        return split_by_process(table.take(order), owners[order], len(self.processes))

    def _reader(self, table: TableName) -> TableReader:
        if table not in self._tables:
            self._tables[table] = TableReader(hdf5.checked_table(self._file, table, DTYPES[table]))
        return self._tables[table]

    def offsets(self, table: TableName) -> Integers:
        """Where each process's rows begin in the whole table; and last, how many there are."""
        if table not in self._offsets:
            with hdf5.reading(self.path):
                name = f"offsets/{table}"
                self._offsets[table] = hdf5.checked_table(self._file, name, np.dtype("<i8"))[:]
        return self._offsets[table]

    def _document(self, name: str, schema: type[T]) -> T:
        with hdf5.reading(self.path):
            return hdf5.read_document(self._file, name, schema)


def _reopened(path: Path, fingerprint: str) -> MergedFile:
    merged = MergedFile(hdf5.open_stamped(path), path)
    if merged.run.fingerprint != fingerprint:
        raise MpitraceError(f"another merge replaced {path} while it was being read; try again")
    return merged


def split_by_process(table: Table, owners: Integers, processes: int) -> Iterator[list[Table]]:
    """For `write_table`; `owners` has each row's process, in order."""
    return ([rows] for rows in np.split(table, np.searchsorted(owners, np.arange(1, processes))))


def write_table(file: h5py.File, table: TableName, by_process: Iterable[Iterable[Table]]) -> None:
    """Writes each process's rows, and where they begin."""
    writer = TableWriter(file, table, DTYPES[table])
    offsets = [0]
    for pieces in by_process:
        for rows in pieces:
            writer.append(rows)
        offsets.append(writer.rows)
    writer.finish()
    file[f"offsets/{table}"] = np.array(offsets, "<i8")
