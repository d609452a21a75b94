"""When several processes had work on one GPU at once.

Processes are read separately, so an exact answer would need all their work in memory.
The overview samples instants instead; the page computes the exact overlap from exact events.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mpitrace.model.events import Floats, Integers
from mpitrace.viz.overview.strips import Shares

INSTANTS_PER_BIN = 32

#: One bit for each sampled instant, packed eight to a byte.
Bits = NDArray[np.uint8]

_SHARE_OF_BYTE = np.array([it.bit_count() / INSTANTS_PER_BIN for it in range(256)], np.float32)


class Overlap:
    def __init__(self) -> None:
        #: By GPU, the instants at which any process ran, and at which several did.
        self._running: dict[int, tuple[Bits, Bits]] = {}

    def add(self, gpu: int, some: Bits, several: Bits) -> None:
        if known := self._running.get(gpu):
            some, several = some | known[0], several | known[1] | some & known[0]
        self._running[gpu] = some, several

    def extend(self, other: "Overlap") -> None:
        for gpu, running in other._running.items():
            self.add(gpu, *running)

    def strips(self) -> Iterator[tuple[int, Shares]]:
        """Each shared GPU, with the share of each bin in which at least one, and two, ran."""
        for gpu, running in sorted(self._running.items()):
            parts = _SHARE_OF_BYTE[np.array(running)].reshape(2, -1, INSTANTS_PER_BIN // 8)
            yield gpu, parts @ np.ones(parts.shape[2], np.float32)


class Instants:
    """How many of one task's processes run on each shared GPU, at each instant."""

    def __init__(self, shared_gpus: Integers, bins: int) -> None:
        self._gpus = shared_gpus
        self._changes = np.zeros((len(shared_gpus), bins * INSTANTS_PER_BIN + 1), np.int16)
        self._is_used = np.zeros(len(shared_gpus), np.bool_)

    def add(self, gpus: Integers, lefts: Floats, rights: Floats) -> None:
        """Takes intervals as shares of the period; those of one process must not overlap."""
        rows, instants = self._gpus.searchsorted(gpus), self._changes.shape[1] - 1
        self._is_used[rows] = True
        for shares, change in (lefts, 1), (rights, -1):
            following = np.ceil(shares * instants - 0.5).clip(0, instants).astype(np.int64)
            np.add.at(self._changes.ravel(), rows * (instants + 1) + following, np.int16(change))

    def finish(self) -> Overlap:
        overlap = Overlap()
        for row in np.flatnonzero(self._is_used).tolist():
            running = self._changes[row, :-1].cumsum(dtype=np.int16)
            overlap.add(int(self._gpus[row]), np.packbits(running > 0), np.packbits(running > 1))
        return overlap
