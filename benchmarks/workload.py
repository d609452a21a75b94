"""Writes the rank files of a SIMULATED run of any size, through the real store.

In each step a rank launches a kernel on the GPU that it shares with its host's other ranks, waits
for it, exchanges halos with both neighbours and joins an allreduce. Durations jitter, each host's
clock has its own offset and drift, and one rank's host code is slow.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from mpitrace import Trace
from mpitrace.model.events import Integers, Table, blank_events
from mpitrace.model.layout import Flag, Kind, Operation
from mpitrace.model.metadata import Communicator, Definitions, Gpu, Process, Recording, Shape, Track
from mpitrace.store.rank_file import write_rank_file

EVENTS_PER_STEP = 10
STEPS_PER_BATCH = 50_000
US = 1000
#: Steps keep a fixed period, so that any rank's times follow from the step's number alone.
STEP_NS, STRAGGLE_NS = 1000 * US, 400 * US
NAMES = ["cuLaunchKernel", "stencil", "cuStreamSynchronize", "MPI_Irecv", "MPI_Send", "MPI_Waitall"]
NAMES += ["MPI_Allreduce"]


def _jitter(steps: Integers, rank: int, salt: int, most_ns: int) -> Integers:
    """The same for whichever rank asks."""
    mixed = (steps.astype(np.uint64) + np.uint64(rank << 36 | salt << 60)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return (mixed >> np.uint64(40)).astype(np.int64) % most_ns


@dataclass
class Workload:
    ranks: int
    steps: int
    ranks_per_host: int = 8

    @property
    def straggler(self) -> int:
        return self.ranks * 3 // 8

    @cached_property
    def _clocks(self) -> tuple[list[int], list[float]]:
        random = np.random.default_rng(0)
        offsets = random.integers(10**9, 10**15, self.ranks).tolist()
        return offsets, random.uniform(-30e-6, 30e-6, self.ranks).tolist()

    def read_clock(self, rank: int, true_ns: Integers) -> Integers:
        offsets, drifts = self._clocks
        host = rank // self.ranks_per_host
        return offsets[host] + true_ns + (true_ns * drifts[host]).astype(np.int64)

    def worst_error_over_bound(self, trace: Trace) -> float:
        """How far any clock's offset is from the truth, as a share of its bound."""
        truth = np.array(
            [self.read_clock(rank, np.zeros(1, np.int64))[0] for rank in range(self.ranks)]
        )
        return max(
            abs(row["offset_ns"] - int(truth[0] - truth[row["rank"]])) / max(row["bound_ns"], 1)
            for row in trace.summary("clock")
        )

    def _sends_at(self, rank: int, steps: Integers) -> Integers:
        late_ns = STRAGGLE_NS * (rank == self.straggler)
        return steps * STEP_NS + 560 * US + late_ns + _jitter(steps, rank, 0, 8 * US)

    def _batches(self, rank: int) -> Iterator[Table]:
        for first in range(0, self.steps, STEPS_PER_BATCH):
            yield self._events(rank, np.arange(first, min(first + STEPS_PER_BATCH, self.steps)))

    def _events(self, rank: int, steps: Integers) -> Table:
        left, right = (rank - 1) % self.ranks, (rank + 1) % self.ranks
        begun, sent = steps * STEP_NS + _jitter(steps, rank, 1, US), self._sends_at(rank, steps)
        # Ranks launch one after another, so that sharing the GPU holds nobody up.
        slot_ns = 500 * US // self.ranks_per_host
        launched = begun + 5 * US + rank % self.ranks_per_host * slot_ns
        ran = launched + slot_ns * 9 // 10 - _jitter(steps, rank, 2, slot_ns // 10)
        arrived = np.maximum.reduce(
            [sent, self._sends_at(left, steps), self._sends_at(right, steps)]
        )
        arrived += 4 * US + _jitter(steps, rank, 3, 2 * US)
        reduced = self._sends_at(self.straggler, steps) + 18 * US + _jitter(steps, rank, 4, 2 * US)

        launch, mpi = {"correlation": steps}, {"kind": Kind.MPI, "detail": 0}
        posted = {**mpi, "name": 3, "variant": Operation.RECEIVE, "flags": Flag.NONBLOCKING}
        halo = {**mpi, "bytes": 32_768}
        done = {**halo, "name": 5, "variant": Operation.COMPLETION}
        rows: list[tuple[Integers, Integers, dict[str, object]]] = [
            (begun, begun + 300, {**posted, "peer": left, "tag": 0, "correlation": 2 * steps}),
            (
                begun + 400,
                begun + 700,
                {**posted, "peer": right, "tag": 1, "correlation": 2 * steps + 1},
            ),
            (launched, launched + 3 * US, {"kind": Kind.API, "name": 0, **launch}),
            (launched + 4 * US, ran + 2 * US, {"kind": Kind.API, "name": 2}),
            (
                launched + 5 * US,
                ran,
                {"kind": Kind.KERNEL, "name": 1, "track": 1, "detail": 0, **launch},
            ),
            (
                sent,
                sent + 900,
                {**halo, "name": 4, "variant": Operation.SEND, "peer": right, "tag": 0},
            ),
            (
                sent + US,
                sent + 1900,
                {**halo, "name": 4, "variant": Operation.SEND, "peer": left, "tag": 1},
            ),
            (sent + 2 * US, arrived, {**done, "correlation": 2 * steps}),
            (sent + 2 * US, arrived, {**done, "kind": Kind.MPI_PART, "correlation": 2 * steps + 1}),
            (
                arrived + US,
                reduced,
                {**mpi, "name": 6, "variant": Operation.ALL_TO_ALL, "bytes": 8},
            ),
        ]
        events = blank_events(len(steps) * EVENTS_PER_STEP)
        for at, (starts, ends, fields) in enumerate(rows):
            own = events[at::EVENTS_PER_STEP]
            own["start_ns"] = self.read_clock(rank, starts)
            own["duration_ns"] = self.read_clock(rank, ends) - own["start_ns"]
            for field, values in fields.items():
                own[field] = values
        return events

    def write(self, directory: Path) -> Path:
        for rank in range(self.ranks):
            host = f"simulated{rank // self.ranks_per_host:04d}"
            start_ns, end_ns = self.read_clock(rank, np.array([0, self.steps * STEP_NS])).tolist()
            process = Process(
                rank=rank,
                world_size=self.ranks,
                token=f"{rank:08x}",
                host=host,
                command=["SIMULATED", "halo-exchange"],
                exit_status=0,
                sources=["mpi", "cuda"],
                job="simulated",
                clock_domain=host,
                # Wall clocks that are up to 3 ms wrong.
                wall_offset_ns=1_800_000_000 * 10**9
                - start_ns
                + rank // self.ranks_per_host % 4 * 10**6,
                start_ns=start_ns,
                end_ns=end_ns,
            )
            definitions = Definitions(
                names=NAMES,
                tracks=[Track(thread=1), Track(gpu=0, context=1, stream=7)],
                gpus=[Gpu(host=host, number=0, name="GPU (simulated)")],
                shapes=[Shape(grid=(256, 1, 1), block=(128, 1, 1))],
                communicators=[Communicator(id="world", members=((0, self.ranks, 1),))],
            )
            path = directory / f"rank{rank:04d}.{host}.{rank:08x}.h5"
            write_rank_file(
                Recording(path, process, definitions, partial(self._batches, rank)), path
            )
        return directory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--ranks-per-host", type=int, default=8)
    parser.add_argument("--steps", type=int, default=1000, help="of 10 events per rank each")
    options = parser.parse_args()
    workload = Workload(options.ranks, options.steps, options.ranks_per_host)
    workload.write(options.directory)
    print(f"Wrote a simulated run to {options.directory}; rank {workload.straggler} is slow.")


if __name__ == "__main__":
    main()
