"""What the wrapper does about CUDA before the program starts."""

import os
import subprocess
import sys

import pytest

from mpitrace.launch.gpu import cuda
from tools.device_packages import requirements

RECORDER = "/somewhere/libmpitrace_recorder.so"


@pytest.mark.parametrize("before", [{}, {"CUDA_INJECTION64_PATH": "/old/libmpitrace_recorder.so"}])
def test_driver_is_told_to_load_the_recorder(before):
    environment = dict(before)
    assert cuda.prepare(environment, RECORDER) == []
    assert environment["CUDA_INJECTION64_PATH"] == RECORDER


@pytest.mark.parametrize(
    ("before", "named"),
    [
        ({"CUDA_INJECTION64_PATH": "/tools/libother.so"}, "/tools/libother.so"),
        ({"NSYS_PROFILING_SESSION_ID": "1"}, "Nsight Systems"),
    ],
)
def test_another_profiler_is_left_alone(before, named):
    environment = dict(before)
    (note,) = cuda.prepare(environment, RECORDER)
    assert named in note
    assert environment == before


def test_toolkits_cupti_is_offered_after_our_wheel(tmp_path, monkeypatch):
    wheel = tmp_path / "site/nvidia/cuda_cupti/lib/libcupti.so.12"
    toolkit = tmp_path / "cuda/extras/CUPTI/lib64/libcupti.so.13"
    for path in (wheel, toolkit, tmp_path / "cuda/bin/nvcc"):
        path.parent.mkdir(parents=True)
        path.touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site")])
    environment = {"PATH": str(tmp_path / "cuda/bin")}
    cuda.prepare(environment, RECORDER)
    assert environment["MPITRACE_INTERNAL_CUPTI"].split(":")[:2] == [str(wheel), str(toolkit)]


@pytest.mark.parametrize(
    ("path", "text", "version"),
    [
        ("sys/module/nvidia/version", "580.65.06\n", "580.65.06"),
        (
            "proc/driver/nvidia/version",
            "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue\nGCC version: 12.3.0\n",
            "550.54.15",
        ),
        ("usr/lib/wsl/lib/libcuda.so.1", "", "unknown"),
        ("unrelated", "", "none"),
    ],
)
def test_driver_version_is_read_without_cuda(tmp_path, path, text, version):
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_text(text)
    assert cuda.driver_version(str(tmp_path)) == version


def test_mps_is_known_by_its_daemons_socket(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(tmp_path))
    assert cuda.settings()["mps"] == "off"
    (tmp_path / "control").touch()
    assert cuda.settings()["mps"] == "on"


def test_preparing_imports_nothing_but_os():
    program = (
        "import os, sys; sys.path.insert(0, sys.argv[1]); before = set(sys.modules); import cuda;"
        "cuda.prepare({}, 'x'); cuda.settings(); print(*set(sys.modules) - before)"
    )
    command = [sys.executable, "-S", "-c", program, os.path.dirname(cuda.__file__)]
    assert subprocess.check_output(command, text=True).split() == ["cuda"]


@pytest.mark.parametrize(
    ("driver", "gpu", "cupy", "toolkit"),
    [
        ((13, 0), (9, 0), "cupy-cuda13x", "==13.*,<13.1"),
        ((12, 4), (8, 0), "cupy-cuda12x", "==12.*,<12.5"),
        ((13, 0), (7, 0), "cupy-cuda12x", "==12.*,<12.10"),
        ((14, 1), (10, 0), "cupy-cuda13x", "==13.*,<14"),
    ],
)
def test_demo_installs_what_the_driver_and_gpu_can_run(driver, gpu, cupy, toolkit):
    assert requirements(driver, gpu) == [cupy, f"cuda-toolkit[cudart,cupti,nvrtc]{toolkit}"]


def test_demo_installs_nothing_for_a_driver_that_is_too_old():
    assert requirements((11, 8), (8, 0)) == []
