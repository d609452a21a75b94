"""The time and memory of a command with all its descendants, and the yardstick of one sort."""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

#: Measuring memory takes time from the command, so it is done seldom.
SAMPLE_SECONDS = 0.2


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    #: The most that all processes held at once.
    megabytes: float
    output: str


def measure(*command: str | Path) -> Cost:
    started, peaks_kb, over = time.perf_counter(), [0], threading.Event()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)

    def sample() -> None:
        while not over.wait(SAMPLE_SECONDS):
            peaks_kb.append(sum(_resident_kb(process.pid)))

    sampler = threading.Thread(target=sample)
    sampler.start()
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    over.set()
    sampler.join()
    if status:
        raise SystemExit(f"{command} failed")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, max(peaks_kb) / 1000, output)


def one_sort_s(values: int) -> float:
    shuffled = np.random.default_rng(0).permutation(values)
    started = time.perf_counter()
    np.argsort(shuffled, kind="stable")
    return time.perf_counter() - started


def _resident_kb(pid: int) -> Iterator[int]:
    """Proportional sizes, so that pages which processes share count once."""
    with suppress(OSError, IndexError):  # It has ended.
        yield int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from _resident_kb(int(child))
