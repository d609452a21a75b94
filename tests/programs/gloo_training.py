"""Data-parallel training over gloo, under torch.profiler. Rank 1 spends most of each step loading.

python gloo_training.py FOLDER [CYCLES] [stacks]
"""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import profiler

RANKS, STEPS, LOADING_S = 2, 10, 0.12


def train(rank, folder, cycles, stacks):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/.store", rank=rank, world_size=RANKS)
    model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.BatchNorm1d(512))
    model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with profiler.profile(
        schedule=profiler.schedule(wait=1, warmup=1, active=STEPS, repeat=cycles),
        on_trace_ready=profiler.tensorboard_trace_handler(folder),
        record_shapes=True,
        with_stack=stacks,
    ) as profile:
        for _ in range((STEPS + 2) * cycles):
            with profiler.record_function("load_data"):
                time.sleep(LOADING_S if rank == 1 else 0.002)
                batch = torch.randn(256, 512)
            model(batch).square().mean().backward()
            optimizer.step()
            profile.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(exist_ok=True)
    cycles = int(sys.argv[2]) if sys.argv[2:] else 1
    torch.multiprocessing.spawn(train, (str(folder), cycles, "stacks" in sys.argv[3:]), RANKS)
