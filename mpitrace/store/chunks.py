"""Writes and reads shuffled, gzipped tables chunk by chunk, several times as fast as HDF5 does.

The result is plain HDF5. Any process can pack chunks, which leaves the writer little to do.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.model.events import Table
from mpitrace.store.planes import Planes, bytes_of, deflated, fill, inflated

CHUNK_ROWS = 1 << 14
#: Longer chunks than this are left to HDF5.
MOST_CHUNK_ROWS = 1 << 16


class Packed(NamedTuple):
    """Consecutive rows: whole chunks, and the rows before and after them."""

    head: Frame
    chunks: list[bytes]
    tail: Frame


def packed(rows: Frame, dtype: np.dtype[Any], first_row: int) -> Packed:
    """For a table in which `first_row` rows come before these."""
    rows = rows.only(*dtype.names or ())
    first = min(-first_row % CHUNK_ROWS, len(rows))
    stop = len(rows) - (len(rows) - first) % CHUNK_ROWS
    chunks = [
        deflated(rows.cut(at, at + CHUNK_ROWS), dtype, CHUNK_ROWS)
        for at in range(first, stop, CHUNK_ROWS)
    ]
    return Packed(rows.cut(0, first), chunks, rows.cut(stop, len(rows)))


class TableWriter:
    def __init__(self, file: h5py.File, name: str, dtype: np.dtype[Any]) -> None:
        self.rows = 0
        self._file, self._name, self._dtype = file, name, dtype
        self._waiting = [Frame.empty(dtype)]
        self._table: h5py.Dataset | None = None

    def append(self, rows: Table | Frame) -> None:
        frame = rows if isinstance(rows, Frame) else Frame.viewing(rows)
        self.append_packed(packed(frame, self._dtype, self.rows))

    def append_packed(self, rows: Packed) -> None:
        self._hold(rows.head)
        if len(rows.head) and not self.rows % CHUNK_ROWS:
            self._write([deflated(Frame.joined(self._waiting), self._dtype, CHUNK_ROWS)])
            del self._waiting[1:]
        self.rows += CHUNK_ROWS * len(rows.chunks)
        if rows.chunks:
            self._write(rows.chunks)
        self._hold(rows.tail)

    def finish(self) -> None:
        rest = Frame.joined(self._waiting)
        self._write([deflated(rest, self._dtype, self._chunk_rows)] if len(rest) else [])

    @property
    def _chunk_rows(self) -> int:
        """A short table gets a short chunk: readers inflate a chunk's padding too."""
        return max(min(self.rows, CHUNK_ROWS), 1)

    def _hold(self, rows: Frame) -> None:
        if len(rows):
            self._waiting.append(rows.take(np.arange(len(rows))))
            self.rows += len(rows)

    def _write(self, last_chunks: list[bytes]) -> None:
        if self._table is None:
            self._table = self._file.create_dataset(
                self._name,
                shape=(0,),
                maxshape=(None,),
                dtype=self._dtype,
                chunks=(self._chunk_rows,),
                shuffle=True,
                compression="gzip",
                compression_opts=1,
            )
        first = len(self._table)
        self._table.id.set_extent((self.rows,))
        for number, chunk in enumerate(last_chunks):
            self._table.id.write_direct_chunk((first + number * CHUNK_ROWS,), chunk)


class ChunkPlace(NamedTuple):
    """Where a table's only chunk lies in its file, and how many rows it has room for."""

    offset: int
    size: int
    rows: int


def place_of_only_chunk(table: h5py.h5d.DatasetID) -> ChunkPlace | None:
    chunk_rows = _rows_per_own_chunk(table)
    if not 0 < table.shape[0] <= chunk_rows:
        return None
    chunk = table.get_chunk_info(0)
    return None if chunk.filter_mask else ChunkPlace(chunk.byte_offset, chunk.size, chunk_rows)


class TableReader:
    """Keeps the last chunk, which small neighbouring reads share."""

    def __init__(
        self, rows: int, dtype: np.dtype[Any], chunk_rows: int, planes: Callable[[int], Planes]
    ) -> None:
        self.rows, self.dtype, self._chunk_rows, self._planes = rows, dtype, chunk_rows, planes
        self._last: tuple[int, Planes] | None = None

    @classmethod
    def of(cls, table: h5py.h5d.DatasetID, dtype: np.dtype[Any]) -> "TableReader":
        own_rows = _rows_per_own_chunk(table)
        chunk_rows = own_rows or CHUNK_ROWS

        def planes(start: int) -> Planes:
            if own_rows:
                skipped_filters, chunk = table.read_direct_chunk((start,))
                if not skipped_filters:
                    return inflated(chunk, dtype, chunk_rows)
            return bytes_of(h5py.Dataset(table)[start : start + chunk_rows]).T

        return cls(table.shape[0], dtype, chunk_rows, planes)

    @classmethod
    def at(cls, path: Path, place: ChunkPlace, rows: int, dtype: np.dtype[Any]) -> "TableReader":
        """Without HDF5, which takes longer to open a small file than we do to read it."""
        with path.open("rb", buffering=0) as file:
            chunk = os.pread(
                file.fileno(), min(place.size, 2 * place.rows * dtype.itemsize + 64), place.offset
            )
        return cls(rows, dtype, place.rows, lambda _: inflated(chunk, dtype, place.rows))

    def read(self, first: int, stop: int) -> Table:
        """For rows that are whole 8-byte words, as events are."""
        rows = np.empty(max(min(stop, self.rows) - first, 0), self.dtype)
        for place, planes in self._parts(first, stop):
            # Moving bytes into words first, and words into rows second, stays in the CPU's cache.
            words = np.zeros((len(planes) // 8, planes.shape[1]), np.uint64)
            used = planes.max(axis=1).tolist()
            for word, column in enumerate(words):
                fill(column, planes, used, 8 * word)
            rows[place].view(words.dtype).reshape(-1, len(words))[:] = words.T
        return rows

    def frame(self, first: int, stop: int, *fields: str) -> Frame:
        """Some fields, or all; much less work than whole rows."""
        count = max(min(stop, self.rows) - first, 0)
        places: Any = self.dtype.fields
        columns = {field: np.zeros(count, self.dtype[field]) for field in fields or places}
        for place, planes in self._parts(first, stop):
            used = planes.max(axis=1).tolist()
            for field, column in columns.items():
                fill(column[place], planes, used, places[field][1])
        return Frame(**columns)

    def _parts(self, first: int, stop: int) -> Iterator[tuple[slice, Planes]]:
        stop = min(stop, self.rows)
        for start in range(first - first % self._chunk_rows, stop, self._chunk_rows):
            low, high = max(first, start), min(stop, start + self._chunk_rows)
            if low < high:
                if self._last is None or self._last[0] != start:
                    self._last = start, self._planes(start)
                yield slice(low - first, high - first), self._last[1][:, low - start : high - start]


def _rows_per_own_chunk(table: h5py.h5d.DatasetID) -> int:
    """0 if a tool such as h5repack has stored the table in another way."""
    options = table.get_create_plist()
    filters = [options.get_filter(at)[0] for at in range(options.get_nfilters())]
    ours = filters == [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]
    return rows if ours and (rows := options.get_chunk()[0]) <= MOST_CHUNK_ROWS else 0
