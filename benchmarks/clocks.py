"""Clock alignment, beside aligning by wall clock and by one barrier at each end of the run.

    python -m benchmarks.clocks

All but the first table are on simulated clocks.
"""

import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np

import mpitrace
from mpitrace.merging.clocks.alignment import Alignment
from mpitrace.merging.clocks.constraints import constraints_between
from mpitrace.merging.clocks.corrections import Domain
from mpitrace.merging.clocks.fit import fit
from mpitrace.model.events import Integers, Table
from mpitrace.text.units import format_ns
from tests.running import MPICH, MPITRACE, OPEN_MPI, succeeded

SECOND = 10**9
Clock = Callable[[Integers], Integers]
ALLREDUCES = """
from array import array
from mpi4py import MPI
data = array("d", [0])
for _ in range(1_000_000):
    MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, data)
"""


def time_namespaces() -> None:
    print("Two real ranks, 1,000 s apart, with small allreduces")
    for mpi in (OPEN_MPI, MPICH):
        with tempfile.TemporaryDirectory() as out:
            rank = [MPITRACE, "-o", out, sys.executable, "-c", ALLREDUCES]
            shifted = ["unshare", "--time", "--fork", "--monotonic", "1000"]
            succeeded(mpi.run(1, *rank, ":", "-n", "1", *shifted, *rank))
            clock = mpitrace.load(out).summary("clock")[1]
        error = format_ns(abs(clock["offset_ns"] + 1000 * SECOND))
        print(f"  {mpi.name:8} bound {format_ns(clock['bound_ns'])}, true error {error}")


def wandering_clock(random: np.random.Generator) -> Clock:
    """Up to 30 ppm of drift, which changes by up to 0.1 ppm a second."""
    offset, drift = int(random.integers(0, 10**6 * SECOND)), random.uniform(-20e-6, 20e-6)
    period, phase = random.uniform(20, 100) * SECOND, random.uniform(0, 7)
    swing = 0.1e-6 / SECOND * period**2
    return lambda ns: offset + ns + (drift * ns + swing * np.sin(ns / period + phase)).astype(int)


def exchanges(
    random: np.random.Generator, clocks: list[Clock], pairs: list[tuple[int, int]], seconds: int
) -> tuple[list[Domain], Table]:
    """One exchange a second for each pair, with a latency of 2 µs plus exponential jitter."""
    sent, tables = np.arange(seconds + 1) * SECOND, []
    for a, b in [*pairs, *(pair[::-1] for pair in pairs)]:
        arrived = sent + 2000 + random.exponential(2000, len(sent)).astype(int)
        source, target = np.full(len(sent), a), np.full(len(sent), b)
        tables.append(constraints_between(source, clocks[a](sent), target, clocks[b](arrived)))
    spans = [clock(sent[[0, -1]]).tolist() for clock in clocks]
    return [Domain(start, end, 0, 1) for start, end in spans], np.concatenate(tables)


def one_hour() -> None:
    print("A simulated hour; the worst of ten seeds")
    worst: dict[str, float] = {}
    moments = np.arange(36_000) * (SECOND // 10)
    for seed in range(10):
        random = np.random.default_rng(seed)
        clocks = [wandering_clock(random) for _ in range(2)]
        _, correction = corrections = fit(*exchanges(random, clocks, [(0, 1)], 3600))
        truth, read = clocks[0](moments), clocks[1](moments)
        aligned = Alignment(np.arange(2), corrections, truth[:1]).apply(1, read) + truth[0]
        offsets = truth - read - (truth[0] - read[0])
        # Both peers are given perfect readings, so only drift counts against them.
        figures = {
            "mpitrace, bound": correction.bound_ns or np.inf,
            "mpitrace, true error": np.abs(aligned - truth).max(),
            "a barrier at each end": np.abs(offsets - offsets[-1] * moments / moments[-1]).max(),
            "wall clocks compared at the start": np.abs(offsets).max(),
        }
        worst = {name: max(worst.get(name, 0), ns) for name, ns in figures.items()}
    for name, ns in worst.items():
        print(f"  {name:34} {format_ns(ns)}")


def many_domains() -> None:
    print("Simulated hosts in a ring, each also in a collective with host 0, for a minute")
    for count in (96, 384, 1536):
        random = np.random.default_rng(0)
        clocks = [wandering_clock(random) for _ in range(count)]
        pairs = [(at, at + 1) for at in range(1, count - 1)] + [(0, at) for at in range(1, count)]
        domains, constraints = exchanges(random, clocks, pairs, 60)
        started = time.process_time()
        bound_ns = max(correction.bound_ns or 0 for correction in fit(domains, constraints))
        seconds = time.process_time() - started
        print(
            f"  {count:5} domains: {seconds:5.2f} s, {1000 * seconds / count:.1f} ms each, "
            f"bound {format_ns(bound_ns)}"
        )


if __name__ == "__main__":
    time_namespaces()
    one_hour()
    many_domains()
