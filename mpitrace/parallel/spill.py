"""Spill files: rows that one step's tasks leave on disk for the next step's."""

import os
import shutil
import socket
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import blosc
import numpy as np
from numpy.typing import NDArray

from mpitrace.columns.frames import Frame, narrowed
from mpitrace.columns.grouping import group_order
from mpitrace.model.events import Integers
from mpitrace.parallel.batches import offsets_of

SEGMENT = np.dtype(
    [("partition", "i4"), ("file", "i4"), ("offset", "i8"), ("size", "u4"), ("rows", "u4")]
)
#: A segment is one task's rows of one partition. It begins with one of these for each column,
#: which is stored less its lowest value in as few bytes as will do: that compresses quickly.
CODING = np.dtype([("lowest", "i8"), ("width", "i8")])
#: blosc takes at most 2 GB at once.
MOST_SEGMENT_ROWS = 1 << 20

blosc.set_nthreads(1)  # The cores are taken by other workers.


class Partitioned(NamedTuple):
    """Where the rows lie that one task has partitioned."""

    file: str
    segments: Any


@dataclass
class SpilledRows:
    """Refers to rows in a spill file; small enough to be sent to a task."""

    spill: "SpillFile"
    files: list[str]
    segments: Any

    def __len__(self) -> int:
        return int(self.segments["rows"].sum())

    def read(self) -> Frame:
        frame, first = Frame.empty(self.spill.dtype, len(self)), 0
        for _, file, offset, size, rows in self.segments.tolist():
            with open(os.path.join(self.spill.directory, self.files[file]), "rb", 0) as stream:
                raw = blosc.decompress(os.pread(stream.fileno(), size, offset))
            codings = np.frombuffer(raw, CODING, len(frame.columns))
            place = codings.nbytes
            for column, (lowest, width) in zip(
                frame.columns.values(), codings.tolist(), strict=True
            ):
                part = column[first : first + rows].view(f"i{column.itemsize}")
                if width == column.itemsize:
                    part[:] = np.frombuffer(raw, part.dtype, rows, place)
                elif width:
                    np.add(
                        np.frombuffer(raw, f"u{width}", rows, place), lowest, part, dtype=part.dtype
                    )
                else:
                    part[:] = lowest
                place += -(-rows * width // 8) * 8
            first += rows
        return frame


@dataclass(frozen=True)
class SpillFile:
    """Rows of one type, in a directory. Each worker appends to a file of its own."""

    directory: Path
    dtype: np.dtype[Any]

    def put(self, frame: Frame) -> SpilledRows:
        file, segments = self._write(frame, None, np.zeros(1, np.int64), np.array([0, len(frame)]))
        return SpilledRows(self, [file], segments)

    def partition(
        self, frame: Frame, partitions: Integers, rows: Integers | None = None
    ) -> Partitioned:
        """Writes each row, or each of `rows`, to its partition. Rows keep their order."""
        counts = np.bincount(partitions)
        if (partitions[1:] < partitions[:-1]).any():
            order = group_order(partitions, len(counts))
            rows = order if rows is None else rows[order]
        used = np.flatnonzero(counts)
        return self._write(frame, rows, used, offsets_of(counts[used]))

    def gather(self, written: Iterable[Partitioned], partitions: int) -> list[SpilledRows]:
        """Each partition's rows from all tasks, in the order of the tasks."""
        files: dict[str, int] = {}
        tables = [np.empty(0, SEGMENT)]
        for file, segments in written:
            segments["file"] = files.setdefault(file, len(files))
            tables.append(segments)
        everything, names = np.concatenate(tables), list(files)
        everything = everything.take(np.argsort(everything["partition"], kind="stable"))
        edges = np.searchsorted(everything["partition"], np.arange(partitions + 1))
        return [SpilledRows(self, names, everything[first:stop]) for first, stop in pairwise(edges)]

    def clear(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    def _write(
        self, frame: Frame, rows: Integers | None, partitions: Integers, edges: Integers
    ) -> Partitioned:
        name, segments = f"{socket.gethostname()}.{os.getpid()}.{threading.get_ident()}", []
        coded = [_coded(frame[it], self.dtype[it], rows) for it in self.dtype.names or ()]
        codings = np.array(
            [(lowest, 0 if it is None else it.itemsize) for lowest, it in coded], CODING
        )
        columns = [column for _, column in coded if column is not None]
        with open(self.directory / name, "ab") as file:
            for partition, (low, high) in zip(
                partitions.tolist(), pairwise(edges.tolist()), strict=True
            ):
                for first in range(low, high, MOST_SEGMENT_ROWS):
                    stop, parts = min(first + MOST_SEGMENT_ROWS, high), [codings.data]
                    for column in columns:  # Each on a word's boundary, for numpy and the shuffle.
                        parts += (
                            column[first:stop].data,
                            memoryview(bytes((first - stop) * column.itemsize % 8)),
                        )
                    packed = blosc.compress(b"".join(parts), typesize=8, clevel=1, cname="lz4")
                    segments.append((partition, 0, file.tell(), len(packed), stop - first))
                    file.write(packed)
        return Partitioned(name, np.array(segments, SEGMENT))


def _coded(
    column: NDArray[Any], dtype: np.dtype[Any], rows: Integers | None
) -> tuple[int, NDArray[Any] | None]:
    """The lowest value, and the rest in as few bytes as will do; none if all are equal."""
    if rows is not None and 2 * len(rows) < len(column):
        column, rows = column.take(rows), None
    column = np.ascontiguousarray(column, dtype).view(f"i{dtype.itemsize}")
    lowest, highest = (int(column.min()), int(column.max())) if len(column) else (0, 0)
    if lowest == highest:
        return lowest, None
    if np.min_scalar_type(highest - lowest).itemsize < dtype.itemsize:
        column = narrowed(column, lowest, highest)
    return lowest, column if rows is None else column.take(rows)
