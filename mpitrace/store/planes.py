"""HDF5's shuffle and gzip filters. A shuffled chunk is one plane for each byte of a row."""

from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from mpitrace.columns.frames import Frame
from mpitrace.columns.loops import run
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


def deflated(rows: Frame, dtype: np.dtype[Any], chunk_rows: int) -> bytes:
    planes = np.zeros((dtype.itemsize, chunk_rows), np.uint8)
    places: Any = dtype.fields
    for field, (kind, offset) in places.items():
        column = np.ascontiguousarray(rows[field], kind)
        run("scatter_planes", column, len(column), column.itemsize, planes[offset:], chunk_rows)
    return isal_zlib.compress(planes.data, 1)


def bytes_of(rows: NDArray[Any]) -> Planes:
    return rows.view(np.uint8).reshape(-1, rows.itemsize)


def fill(column: NDArray[Any], planes: Planes, offset: int) -> None:
    """Copies one column, which must be contiguous, out of the planes."""
    planes = planes[offset : offset + column.itemsize]
    if planes.strides[1] != 1:
        planes = np.ascontiguousarray(planes)
    run("gather_planes", column, len(column), column.itemsize, planes, planes.strides[0])
