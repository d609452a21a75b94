"""Jobs under a real Slurm: `make check-slurm`, as root, with Debian's slurm-wlm."""

import sys

import pytest

import mpitrace
from tests.launch.job import slurm as cluster
from tests.launch.recorded import recorded, script
from tests.running import MPICH, MPITRACE, OPEN_MPI, succeeded

RING = [sys.executable, "-m", "mpi4py.bench", "ringtest", "-l", "50"]
SRUN = ["srun", "-n", "2", "--mpi=pmi2", MPITRACE]


@pytest.fixture(scope="module")
def daemons(tmp_path_factory):
    with cluster.started(tmp_path_factory.mktemp("slurm")) as started:
        yield started


@pytest.fixture
def slurm(daemons, tmp_path):
    return lambda *command, env=MPICH.env: daemons.run(*command, cwd=tmp_path, env=env, timeout=200)


@pytest.mark.parametrize(("library", "plugin"), [(MPICH, "pmi2"), (OPEN_MPI, "pmix")])
def test_srun_gives_a_whole_run(slurm, tmp_path, library, plugin):
    env = library.env | {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader"}
    result = succeeded(slurm("srun", "-n", "4", f"--mpi={plugin}", MPITRACE, *RING, env=env))
    assert result.stderr == ""
    run = mpitrace.load(tmp_path / "out").run
    assert (run.ranks, run.messages, run.complete) == (4, 200, True)


def test_steps_of_a_batch_job_are_separate_runs_and_mpirun_may_be_one(slurm, tmp_path):
    tail = f"{MPITRACE} -o 'job%q{{SLURM_JOB_ID}}' {' '.join(RING)}"
    steps = ["srun -n 4 --mpi=pmi2", "srun -n 2 --mpi=pmi2", " ".join(MPICH.command(3))]
    succeeded(
        slurm("sbatch", "--wait", "-n", "4", "--wrap", "\n".join(f"{it} {tail}" for it in steps))
    )
    (out,) = tmp_path.glob("job[0-9]*")
    runs = [mpitrace.load(out, run=number).run for number in (1, 2, 3)]
    assert [(run.ranks, run.complete) for run in runs] == [(4, True), (2, True), (3, True)]


def test_program_without_mpi_has_slurms_ranks_and_its_own_exit_code(slurm, tmp_path):
    program = script(tmp_path, "import mpitrace\nwith mpitrace.range('work'): exit(7)")
    assert slurm("srun", "-n", "3", MPITRACE, *program).returncode == 7
    assert [it.rank for it in mpitrace.load(tmp_path / "out").processes] == [0, 1, 2]


def test_mpi_that_does_not_suit_srun_is_said(slurm, tmp_path):
    succeeded(slurm("srun", "-n", "2", "--mpi=none", MPITRACE, *RING))
    notices = mpitrace.load(tmp_path / "out").run.notices
    assert any("srun --mpi" in notice.text for notice in notices)


def test_mistake_is_said_once(slurm):
    result = slurm("srun", "-n", "4", MPITRACE, "--ranks", "x", "true")
    assert (result.returncode, result.stderr.count("cannot be 'x'")) == (2, 1)


SIGNALLED = """
    import os, signal, time
    from mpi4py import MPI
    got = []
    signal.signal(signal.SIGUSR1, lambda *_: got.append(1))
    MPI.COMM_WORLD.Barrier()
    if MPI.COMM_WORLD.rank == 0:
        os.system("scancel --signal=USR1 $SLURM_JOB_ID.$SLURM_STEP_ID")
    for _ in range(20):
        time.sleep(0.1)
    print(len(got))
"""


def test_signal_from_scancel_reaches_each_program_once(slurm, tmp_path):
    assert succeeded(slurm(*SRUN, *script(tmp_path, SIGNALLED))).stdout == "1\n1\n"
    assert mpitrace.load(tmp_path / "out").run.complete


HUNG = """
    import time
    from mpi4py import MPI
    time.sleep(600) if MPI.COMM_WORLD.rank else MPI.COMM_WORLD.Barrier()
"""


def test_job_at_its_time_limit_leaves_its_hang_in_the_output_and_nothing_on_the_node(
    slurm, tmp_path
):
    (tmp_path / "node").mkdir()
    srun = [SRUN[0], "--time=1", *SRUN[1:], "--spool", "node"]
    result = slurm("nice", *srun, *script(tmp_path, HUNG))
    assert "TIME LIMIT" in result.stderr
    assert not list((tmp_path / "node").iterdir())
    assert [it.process.exit_status for it in recorded(tmp_path / "out")] == [-15, -15]
    assert "rank 1 never entered the MPI_Barrier" in slurm(MPITRACE, "status", "out").stdout
