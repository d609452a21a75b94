"""Checks whose packages are too large for every test run.

python -m tests.launch.packages intel torch
pytest tests/launch/mpi/check_large_packages.py

`nsys` must be on PATH; conda-forge's nsight-compute has one.
"""

import pytest

from mpitrace.model.layout import Kind
from tests.double import build, jobs
from tests.launch import packages
from tests.launch.mpi import applications
from tests.launch.mpi.other_mpis import INTEL_MPI, check_mpi4py, check_ring, check_traffic
from tests.launch.recorded import recorded, script
from tests.running import MPICH, MPITRACE, OPEN_MPI, run, succeeded


@pytest.fixture
def intel_compilers(monkeypatch):
    """The wheel's compiler wrappers do not know where they are."""
    root = packages.python("intel").parents[1]
    monkeypatch.setenv("I_MPI_ROOT", str(root))
    if not (root / "include/gfortran").exists():
        (root / "include/gfortran").symlink_to("mpi/gfortran")


@pytest.mark.usefixtures("intel_compilers")
@pytest.mark.parametrize("language", ["mpif.h", "use mpi", "C++"])
def test_intel_mpi_is_recorded_from_other_languages(language, tmp_path):
    """Its mpi_f08 module is only for Intel's compiler."""
    check_ring(INTEL_MPI, language, tmp_path)


@pytest.mark.usefixtures("intel_compilers")
def test_intel_mpi_is_recorded_from_c(tmp_path):
    check_traffic(INTEL_MPI, tmp_path)


def test_intel_mpi_is_recorded_from_python(tmp_path):
    check_mpi4py(INTEL_MPI, packages.python("intel"), tmp_path)


@pytest.mark.parametrize("cuda_first", [True, False])
def test_real_torch_profiler_gets_cupti_and_sees_its_operators(cuda_first, tmp_path):
    source = f"""
        import torch
        if {cuda_first}:
            gpu = Gpu()
            gpu.launch("ours", 1)
            gpu.synchronize()
        with torch.profiler.profile() as profile:
            assert not (gpu if {cuda_first} else Gpu()).driver.library.double_in_use()
            torch.ones(4) + 1
        assert "aten::add" in [event.name for event in profile.events()]
    """
    program = [packages.python("torch"), *jobs.script(source)]
    succeeded(MPICH.trace(1, tmp_path, *program, env=build.environment()))
    (rank,) = recorded(tmp_path)
    assert rank.names(Kind.KERNEL) == ["ours"] * cuda_first
    assert "torch.profiler" in rank.process.notes[0]


LOADER = """
    import mpitrace, torch
    class Numbers(torch.utils.data.Dataset):
        def __len__(self): return 6
        def __getitem__(self, at):
            with mpitrace.range("load"): return at
    with mpitrace.stage("epoch"):
        assert sum(torch.utils.data.DataLoader(Numbers(), num_workers=2)) == 15
"""


def test_advised_torchrun_command_gives_ranks_with_their_loader_workers(tmp_path):
    python, variables = packages.python("torch"), {"PYTHONPATH": build.REPOSITORY}
    torchrun = [python.with_name("torchrun"), "--master-addr=127.0.0.1", "--nproc-per-node=2"]
    wrapper = ["--no-python", MPITRACE, "-o", tmp_path / "out"]
    succeeded(run(*torchrun, *wrapper, python, script(tmp_path, LOADER)[1], env=variables))
    found = recorded(tmp_path / "out")
    assert [(it.process.rank, it.process.role, *it.names(Kind.RANGE)) for it in found] == [
        (rank, *process)
        for rank in (0, 1)
        for process in [("rank", "epoch"), *[("child", "load", "load", "load")] * 2]
    ]


@pytest.mark.parametrize("application", [applications.lammps, applications.hpcc])
def test_nsys_counts_the_same_calls_in_the_same_run(application, tmp_path):
    both = [*applications.nsys(tmp_path), MPITRACE, "-o", "out", *application(tmp_path)]
    succeeded(OPEN_MPI.run(2, *both, cwd=tmp_path))
    theirs, ours = applications.nsys_counts(tmp_path), applications.our_counts(tmp_path / "out")
    print(f"nsys has no {', '.join(sorted(ours.keys() - theirs.keys()))}")
    assert len(theirs) >= 8
    # nsys keeps about 130 of HPCC's many thousand polls; EZTrace confirms our counts of them.
    for poll in ("MPI_Test", "MPI_Testany"):
        assert ours[poll] >= theirs.pop(poll, 0)
    assert {name: ours[name] for name in theirs} == theirs
