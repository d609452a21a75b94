"""Holds a page's blocks on disk until the overview, which precedes them, is known."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import IO, Literal

from msgspec import Struct

from mpitrace.viz.payload.packing import element

#: Charged to each block for its entry in the page's index.
INDEX_BYTES = 48
#: Large enough that the small blocks of short processes do not take a system call each.
BUFFER_BYTES = 1 << 16


@dataclass(frozen=True)
class Cutoff:
    """Over the size limit, the latest events or the last ranks go first, then the finest tiles."""

    by: Literal["time", "process"]
    #: Blocks from this time or process on are left out.
    at: float = float("inf")

    @property
    def keeps_all(self) -> bool:
        return self.at == float("inf")

    def priority(self, process: int, start_ns: int) -> int:
        return max(start_ns, 0) if self.by == "time" else process

    def keeps(self, process: int, start_ns: int) -> bool:
        return self.priority(process, start_ns) < self.at


class BlockLocation(Struct, order=True, array_like=True, gc=False):
    #: Lower is kept first: negative for overview tiles, else a time or a process.
    priority: float
    task: int
    offset: int
    size: int
    id: int


class BlockWriter:
    """Takes the blocks of one task, and gives them numbers that no other task uses."""

    def __init__(self, file: IO[bytes], cutoff: Cutoff, task: int = 0, tasks: int = 1) -> None:
        self.cutoff = cutoff
        self.locations: list[BlockLocation] = []
        self._file, self._task, self._tasks = file, task, tasks
        self._offset = 0

    def add_detail(self, packed: bytes, process: int, start_ns: int) -> int:
        return self._add(packed, self.cutoff.priority(process, start_ns))

    def add_tile(self, packed: bytes, level_bins: int) -> int:
        return self._add(packed, -1 / level_bins)

    def _add(self, packed: bytes, priority: float) -> int:
        block_id = len(self.locations) * self._tasks + self._task
        size = self._file.write(element(str(block_id), packed))
        self.locations.append(BlockLocation(priority, self._task, self._offset, size, block_id))
        self._offset += size
        return block_id


def block_file(directory: Path, task: int) -> Path:
    return directory / f"blocks.{task}"


class KeptBlocks:
    """Those blocks of all tasks that fit, coarse overviews first."""

    def __init__(self, locations: list[BlockLocation], cutoff: Cutoff, max_bytes: int) -> None:
        ordered, self.cutoff = sorted(locations), cutoff
        for block in ordered:
            max_bytes -= block.size + INDEX_BYTES
            if max_bytes < 0:
                self.cutoff = replace(cutoff, at=min(cutoff.at, block.priority))
                break
        self._kept = [block for block in ordered if block.priority < self.cutoff.at]
        self.ids = {block.id for block in self._kept}

    def elements(self, directory: Path) -> Iterator[bytes]:
        ordered = sorted(self._kept, key=lambda it: (min(it.priority, 0), it.task, it.offset))
        for task, blocks in groupby(ordered, lambda block: block.task):
            with block_file(directory, task).open("rb", BUFFER_BYTES) as file:
                for block in blocks:
                    file.seek(block.offset)
                    yield file.read(block.size)
