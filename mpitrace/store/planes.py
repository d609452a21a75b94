"""HDF5's shuffle and gzip filters. A shuffled chunk is one plane for each byte of a row."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from mpitrace.columns.frames import Frame
from mpitrace.columns.loops import Columns, integers, run
from mpitrace.model.events import Integers, Table
from mpitrace.store.damage import DamageError

Planes = NDArray[np.uint8]

_INFLATE_ERROR: Any = zlib_ng.error  # Its stub declares an instance.


def inflated(chunk: bytes, dtype: np.dtype[Any], rows: int) -> Planes:
    # On such long runs of equal bytes, zlib-ng inflates twice as fast as ISA-L.
    inflater, size = zlib_ng.decompressobj(), dtype.itemsize * rows
    try:
        planes = np.frombuffer(inflater.decompress(chunk, size + 1), np.uint8)
    except _INFLATE_ERROR as error:
        raise DamageError(error) from error
    if not inflater.eof or len(planes) != size:
        raise DamageError("a chunk is cut short")
    return planes.reshape(dtype.itemsize, rows)


def deflated(rows: Frame, dtype: np.dtype[Any], chunk_rows: int) -> list[bytes]:
    """The rows as chunks, of which the last is padded with zeros."""
    columns = Columns(rows.typed(dtype).columns.values())
    offsets, chunks = first_planes(dtype, dtype.names or ()), []
    planes = np.empty((dtype.itemsize, chunk_rows), np.uint8)
    for first in range(0, len(rows), chunk_rows):
        count = min(len(rows) - first, chunk_rows)
        planes[:, count:] = 0
        run("scatter_planes", columns, offsets, first, count, planes, chunk_rows)
        chunks.append(isal_zlib.compress(planes.data, 1))
    return chunks


def planes_of(rows: Table) -> Planes:
    return np.ascontiguousarray(rows.view(np.uint8).reshape(-1, rows.itemsize).T)


def first_planes(dtype: np.dtype[Any], fields: Iterable[str]) -> Integers:
    places: Any = dtype.fields
    return integers(np.array([places[it][1] for it in fields]))


def fill(columns: Columns, first: int, planes: Planes, offsets: Integers) -> None:
    """Copies the planes' rows into the columns, from row `first` on."""
    run("gather_planes", columns, offsets, first, planes.shape[1], planes, planes.strides[0])
