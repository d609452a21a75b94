"""Every rank copies data to the same device, runs kernels on it and copies the result back.

    mpirun -n 4 mpitrace python examples/shared_gpu.py
    mpitrace merge out/

Higher ranks have more work, so the timeline shows the others waiting. On a GPU the ranks take
turns; on the CPU as an OpenCL device they run side by side.
"""

import sys

import numpy as np
from devices import Kernel, open_device
from mpi4py import MPI

STEPS = 20
VALUES = 1 << 18
COSINE = Kernel("cosine", "x", "x[i] = cos(x[i]);", lambda x: np.cos(x, out=x))


def main() -> None:
    world = MPI.COMM_WORLD
    device = open_device(speak=world.rank == 0)
    cosine, values = device.compile(COSINE), device.empty(VALUES)
    angles = np.random.default_rng(world.rank).random(VALUES)
    right, left = (world.rank + 1) % world.size, (world.rank - 1) % world.size
    total = np.zeros(1)

    for _ in range(STEPS):
        device.copy_in(values, angles)
        for _ in range(2 + 2 * world.rank):
            cosine(VALUES, values)
        world.Sendrecv(device.fetch(values), right, recvbuf=angles, source=left)
        world.Allreduce(np.array([angles.mean()]), total)

    mean = total[0] / world.size
    if abs(np.cos(mean) - mean) > 1e-5:
        sys.exit(f"cos(x) = x was not solved: x = {mean}")
    if world.rank == 0:
        print(f"{world.size} ranks found cos(x) = x at x = {mean:.5f}.")


if __name__ == "__main__":
    main()
