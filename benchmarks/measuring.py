"""The time and memory of a command with all its descendants, and the yardstick of one sort."""

import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

#: Measuring memory takes time from the command, so it is done seldom.
SAMPLE_SECONDS = 1.0


class Cost(NamedTuple):
    seconds: float
    #: The most that all processes held at once.
    megabytes: float
    output: str


def measure(*command: str | Path) -> Cost:
    started, peaks_kb, over = time.perf_counter(), [0], threading.Event()
    errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)

    def sample() -> None:
        while not over.wait(SAMPLE_SECONDS):
            peaks_kb.append(family_kb(process.pid))

    sampler = threading.Thread(target=sample)
    sampler.start()
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    over.set()
    sampler.join()
    with errors:
        if status:
            errors.seek(0)
            raise SystemExit(f"{command} failed:\n{errors.read()}")
    return Cost(seconds, max(*peaks_kb, usage.ru_maxrss) / 1000, output)


def one_sort_s(values: int) -> float:
    shuffled = np.random.default_rng(0).permutation(values)
    started = time.perf_counter()
    np.argsort(shuffled, kind="stable")
    return time.perf_counter() - started


def family_kb(pid: int) -> int:
    """Proportional sizes, so that pages which processes share count once."""
    total = 0
    with suppress(OSError, IndexError):  # It has ended.
        total = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(family_kb(int(child)) for child in children.read_text().split())
    return total
