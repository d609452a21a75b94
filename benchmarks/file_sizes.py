"""The bytes that an event takes in a rank file, and which of its fields cost them.

    python -m benchmarks.file_sizes [--scratch DIR]

It needs Debian's lammps and openmpi-bin, the `test` extra, and the recordings in
MPITRACE_TEST_DATA.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from isal import isal_zlib

from benchmarks.readers import RECORDINGS
from benchmarks.recorder import report
from mpitrace.store.chunks import CHUNK_ROWS
from tests.double import jobs
from tests.launch.mpi import applications
from tests.launch.recorded import recorded
from tests.running import OPEN_MPI, succeeded

MOST_BYTES = 8
LAMMPS_STEPS, DLRM_ROUNDS = 20_000, 100


def measure(what: str, out: Path) -> None:
    tables = [rank.events for rank in recorded(out)]
    events = sum(map(len, tables))
    size = sum(path.stat().st_size for path in out.glob("rank*.h5")) / events
    figure = f"{size:.2f} bytes for each of {events:,} events"
    report(what, figure, f"at most {MOST_BYTES}", size <= MOST_BYTES)
    costs: Counter[str] = Counter()
    for table in tables:
        for chunk in np.split(table, range(CHUNK_ROWS, len(table), CHUNK_ROWS)):
            for field in table.dtype.names:
                planes = chunk[field].copy().view(np.uint8).reshape(len(chunk), -1).T
                costs[field] += len(isal_zlib.compress(planes.tobytes(), 1))
    shares = (f"{field} {cost / events:.2f}" for field, cost in costs.most_common(6))
    print(f"  each field shuffled and gzipped alone: {', '.join(shares)}")


def lammps(scratch: Path) -> None:
    program = applications.lammps(scratch, cells=6, steps=LAMMPS_STEPS)
    succeeded(OPEN_MPI.trace(4, scratch / "lammps", *program, timeout=900))
    measure(f"LAMMPS, 4 ranks, {LAMMPS_STEPS:,} steps", scratch / "lammps")


def dlrm(scratch: Path) -> None:
    """Its times are whole microseconds, and repeat. CUPTI's do neither, hence the noise."""
    replay = ["-m", "tests.double.replay", RECORDINGS / "kineto/dlrm", "--rounds", DLRM_ROUNDS]
    for what, flags in (("as recorded", []), ("with random nanoseconds", ["--nanoseconds"])):
        succeeded(jobs.run([*replay, *flags], scratch / what, ranks=8, timeout=900))
        measure(f"DLRM replayed {DLRM_ROUNDS} times on 8 ranks, {what}", scratch / what)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", help="a directory on a local disk")
    with tempfile.TemporaryDirectory(dir=parser.parse_args().scratch) as scratch:
        lammps(Path(scratch))
        dlrm(Path(scratch))


if __name__ == "__main__":
    main()
