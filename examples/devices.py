"""Runs the examples' kernels with CuPy on an NVIDIA GPU, else with pyopencl, else with NumPy."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
THREADS_PER_BLOCK = 128


class Kernel(NamedTuple):
    name: str
    #: The names of its arrays of doubles.
    arrays: str
    #: In C, for element `i`; and in NumPy, for all elements.
    body: str
    with_numpy: Callable[..., object]

    def source(self, prefix: str, pointer: str, index: str) -> str:
        arrays = ", ".join(f"{pointer} {name}" for name in self.arrays.split())
        return (
            f"{prefix} void {self.name}({arrays}, int count) "
            f"{{ int i = {index}; if (i < count) {{ {self.body} }} }}"
        )


class Device:
    """NumPy, in the place of a device."""

    title = "NumPy (there is no CUDA or OpenCL device)"

    def copy_in(self, target: Any, values: Array) -> None:
        target[:] = values

    def empty(self, count: int) -> Any:
        return np.empty(count)

    def array(self, values: Array) -> Any:
        array = self.empty(values.size)
        self.copy_in(array, values.ravel())
        return array

    def fetch(self, array: Any) -> Array:
        return array.copy() if isinstance(array, np.ndarray) else array.get()

    def compile(self, kernel: Kernel) -> Callable[..., object]:
        """The result takes the number of elements, then the arrays."""
        return lambda count, *arrays: kernel.with_numpy(*arrays)


class CudaDevice(Device):
    def __init__(self, turn: int) -> None:
        import cupy

        self._cupy = cupy
        cupy.cuda.Device(turn % cupy.cuda.runtime.getDeviceCount()).use()
        self.title = "CuPy on a GPU"

    def copy_in(self, target: Any, values: Array) -> None:
        target.set(values)

    def empty(self, count: int) -> Any:
        return self._cupy.empty(count)

    def compile(self, kernel: Kernel) -> Callable[..., object]:
        index = "blockIdx.x * blockDim.x + threadIdx.x"
        source = kernel.source('extern "C" __global__', "double *", index)
        launch = self._cupy.RawKernel(source, kernel.name)
        return lambda count, *arrays: launch(
            (_blocks(count),), (THREADS_PER_BLOCK,), (*arrays, np.int32(count))
        )


class OpenclDevice(Device):
    def __init__(self, turn: int) -> None:
        import pyopencl
        import pyopencl.array

        self._cl = cl = pyopencl
        devices = []
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                devices += [it for it in platform.get_devices() if it.double_fp_config]
        gpus = [it for it in devices if it.type & cl.device_type.GPU]
        if not devices:
            raise RuntimeError("no OpenCL device computes in double precision")
        self._queue = cl.CommandQueue(cl.Context([gpus[turn % len(gpus)] if gpus else devices[0]]))
        self.title = f"OpenCL on {'a GPU' if gpus else 'the CPU'}"

    def copy_in(self, target: Any, values: Array) -> None:
        target.set(values)

    def empty(self, count: int) -> Any:
        return self._cl.array.empty(self._queue, count, np.float64)

    def compile(self, kernel: Kernel) -> Callable[..., object]:
        source = kernel.source("__kernel", "__global double *", "get_global_id(0)")
        (launch,) = self._cl.Program(self._queue.context, source).build().all_kernels()
        return lambda count, *arrays: launch(
            self._queue,
            (_blocks(count) * THREADS_PER_BLOCK,),
            (THREADS_PER_BLOCK,),
            *(array.data for array in arrays),
            np.int32(count),
        )


def _blocks(count: int) -> int:
    return -(-count // THREADS_PER_BLOCK)


def open_device(turn: int = 0, speak: bool = True) -> Device:
    """Where there are several GPUs, `turn` chooses one."""
    device = Device()
    for kind in (CudaDevice, OpenclDevice):
        try:
            device = kind(turn)
            break
        except Exception:  # Each library has errors of its own for a missing driver.
            continue
    if speak:
        print(f"Computing with {device.title}.", flush=True)
    return device
