"""Asks the CUDA driver to load the recorder, if the program ever starts CUDA.

This runs before every traced program, so it imports nothing slow.
"""

import os
import sys

_INJECTION = "CUDA_INJECTION64_PATH"
#: Copies of CUPTI for a program that brings none; launch/native/cupti/load.c reads this.
_FALLBACKS = "MPITRACE_INTERNAL_CUPTI"

_WHEEL_LIBRARIES = ("nvidia/cu13/lib/libcupti.so.13", "nvidia/cuda_cupti/lib/libcupti.so.12")
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "NVHPC_CUDA_HOME", "CONDA_PREFIX")
_TOOLKIT_FOLDERS = ("lib64", "extras/CUPTI/lib64", "lib")


def prepare(environment: dict[str, str], recorder: str) -> list[str]:
    """Changes the program's `environment` so that CUDA is recorded. Returns notes for the user."""
    if other := rival(environment, recorder):
        return [f"GPU work was not recorded: {other}; run without it to get GPU lanes"]
    environment[_INJECTION] = recorder
    environment[_FALLBACKS] = os.pathsep.join(installed_cuptis(environment))
    return []


def rival(environment: dict[str, str], recorder: str) -> str | None:
    """Says which other profiler the driver will load, if any."""
    injected = environment.get(_INJECTION)
    if "NSYS_PROFILING_SESSION_ID" in environment:
        return "Nsight Systems is attached"
    if injected and os.path.basename(injected) != os.path.basename(recorder):
        return f"{_INJECTION} names another profiler, {injected}"
    return None


def may_have_nvml(driver: str) -> bool:
    """A container may hide every sign of the driver but its libraries."""
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    return driver != "none" or any(os.path.exists(f"{it}/libnvidia-ml.so.1") for it in folders)


def settings() -> dict[str, str]:
    """What this host's GPUs run under, as far as that shows without starting CUDA or NVML."""
    pipes = os.environ.get("CUDA_MPS_PIPE_DIRECTORY") or "/tmp/nvidia-mps"
    # A CUDA program becomes a client of MPS if it finds the daemon's socket here.
    mps = os.path.exists(os.path.join(pipes, "control"))
    return {"nvidia_driver": driver_version(), "mps": "on" if mps else "off"}


def driver_version(root: str = "/") -> str:
    """As "580.65.06"; "unknown" for a driver that does not tell, and "none" without one."""
    for path in ("sys/module/nvidia/version", "proc/driver/nvidia/version"):
        try:
            with open(os.path.join(root, path), errors="replace") as file:
                words = file.readline().split()
        except OSError:
            continue
        for word in words:
            if "." in word and all(part.isdecimal() for part in word.split(".")):
                return word
    # Under WSL the driver is Windows's; sandboxes and Jetson boards show only a device.
    signs = ("usr/lib/wsl/lib/libcuda.so.1", "dev/nvidiactl", "dev/nvgpu")
    return "unknown" if any(os.path.exists(os.path.join(root, sign)) for sign in signs) else "none"


def installed_cuptis(environment: dict[str, str]) -> list[str]:
    """Our own environment's wheels, then the toolkits'."""
    candidates = [
        os.path.join(site, name) for name in _WHEEL_LIBRARIES for site in sys.path if site
    ]
    candidates += [
        os.path.join(toolkit, folder, name)
        for toolkit in _toolkits(environment)
        for folder in _TOOLKIT_FOLDERS
        for name in ("libcupti.so.13", "libcupti.so.12")
    ]
    return [path for path in dict.fromkeys(candidates) if os.path.isfile(path)]


def _toolkits(environment: dict[str, str]) -> list[str]:
    toolkits = [environment[name] for name in _TOOLKIT_VARIABLES if environment.get(name)]
    if environment.get("NVHPC_ROOT"):
        toolkits.append(os.path.join(environment["NVHPC_ROOT"], "cuda"))
    for folder in environment.get("PATH", "").split(os.pathsep):
        compiler = os.path.join(folder, "nvcc")
        if os.path.isfile(compiler):
            toolkits.append(os.path.dirname(os.path.dirname(os.path.realpath(compiler))))
            break
    return [*toolkits, "/usr/local/cuda"]
