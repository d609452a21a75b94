"""Integer columns and JSON documents as the text of a page; page/unpack.js is the inverse."""

import base64
import struct
from collections.abc import Collection
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from mpitrace.columns.frames import narrowed
from mpitrace.text.escaping import encode_json

Column = NDArray[np.integer[Any]]
_LEVEL = 2


def pack_bytes(raw: bytes) -> bytes:
    return base64.b64encode(isal_zlib.compress(raw, _LEVEL))


def pack_document(document: object) -> bytes:
    return pack_bytes(encode_json(document))


class Planes:
    """Columns of one length, less their minimum, and split into one plane per byte.

    Planes deflate far better than whole numbers do.
    """

    def __init__(self, columns: Collection[Column]) -> None:
        self._header = struct.pack("<B", len(columns))
        self._rows = len(next(iter(columns)))
        self._widths = []
        parts = []
        for column in columns:
            low, high = (int(column.min()), int(column.max())) if self._rows else (0, 0)
            width = ((high - low).bit_length() + 7) // 8
            self._header += struct.pack("<dB", low, width)
            self._widths.append(width)
            if width:
                parts.append((width, narrowed(column, low, high)))
        self._planes = np.empty((sum(width for width, _ in parts), self._rows), np.uint8)
        planes = iter(self._planes)
        for width, excess in parts:
            for byte in range(width):
                np.copyto(next(planes), excess >> 8 * byte if byte else excess, "unsafe")

    def pack(self, first: int = 0, stop: int | None = None) -> bytes:
        """The number of rows and of columns, each column's minimum and width, and the planes."""
        planes = self._planes[:, first:stop]
        return pack_bytes(struct.pack("<I", planes.shape[1]) + self._header + planes.tobytes())

    def pack_with_head(self, first: int, stop: int, columns: int) -> tuple[bytes, int]:
        """As `pack`, and how many deflated bytes hold the header and the first `columns`.

        That head ends with a flush, so the page can join many heads and inflate them as one.
        """
        planes, split = self._planes[:, first:stop], sum(self._widths[:columns])
        deflater = isal_zlib.compressobj(_LEVEL)
        head = deflater.compress(
            struct.pack("<I", planes.shape[1]) + self._header + planes[:split].tobytes()
        )
        head += deflater.flush(isal_zlib.Z_SYNC_FLUSH)
        rest = deflater.compress(planes[split:].tobytes()) + deflater.flush()
        return base64.b64encode(head + rest), len(head)


def element(name: str, packed: bytes) -> bytes:
    """An inert element. Base64 has no `<`, so nothing in a trace can close it."""
    return b'<script type="application/octet-stream" id="data-%b">%b</script>\n' % (
        name.encode(),
        packed,
    )
