"""Moves a spool from a node's own disk to the output directory while it is being written."""

import contextlib
import mmap
import os
import shutil
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from mpitrace.errors import MpitraceError
from mpitrace.launch.job.processes import detach, has_running_process
from mpitrace.model.layout import RECORD_FIELDS, Kind

_PERIOD_S = 1
_RECORD_BYTES = sum(int(code[1:]) for _, code in RECORD_FIELDS)
_APPENDED = (".journal", ".nvml", ".samples", ".stacks", ".observed")
_CHUNK_BYTES = 64 << 10
#: The recorder's largest segment: it maps nothing that is further from a file's end.
_MAPPED_BYTES = 1 << 20


@dataclass
class _Progress:
    #: Everything before this has been looked at.
    offset: int = 0
    #: The checksums of chunks before `offset` that may still change.
    open_chunks: dict[int, int] = field(default_factory=dict)


class Mirror:
    def __init__(self, local: str, destination: str) -> None:
        self._local, self._destination = local, destination
        self._progress: dict[str, _Progress] = defaultdict(_Progress)
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, after_each_move: Callable[[], None]) -> None:
        """In a thread, so that a slow file server never delays a signal to the program."""
        thread = threading.Thread(target=self._keep_moving, args=[after_each_move], daemon=True)
        thread.start()
        self._thread = thread

    def finish(self) -> None:
        """Moves the rest. A child that is still recording is followed by a process of our own."""
        self._stopping.set()
        if self._thread:
            self._thread.join()
        outlived = has_running_process(self._local)
        try:
            self.move()
        except OSError as error:
            text = f"the end of the trace could not be moved from {self._local}: {error.strerror}"
            raise MpitraceError(text) from error
        if not outlived:
            shutil.rmtree(self._local)
        elif os.fork() == 0:
            try:
                detach()
                while has_running_process(self._local):
                    time.sleep(_PERIOD_S)
                    self.move()
                self.move()
                shutil.rmtree(self._local)
            finally:
                os._exit(0)

    def _keep_moving(self, after_each_move: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            # Nothing is freed before it has arrived, so the next attempt can still move it.
            with contextlib.suppress(OSError):
                self.move()
                after_each_move()
            self._stopping.wait(_PERIOD_S)

    def move(self) -> None:
        names = os.listdir(self._local)
        # Journals before and after the records, so that the copy defines what they refer to.
        journals = [name for name in names if name.endswith(_APPENDED)]
        for name in [name for name in names if name.endswith(".losses")] + journals:
            self._append(name)
        for name in names:
            if name.endswith(".records"):
                self._move_records(name)
        for name in journals:
            self._append(name)

    def _open(self, name: str, files: contextlib.ExitStack) -> tuple[int, int]:
        source = os.open(os.path.join(self._local, name), os.O_RDWR)
        files.callback(os.close, source)
        target = os.open(os.path.join(self._destination, name), os.O_WRONLY | os.O_CREAT, 0o666)
        files.callback(os.close, target)
        return source, target

    def _append(self, name: str) -> None:
        progress = self._progress[name]
        if name.endswith(".losses"):  # Counters, which change in place.
            progress.offset = 0
        elif os.path.getsize(os.path.join(self._local, name)) == progress.offset:
            return
        with contextlib.ExitStack() as files:
            source, target = self._open(name, files)
            while data := os.pread(source, _MAPPED_BYTES, progress.offset):
                _write(target, data, progress.offset)
                progress.offset += len(data)

    def _move_records(self, name: str) -> None:
        progress, settled = self._progress[name], []
        open_chunks = dict(progress.open_chunks)
        with contextlib.ExitStack() as files:
            source, target = self._open(name, files)
            size = os.fstat(source).st_size
            for offset in [*open_chunks, *range(progress.offset, size, _CHUNK_BYTES)]:
                chunk = os.pread(source, _CHUNK_BYTES, offset)
                checksum = zlib.crc32(chunk)
                if open_chunks.pop(offset, None) != checksum:
                    _write(target, chunk, offset)
                if offset >= size - _MAPPED_BYTES or _has_open_range(chunk):
                    open_chunks[offset] = checksum
                else:
                    settled.append(offset)
        # Only now: a network file system may report a failed write when the file is closed.
        # A small file ends within a chunk, which stays open.
        progress.offset, progress.open_chunks = size + -size % _CHUNK_BYTES, open_chunks
        with contextlib.suppress(OSError), open(os.path.join(self._local, name), "r+b") as file:
            for offset in settled:
                with mmap.mmap(file.fileno(), _CHUNK_BYTES, offset=offset) as mapped:
                    mapped.madvise(mmap.MADV_REMOVE)  # The node's "disk" is often its memory.


def _write(file: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(file, data, offset)
        data, offset = data[written:], offset + written


def _has_open_range(chunk: bytes) -> bool:
    """Only a range gets its end after its segment is gone. `end` is a record's second word."""
    kinds = chunk[_RECORD_BYTES - 1 :: _RECORD_BYTES]
    return Kind.RANGE in kinds and 0 in memoryview(chunk).cast("q")[1 :: _RECORD_BYTES // 8]
