"""Simulated runs whose every event is known."""

from dataclasses import replace

import numpy as np

from mpitrace.model.layout import ABSENT, Direction
from mpitrace.parallel.batches import BATCH_ROWS
from mpitrace.store.rank_file import write_rank_file
from tests.synthetic import Rank

STEP_NS = 1_000_000


def shared_gpu(size=8, steps=6):
    """Ranks that copy, launch a kernel on one GPU, pass a message round a ring and reduce.

    Each rank's kernel overlaps the next rank's by 30 µs. The last rank is last into each reduction.
    """
    ranks = [Rank(rank, size, command=["python", "app.py"]) for rank in range(size)]
    for step in range(steps):
        for number, rank in enumerate(ranks):
            base = step * STEP_NS
            at = base + number * 70_000
            rank.range("step", base, base + 990_000)
            rank.range("compute", at + 1_000, at + 170_000)
            rank.copy(at + 10_000, at + 30_000, 1 << 18, launch=(at + 2_000, at + 8_000))
            rank.kernel(
                "void stencil<float>(float*, int)",
                at + 40_000,
                at + 140_000,
                grid=(64, 2, 1),
                launch=(at + 12_000, at + 18_000),
            )
            rank.copy(at + 145_000, at + 160_000, 1 << 16, Direction.DtoH)
            rank.send((number + 1) % size, at + 175_000, at + 185_000, size=4096, tag=step)
            arrived = base + (size - 1) * 70_000 + 200_000 if number == 0 else at + 200_000
            rank.receive((number - 1) % size, at + 190_000, arrived, size=4096, tag=step)
            rank.collective(max(arrived, at + 200_000) + 1_000 * (number + 1), base + 900_000)
    return ranks


def write_long_run(directory, size, steps, ranks_per_gpu=4, straggler=None):
    """Eight events per rank and step, with jittered times. The straggler waits little in MPI."""
    directory.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    step_ns, events_per_step = 100_000, 8
    for number in range(size):
        rank = Rank(number, size)
        rank.range("step", 0, 95_000)
        rank.kernel("stencil", 8_000, 30_000, gpu=number // ranks_per_gpu, launch=(1_000, 5_000))
        rank.copy(32_000, 38_000, 4096, gpu=number // ranks_per_gpu, launch=(6_000, 9_000))
        rank.send((number + 1) % size, 40_000, 43_000)
        rank.receive((number - 1) % size, 45_000, 52_000)
        rank.collective(85_000 if number == straggler else 55_000, 90_000)
        path = directory / f"rank{number:04d}.simulated.{rank.process.token}.h5"
        recording = rank.builder.build(path, rank.process)
        events = np.tile(next(recording.batches()), steps)
        step = np.repeat(np.arange(steps), events_per_step)
        events["start_ns"] += step * step_ns + random.integers(0, 900, len(events))
        events["duration_ns"] += random.integers(0, 900, len(events))
        events["correlation"] += np.where(events["correlation"] == ABSENT, 0, 2 * step)
        rank.process.end_ns = steps * step_ns
        batches = [events[at : at + BATCH_ROWS] for at in range(0, len(events), BATCH_ROWS)]
        write_rank_file(replace(recording, batches=batches.__iter__), path)
    return directory
