"""How busy each lane was, and with what, in bins of time at several levels of fineness."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from mpitrace.viz.overview.strips import Contents, Shares, Strip
from mpitrace.viz.payload.blocks import BlockWriter
from mpitrace.viz.payload.packing import Column, Planes

#: Each level has this many times the bins of the one before.
LEVEL_FACTOR = 4
#: Bins of one block of a finer level.
TILE_BINS = 4096
MAX_BINS = 1 << 19
#: The stored value of a bin that was busy throughout.
FULL = 255


class Sheet(Struct, gc=False):
    """Strips that are stored together: those of one process, or of one shared GPU."""

    first_strip: int
    #: For each level after the first, the block of each tile.
    tiles: list[list[int]]


def base_bins_for(processes: int) -> int:
    """A bin per pixel of a wide screen, or fewer where that would delay the first view."""
    return min(max((1 << 21) >> (processes - 1).bit_length(), 128), 2048)


def finest_bins(base_bins: int, at_most: int) -> int:
    bins = base_bins
    while bins * LEVEL_FACTOR <= min(at_most, MAX_BINS):
        bins *= LEVEL_FACTOR
    return bins


class Overview:
    """Keeps the coarsest level, which opens the page, and sends finer ones to the blocks."""

    def __init__(self, base_bins: int) -> None:
        self.base_bins = base_bins
        self.sheets: list[Sheet] = []
        self.strips = 0
        self._busy: list[Column] = [np.zeros(0, np.uint8)]
        self._content: list[Column] = [np.zeros(0, np.uint8)]

    def add_sheets(self, sheets: Sequence[Sequence[Strip]], blocks: BlockWriter) -> None:
        """Takes each sheet's strips at the finest level, and derives the coarser levels."""
        coarsest: list[tuple[Shares, Contents]] = []
        for strips in sheets:
            level = [(strip.busy, strip.content) for strip in strips]
            tiles: list[list[int]] = []
            while (bins := len(level[0][0])) > self.base_bins:
                tiles.insert(0, [blocks.add_tile(tile, bins) for tile in _tiles(level)])
                level = [_coarser(*strip) for strip in level]
            self.sheets.append(Sheet(self.strips, tiles))
            self.strips += len(level)
            coarsest += level
        if coarsest:
            busy, content = map(np.concatenate, zip(*coarsest, strict=True))
            self._busy.append(quantised(busy))
            self._content.append(content.astype(np.min_scalar_type(content.max())))

    def extend(self, other: "Overview") -> None:
        self.sheets += [Sheet(self.strips + it.first_strip, it.tiles) for it in other.sheets]
        self.strips += other.strips
        self._busy += other._busy
        self._content += other._content

    def packed_base(self) -> bytes:
        return Planes([np.concatenate(self._busy), np.concatenate(self._content)]).pack()


def quantised(busy: Shares) -> NDArray[np.uint8]:
    """Rounded, except that only an idle bin is 0."""
    stored: NDArray[np.uint8] = np.maximum((busy * FULL + 0.5).astype(np.uint8), busy > 0)
    return stored


def _tiles(level: Sequence[tuple[Shares, Contents]]) -> Iterator[bytes]:
    for first in range(0, len(level[0][0]), TILE_BINS):
        busy, content = (
            np.concatenate([strip[first : first + TILE_BINS] for strip in column])
            for column in zip(*level, strict=True)
        )
        yield Planes([quantised(busy), content]).pack()


def _coarser(busy: Shares, content: Contents) -> tuple[Shares, Contents]:
    """Each bin takes the mean share of those that it joins, and the content of the busiest."""
    most, chosen = busy[::LEVEL_FACTOR].copy(), content[::LEVEL_FACTOR].copy()
    total = most.copy()
    for part in range(1, LEVEL_FACTOR):
        share = busy[part::LEVEL_FACTOR].copy()
        chosen += (content[part::LEVEL_FACTOR] - chosen) * (share > most)
        np.maximum(most, share, out=most)
        total += share
    return total / np.float32(LEVEL_FACTOR), chosen
