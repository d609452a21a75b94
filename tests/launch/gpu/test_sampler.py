"""NVML's samples, through the real pynvml and a stub of its library."""

import time

import pytest

from mpitrace.model.layout import Counter, Kind
from tests.double import build, jobs, nvml_stub
from tests.launch.recorded import recorded
from tests.running import succeeded

#: Works until the sampler has shown itself, and a while longer.
PROGRAM = """
    import glob
    from mpi4py import MPI
    gpu = Gpu(shared="{0}/gpu")
    gpu.launch("work", 1)
    gpu.synchronize()
    end = time.monotonic() + {1}
    while not glob.glob("{0}/**/*.nvml", recursive=True) and time.monotonic() < end:
        time.sleep(0.1)
    time.sleep(0.7)
    MPI.COMM_WORLD.Barrier()
"""


def sampled(directory, ranks=1, patience_s=30, **variables):
    environment = build.environment() | nvml_stub.environment(directory) | variables
    program = jobs.script(PROGRAM.format(directory, patience_s))
    assert succeeded(jobs.run(program, directory / "out", ranks, environment)).stderr == ""
    return recorded(directory / "out")


def test_shared_gpu_is_sampled_once_and_what_it_lacks_is_absent(tmp_path):
    ranks = sampled(tmp_path, ranks=2, MPITRACE_SPOOL=tmp_path / "node")
    (rank,) = [it for it in ranks if len(it.of(Kind.SAMPLE))]
    samples = rank.of(Kind.SAMPLE)
    assert set(zip(rank.names(Kind.SAMPLE), samples["bytes"].tolist(), strict=True)) == {
        (Counter.UTILISATION.value, 73),
        (Counter.MEMORY.value, 5 << 32),
        (Counter.POWER.value, 250_000),
        (Counter.SM_CLOCK.value, 1980),
        (Counter.THROTTLED.value, 1),
        (Counter.SM_ACTIVITY.value, 42),
        (Counter.DRAM_ACTIVITY.value, 50),
    }
    times = rank.of(Kind.SAMPLE, Counter.POWER.value)["start_ns"]
    assert rank.of(Kind.KERNEL)["start_ns"][0] < times[0] < rank.of(Kind.MPI)["start_ns"][-1]
    assert (times[1:] - times[:-1] >= 0.2e9).all()
    tracks = rank.definitions.tracks
    (track,) = {tracks[number] for number in samples["track"]}
    assert (track.gpu, track.stream) == (tracks[rank.of(Kind.KERNEL)["track"][0]].gpu, None)
    assert (rank.process.settings["visible_gpus"], rank.process.settings["mps"]) == ("4", "off")


@pytest.mark.parametrize(
    ("fault", "reason"), [("hang", "never answered"), ("refuse", "Driver Not Loaded")]
)
def test_broken_nvml_is_said_and_does_not_delay_the_job(tmp_path, fault, reason):
    start = time.monotonic()
    (rank,) = sampled(tmp_path, NVML_STUB_FAULT=fault)
    assert time.monotonic() - start < 25
    assert rank.process.complete
    assert len(rank.of(Kind.KERNEL)) == 1
    assert reason in rank.process.notes[0]
