"""Prints the pip requirements with which the examples find a device on this machine.

CuPy and CUPTI where there is an NVIDIA GPU, else pyopencl; one a line, for `pip install -r`.
"""

import ctypes
import platform
import sys

Version = tuple[int, int]

OLDEST_CUDA, LAST_CUDA_12, NEWEST_MAJOR = (12, 1), (12, 9), 13
#: CUDA 13 cannot compile for GPUs before Turing.
OLDEST_GPU_FOR_CUDA_13 = (7, 5)
#: CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
CAPABILITY_ATTRIBUTES = (75, 76)


def requirements(driver_cuda: Version, oldest_gpu: Version) -> list[str]:
    """CuPy compiles its kernels with NVRTC and the runtime's headers."""
    if driver_cuda < OLDEST_CUDA:
        return []
    major, minor = driver_cuda
    if oldest_gpu < OLDEST_GPU_FOR_CUDA_13:
        major, minor = min(driver_cuda, LAST_CUDA_12)
    # No newer than the driver, which would refuse that CUPTI.
    below = f"{major}.{minor + 1}" if major <= NEWEST_MAJOR else f"{NEWEST_MAJOR + 1}"
    major = min(major, NEWEST_MAJOR)
    return [f"cupy-cuda{major}x", f"cuda-toolkit[cudart,cupti,nvrtc]=={major}.*,<{below}"]


def ask_driver() -> tuple[Version, Version] | None:
    """The newest CUDA that the driver runs, and the lowest compute capability of its GPUs."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        return 0 if getattr(driver, function)(ctypes.byref(answer), *arguments) else answer.value

    if driver.cuInit(0) != 0:
        return None
    capabilities = []
    for number in range(ask("cuDeviceGetCount")):
        gpu = ask("cuDeviceGet", number)
        major, minor = (ask("cuDeviceGetAttribute", which, gpu) for which in CAPABILITY_ATTRIBUTES)
        capabilities.append((major, minor))
    version = ask("cuDriverGetVersion")
    return ((version // 1000, version % 1000 // 10), min(capabilities)) if capabilities else None


def main() -> None:
    found = ask_driver()
    needed = requirements(*found) if found else []
    if found and not needed:
        print("The NVIDIA driver is older than CUDA 12.1; going on without it.", file=sys.stderr)
    # PoCL has a wheel only for x86-64; elsewhere pyopencl uses the system's drivers.
    for requirement in needed or [
        "pyopencl[pocl]" if platform.machine() == "x86_64" else "pyopencl"
    ]:
        print(requirement)


if __name__ == "__main__":
    main()
