"""Programs that know what GPU work they did, and print it as JSON.

    python -m tests.gpu.scenarios cupy|double SCENARIO [ARGUMENT]

Each runs on a real GPU through CuPy, or on the CUPTI double so that its checks are tested too.
"""

import contextlib
import json
import os
import sys
import time

from tests.double import live
from tests.double.driver import Shape

STATIC_SHARED_BYTES = 1024
BUFFER_BYTES = 1 << 22

#: `spin` reads the GPU's own clock, which also runs while the kernel is switched out.
SOURCE = r"""
__device__ unsigned long long now_ns() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

extern "C" __global__ void spin(unsigned long long duration_ns) {
    for (unsigned long long start = now_ns(); now_ns() - start < duration_ns;) {}
}

template <typename T> __global__ void mirror(T *values) {
    __shared__ T tile[256];
    unsigned at = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    tile[at] = values[at];
    __syncthreads();
    values[at] = tile[255 - at];
}
"""


class RealGpu:
    """Calls the runtime directly, as CuPy's arrays launch and copy more than they are asked to."""

    def __init__(self):
        import cupy
        import cupyx
        import numpy

        self._cuda, self._runtime, self._uint64 = cupy.cuda, cupy.cuda.runtime, numpy.uint64
        module = cupy.RawModule(
            code=SOURCE, options=("--std=c++17",), name_expressions=["mirror<float>"]
        )
        self._spin = module.get_function("spin")
        self._mirror = module.get_function("mirror<float>")
        self.mirror_registers = self._mirror.num_regs
        self._streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
        self._device = [cupy.empty(BUFFER_BYTES // 4, numpy.float32) for _ in range(2)]
        self._host = {
            "Pageable": numpy.ones(BUFFER_BYTES, numpy.uint8),
            "Pinned": cupyx.empty_pinned(BUFFER_BYTES, numpy.uint8),
        }

    def spin(self, ms):
        with self._streams[0]:
            self._spin((1,), (1,), (self._uint64(ms * 1e6),))

    def timed_spin_ns(self, ms):
        start, end = self._cuda.Event(), self._cuda.Event()
        # Behind another kernel, the first event does not also time the launch.
        self.spin(5)
        start.record(self._streams[0])
        self.spin(ms)
        end.record(self._streams[0])
        end.synchronize()
        return self._cuda.get_elapsed_time(start, end) * 1e6

    def mirror(self, stream, grid, block, shared_bytes):
        with self._streams[stream]:
            self._mirror(grid, block, (self._device[0],), shared_mem=shared_bytes)

    def copy(self, direction, size, host):
        runtime, stream = self._runtime, self._streams[0]
        first, second = (array.data.ptr for array in self._device)
        on_host = host and self._host[host].ctypes.data
        target, source, kind = {
            "HtoD": (first, on_host, runtime.memcpyHostToDevice),
            "DtoH": (on_host, first, runtime.memcpyDeviceToHost),
            "DtoD": (second, first, runtime.memcpyDeviceToDevice),
        }[direction]
        runtime.memcpyAsync(target, source, size, kind, stream.ptr)

    def memset(self, size):
        self._runtime.memsetAsync(self._device[0].data.ptr, 0, size, self._streams[0].ptr)

    def synchronize(self):
        self._runtime.deviceSynchronize()

    def wait_for_streams(self):
        """For the second as a stream, then for the first through an event."""
        event = self._streams[0].record()
        self._streams[1].synchronize()
        event.synchronize()

    def make_second_stream_wait(self):
        self._streams[1].wait_event(self._streams[0].record())

    def run_graph(self, spins_ms, launches):
        self._streams[0].begin_capture()
        for ms in spins_ms:
            self.spin(ms)
        graph = self._streams[0].end_capture()
        for _ in range(launches):
            graph.launch(self._streams[0])

    def profile(self):
        import cupyx.profiler

        return cupyx.profiler.profile()

    def uuids(self):
        """NVML's for this GPU and its MIG instances, found by the bus address that CUDA gives."""
        import pynvml

        pynvml.nvmlInit()
        gpu = pynvml.nvmlDeviceGetHandleByPciBusId(self._cuda.Device().pci_bus_id)
        uuids = [pynvml.nvmlDeviceGetUUID(gpu)]
        for number in range(7):
            try:
                instance = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, number)
            except pynvml.NVMLError:
                continue
            uuids.append(pynvml.nvmlDeviceGetUUID(instance))
        return uuids


class SimulatedGpu:
    mirror_registers = 10

    def __init__(self):
        self._gpu = live.Gpu(shared=os.environ["SIMULATED_GPU_FILE"])

    def spin(self, ms):
        return self._gpu.launch("spin", ms)

    def timed_spin_ns(self, ms):
        self.spin(5)
        ticket = self.spin(ms)
        self._gpu.synchronize(live.DEFAULT_STREAM)
        return self._gpu.elapsed_ns(ticket)

    def mirror(self, stream, grid, block, shared_bytes):
        shape = Shape(grid, block, self.mirror_registers, STATIC_SHARED_BYTES, shared_bytes)
        self._gpu.launch("_Z6mirrorIfEvPT_", 0.01, live.DEFAULT_STREAM + stream, shape)

    def copy(self, direction, size, host):
        self._gpu.copy(direction, size, host, wait=False)

    def memset(self, size):
        self._gpu.memset(size)

    def synchronize(self):
        self._gpu.synchronize()

    def wait_for_streams(self):
        event = self._gpu.record_event()
        self._gpu.synchronize(live.DEFAULT_STREAM + 1)
        self._gpu.synchronize_event(event)

    def make_second_stream_wait(self):
        self._gpu.make_wait(live.DEFAULT_STREAM + 1, self._gpu.record_event())

    def run_graph(self, spins_ms, launches):
        for _ in range(launches):
            self._gpu.launch_graph([("spin", ms) for ms in spins_ms])

    def profile(self):
        return self._gpu.profile()

    def uuids(self):
        return [self._gpu.uuid]


#: Stream, grid, block, dynamic shared bytes, and how often.
LAUNCHES = [(0, (3, 2, 1), (256, 1, 1), 0, 7), (1, (5, 1, 4), (16, 8, 2), 2048, 4)]
#: Direction, bytes and the host's memory. Each pageable one fits the driver's staging buffer.
COPIES = [
    ("HtoD", 40_000, "Pageable"),
    ("HtoD", 3_000_000, "Pinned"),
    ("DtoD", 2_000_000, None),
    ("DtoH", 1_000_000, "Pinned"),
    ("DtoH", 20_000, "Pageable"),
]
MEMSET_BYTES = 65_536
SPINS_MS = (20, 50, 200)
QUEUED_LAUNCHES = 5000
SHARED_KERNELS = 10
GRAPH_SPINS_MS, GRAPH_LAUNCHES = (5, 10, 15), 4
#: A batch fits the driver's queue, so that no launch waits for the GPU.
COST_BATCH, COST_BATCHES = 500, 10


def known_work(gpu):
    gpu.memset(MEMSET_BYTES)
    for stream, grid, block, shared_bytes, count in LAUNCHES:
        for _ in range(count):
            gpu.mirror(stream, grid, block, shared_bytes)
    for copy in COPIES:
        gpu.copy(*copy)
    gpu.synchronize()
    return {"registers": gpu.mirror_registers}


def timed_spins(gpu):
    return {"elapsed_ns": [gpu.timed_spin_ns(ms) for ms in SPINS_MS]}


def launch_and_wait(gpu, seconds):
    launches, end = 0, time.monotonic() + float(seconds)
    while time.monotonic() < end:
        gpu.spin(1)
        gpu.synchronize()
        launches += 1
        time.sleep(0.005)
    return {"launches": launches}


def share(gpu):
    from mpi4py import MPI

    MPI.COMM_WORLD.Barrier()
    for _ in range(SHARED_KERNELS):
        gpu.spin(20)
    gpu.synchronize()
    MPI.COMM_WORLD.Barrier()
    return {"uuids": gpu.uuids()} if MPI.COMM_WORLD.rank == 0 else None


def graph(gpu):
    gpu.run_graph(GRAPH_SPINS_MS, GRAPH_LAUNCHES)
    gpu.synchronize()


def awaited_streams(gpu):
    gpu.spin(20)
    gpu.mirror(*LAUNCHES[1][:4])
    gpu.wait_for_streams()


def chained_streams(gpu):
    gpu.spin(20)
    gpu.make_second_stream_wait()
    gpu.mirror(*LAUNCHES[1][:4])
    gpu.synchronize()


def capture(gpu):
    """The last captured kernel is still running when the window closes."""
    gpu.spin(1)
    with gpu.profile():
        gpu.spin(2)
        gpu.spin(30)
    gpu.spin(4)
    gpu.synchronize()


def run_ahead(gpu):
    """More launches behind one long kernel than a GPU's command buffer holds."""
    gpu.spin(500)
    for _ in range(QUEUED_LAUNCHES):
        gpu.spin(0)
    gpu.synchronize()


def die(gpu, number):
    facts = launch_and_wait(gpu, 1.5)
    print(json.dumps(facts), flush=True)
    os.kill(os.getpid(), int(number))
    time.sleep(60)


def launch_cost(gpu, profiler="none"):
    """The host's time for one launch, in the best of several batches."""
    with contextlib.ExitStack() as stack:
        if profiler == "torch":
            import torch

            torch.cuda.init()
            activities = [torch.profiler.ProfilerActivity.CUDA]
            stack.enter_context(torch.profiler.profile(activities=activities))
        times_ns = []
        for _ in range(COST_BATCHES):
            start = time.perf_counter_ns()
            for _ in range(COST_BATCH):
                gpu.spin(0)
            times_ns.append((time.perf_counter_ns() - start) / COST_BATCH)
            gpu.synchronize()
    return {"launch_ns": min(times_ns)}


if __name__ == "__main__":
    backend, scenario, *arguments = sys.argv[1:]
    facts = globals()[scenario]({"cupy": RealGpu, "double": SimulatedGpu}[backend](), *arguments)
    if facts:
        print(json.dumps(facts))
