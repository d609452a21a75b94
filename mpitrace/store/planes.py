"""HDF5's shuffle and gzip filters. A shuffled chunk is one plane for each byte of a row."""

from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from mpitrace.columns.frames import Frame
from mpitrace.store.damage import DamageError

Planes = NDArray[np.uint8]

_INFLATE_ERROR: Any = isal_zlib.error  # Its stub declares an instance.


def inflated(chunk: bytes, dtype: np.dtype[Any], rows: int) -> Planes:
    inflater, size = isal_zlib.decompressobj(), dtype.itemsize * rows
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
        bits = column.view(f"u{kind.itemsize}")
        in_any, in_all = int(np.bitwise_or.reduce(bits)), int(np.bitwise_and.reduce(bits))
        for byte, plane in enumerate(bytes_of(column).T):
            if value := in_any >> 8 * byte & 255:
                constant = value == in_all >> 8 * byte & 255
                planes[offset + byte, : len(column)] = value if constant else plane
    return isal_zlib.compress(planes.data, 1)


def bytes_of(rows: NDArray[Any]) -> Planes:
    return rows.view(np.uint8).reshape(-1, rows.itemsize)


def fill(zeros: NDArray[Any], planes: Planes, used: list[int], offset: int) -> None:
    """Copies one column out of the planes. Those that `used` says are all 0 are skipped."""
    target = bytes_of(zeros)
    for byte in range(zeros.itemsize):
        if used[offset + byte]:
            target[:, byte] = planes[offset + byte]
