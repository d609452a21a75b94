"""Programs with one planted cause of slowness each, and their healthy twins.

    planted.py SCENARIO slow|healthy DIRECTORY

GPU work goes through the test double. Delays are sleeps, since ranks outnumber cores. Each rank
prints what its planted delays really took, by its own clock.
"""

import sys
import time

import numpy as np
from mpi4py import MPI

import mpitrace

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
scenario, slow, directory = sys.argv[1], sys.argv[2] == "slow", sys.argv[3]
STEPS, WORK_MS, DELAY_MS = 4, 150, 150
planted_ns = 0


def work(ms=WORK_MS):
    time.sleep(ms / 1000)


def delay(ms=DELAY_MS):
    global planted_ns
    started = time.perf_counter_ns()
    with mpitrace.range("planted"):
        work(ms)
    planted_ns += time.perf_counter_ns() - started


def straggler(step):
    work()
    if slow and rank == 2:
        delay()
    world.Barrier()


def changing_straggler(step):
    work()
    if slow and rank == step % size:
        delay()
    world.Barrier()


def halo_straggler(step):
    work()
    if slow and rank == 2:
        delay()
    halos, neighbours = np.zeros((4, 8)), [(rank - 1) % size, (rank + 1) % size]
    receives = [world.Irecv(halos[at], peer) for at, peer in enumerate(neighbours)]
    sends = [world.Isend(halos[2 + at], peer) for at, peer in enumerate(neighbours)]
    MPI.Request.Waitall(receives + sends)


def imbalance(step):
    work(80 * (rank + 1) if slow else 200)
    world.Barrier()


def late_sender(step):
    work()
    if rank == 1:
        if slow:
            delay()
        world.send("object", 0)
    else:
        world.recv(source=1)
    world.Barrier()


def late_receiver(step):
    work()
    if rank == 1:
        if slow:
            delay()
        world.Recv(np.zeros(8), 0)
    else:
        world.Ssend(np.zeros(8), 1)


def chain(step):
    """Rank 0 waits for 1, which waits for 2's kernel."""
    gpu.launch("stencil", WORK_MS + DELAY_MS * (slow and rank == 2))
    gpu.synchronize()
    if rank < 2:
        world.Recv(np.zeros(8), rank + 1)
    if rank > 0:
        world.Send(np.zeros(8), rank - 1)
    world.Barrier()


def gpu_contention(step):
    gpu.launch("step", 100)
    gpu.synchronize()
    world.Barrier()


def gpu_idle(step):
    gpu.launch("step", WORK_MS + 20)
    if slow:
        gpu.synchronize()
    delay()
    gpu.synchronize()


def launch_bound(step):
    global planted_ns
    gpu.launch("step", WORK_MS)
    gpu.synchronize()
    started = time.thread_time_ns()
    for _ in range(3000 if slow else 0):
        gpu.launch("tiny", 0.001)
    planted_ns += time.thread_time_ns() - started - 3000 * 1000
    gpu.synchronize()


def copy_round_trip(step):
    gpu.launch("step", WORK_MS)
    if slow:
        gpu.copy("DtoH", 1 << 28, "Pinned", ms=50)
        gpu.copy("HtoD", 1 << 28, "Pinned", ms=50)
    gpu.synchronize()


def staged_mpi(step):
    halo = np.zeros(1000)
    gpu.launch("step", WORK_MS)
    if slow:
        gpu.copy("DtoH", halo.nbytes, "Pinned", ms=50)
    gpu.synchronize()
    world.Sendrecv_replace(halo, 1 - rank)
    if slow:
        gpu.copy("HtoD", halo.nbytes, "Pinned", ms=50)


def pageable_copies(step):
    gpu.copy("HtoD", 1 << 28, "Pinned", ms=20)
    gpu.copy("HtoD", 1 << 28, "Pageable" if slow else "Pinned", ms=120 if slow else 20)
    gpu.launch("step", WORK_MS)
    gpu.synchronize()


def small_copies(step):
    gpu.copy("HtoD", 1 << 28, "Pinned", ms=20)
    for _ in range(20 if slow else 0):
        gpu.copy("HtoD", 512, "Pinned", ms=5, wait=False)
    gpu.launch("step", WORK_MS)
    gpu.synchronize()


def two_ways(step):
    """Rank 1's part is on the critical path, and rank 0's is not; the third argument halves one."""
    with mpitrace.range(f"part{rank}"):
        work((100, 300)[rank] / (2 if sys.argv[2] == f"part{rank}" else 1))
    world.Barrier()


if scenario.startswith(("gpu", "chain", "launch", "copy", "staged", "pageable", "small")):
    from tests.double.live import Gpu

    shares = scenario == "gpu_contention"
    gpu = Gpu(shared=f"{directory}/.gpu" if shares else None, mps=shares and not slow)

world.Barrier()
started = time.perf_counter_ns()
with mpitrace.stage("steps"):
    for step in range(STEPS):
        globals()[scenario](step)
    world.Barrier()
sys.stdout.write(f"{planted_ns} {time.perf_counter_ns() - started}\n")
