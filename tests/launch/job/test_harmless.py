"""Under real launchers, a job behaves as it does untraced, and its trace holds what came before."""

import os
import signal
import subprocess
import sys
import time

import pytest

import mpitrace
from mpitrace.model.layout import Kind
from tests.double import build
from tests.launch.recorded import recorded, script
from tests.running import MPICH, MPITRACE, OPEN_MPI, PROGRAMS, require, run, succeeded

BARRIERS = 20
START = f"""
import ctypes, os, resource, signal, sys, time
from mpi4py import MPI
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
world = MPI.COMM_WORLD
for _ in range({BARRIERS}): world.Barrier()
"""


def barriers(directory):
    ranks = [it for it in recorded(directory) if it.process.role == "rank"]
    return [it.names(Kind.MPI).count("MPI_Barrier") for it in ranks]


def both_ways(mpi, directory, source, *options, **keywords):
    """Returns the traced result, which must have the untraced one's output and exit code."""
    program = script(directory, START + source)
    untraced = mpi.run(2, *program, **keywords)
    traced = mpi.trace(2, directory / "out", *options, *program, **keywords)
    assert (traced.returncode, traced.stdout) == (untraced.returncode, untraced.stdout)
    return traced


ENDINGS = {
    "SIGKILL": "os.kill(os.getpid(), signal.SIGKILL)",
    "SIGTERM": "os.kill(os.getpid(), signal.SIGTERM)",
    "MPI_Abort": "world.Abort(7)",
    "segfault": "ctypes.string_at(8)",
    "os._exit": "os._exit(5)",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_rank_that_dies_ends_the_job_as_it_does_untraced(ending, tmp_path):
    """Under Open MPI, whose exit code does not depend on which rank it notices first."""
    source = f"if world.rank: time.sleep(0.2); {ENDINGS[ending]}\nworld.Recv(bytearray(1), 1)"
    # Its pause between SIGTERM and SIGKILL only slows the test.
    result = both_ways(OPEN_MPI, tmp_path, source, env={"OMPI_MCA_odls_base_sigkill_timeout": "0"})
    assert result.returncode != 0
    assert "mpitrace:" not in result.stderr
    assert barriers(tmp_path / "out") == [BARRIERS] * 2
    first = mpitrace.load(tmp_path / "out").run.notices[0].text
    assert first.startswith("rank 1 never posted the send that rank 0 waits for in MPI_Recv")


def interrupted(mpi, number, *command):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = [*mpi.command(2), *command]
    with subprocess.Popen(command, env=os.environ | mpi.env, **streams) as job:
        try:
            assert job.stdout.readline() == b"ready\n"
            job.send_signal(number)
            return job.communicate(timeout=60)[0].count(b"saved")
        finally:
            job.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_signal_to_the_launcher_lets_the_program_save_its_work(number, tmp_path):
    source = """
def save(*_):
    os.write(1, b"saved\\n")
    world.Barrier()
    sys.exit()
signal.signal(signal.SIGINT, save), signal.signal(signal.SIGTERM, save)
world.Barrier()
if world.rank: os.write(1, b"ready\\n")
while True: time.sleep(0.01)
"""
    program = script(tmp_path, START + source)
    assert interrupted(MPICH, number, *program) == 2
    assert interrupted(MPICH, number, MPITRACE, "-o", tmp_path / "out", *program) == 2
    assert barriers(tmp_path / "out") == [BARRIERS + 2] * 2


def test_input_reaches_rank_0(mpi, tmp_path):
    result = both_ways(mpi, tmp_path, "if not world.rank: print(input()[::-1])", input="abc\n")
    assert result.stdout == "cba\n"


BUSY = "for _ in range(20_000): MPI.COMM_SELF.Barrier()\nif not world.rank: print('done')"


def test_file_size_limit_is_said_once_for_the_job(tmp_path):
    limit = """
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
"""
    (line,) = both_ways(MPICH, tmp_path, limit + BUSY).stderr.splitlines()
    assert "File too large" in line
    assert min(barriers(tmp_path / "out")) > BARRIERS


def test_full_disk_stops_recording_and_every_lost_call_is_counted(tmp_path):
    private = [require("unshare", "util-linux"), "--map-root-user", "--mount"]
    (disk := tmp_path / "disk").mkdir()
    if run(*private, "mount", "-t", "tmpfs", "none", disk).returncode:
        pytest.skip("needs user and mount namespaces")
    on_small_disk = (
        f'mount -t tmpfs -o size=800k none {disk} && "$@" && cp -a {disk}/out {tmp_path}'
    )
    job = [*MPICH.command(2), MPITRACE, "-o", disk / "out", *script(tmp_path, START + BUSY)]
    result = succeeded(run(*private, "sh", "-c", on_small_disk, "sh", *job, env=MPICH.env))
    assert result.stdout == "done\n"
    assert result.stderr.count("No space left on device; the program goes on") == 1
    for rank in recorded(tmp_path / "out"):
        assert len(rank.of(Kind.MPI)) + rank.process.lost["spool_unwritable"] == 20_002 + BARRIERS


@pytest.mark.parametrize("local", [False, True], ids=["in place", "through a local spool"])
def test_child_that_outlives_its_parent_goes_on_recording(local, tmp_path):
    child = f"""
import mpitrace, os, time
with mpitrace.range("early"): print(flush=True)
while not os.path.exists("{tmp_path}/go"): time.sleep(0.05)
with mpitrace.range("late"): pass
"""
    source = f"""
import subprocess
streams = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
child = subprocess.Popen([sys.executable, "-c", {child!r}], start_new_session=True, **streams)
child.stdout.read(1)
"""
    options = ["--spool", tmp_path / "node"] * local
    try:
        succeeded(MPICH.trace(1, tmp_path / "out", *options, *script(tmp_path, START + source)))
    finally:
        (tmp_path / "go").touch()
    deadline = time.monotonic() + 30
    while recorded(tmp_path / "out")[1].names(Kind.RANGE) != ["early", "late"]:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert barriers(tmp_path / "out") == [BARRIERS]


def test_forked_and_spawned_workers_are_recorded_under_their_rank(tmp_path):
    source = """
        import multiprocessing, mpitrace
        def load(method):
            with mpitrace.range(method): pass
        if __name__ == "__main__":
            from mpi4py import MPI
            with mpitrace.stage("epoch"):
                for method in ("fork", "spawn", "forkserver"):
                    worker = multiprocessing.get_context(method).Process(target=load, args=[method])
                    worker.start(), worker.join()
    """
    assert succeeded(MPICH.trace(2, tmp_path / "out", *script(tmp_path, source))).stderr == ""
    found = recorded(tmp_path / "out")
    assert [(it.process.rank, it.process.role, *it.names(Kind.RANGE)) for it in found] == [
        (rank, "rank" if name == "epoch" else "child", name)
        for rank in (0, 1)
        for name in ("epoch", "fork", "spawn", "forkserver")
    ]
    assert mpitrace.load(tmp_path / "out").run.complete


def test_users_own_preload_and_sitecustomize_see_what_they_always_do(tmp_path):
    tool = MPICH.compile(PROGRAMS / "counting_tool.c", tmp_path / "tool.so", "-shared", "-fPIC")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("origin = 'theirs'")
    source = """
import sitecustomize
if not world.rank: print(ctypes.CDLL(None).barriers_seen(), sitecustomize.origin, sys.path)
"""
    variables = {"LD_PRELOAD": tool, "PYTHONPATH": tmp_path / "site"}
    result = both_ways(MPICH, tmp_path, source, env=variables)
    assert result.stdout.startswith(f"{BARRIERS} theirs")
    assert barriers(tmp_path / "out") == [BARRIERS] * 2


def test_job_with_only_some_ranks_traced_runs_and_names_the_others(mpi, tmp_path):
    program = script(tmp_path, START + "assert world.Dup().allreduce(1) == 2")
    succeeded(mpi.run(1, MPITRACE, "-o", tmp_path / "out", *program, ":", "-n", "1", *program))
    assert barriers(tmp_path / "out") == [BARRIERS]
    assert "rank 1 of 2 is missing" in mpitrace.load(tmp_path / "out").run.notices[0].text


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"MPITRACE_CUPTI": "/absent/libcupti.so"}, "cannot load"),
        ({"CUPTI_DOUBLE_SUBSCRIBE_ERROR": "39"}, "another profiler"),
    ],
    ids=["no CUPTI", "CUPTI taken"],
)
def test_job_without_usable_cupti_is_told_once(fault, reason, tmp_path):
    source = "from tests.double.live import Gpu\nGpu().launch('work', 1)"
    assert both_ways(MPICH, tmp_path, source, env=build.environment() | fault).stderr == ""
    assert barriers(tmp_path / "out") == [BARRIERS] * 2
    (notice,) = mpitrace.load(tmp_path / "out").run.notices
    assert notice.text.startswith("ranks 0-1: GPU work was not recorded")
    assert (reason in notice.text, notice.level) == (True, "warning")


@pytest.mark.parametrize("outside", [False, True], ids=["inside", "outside"])
def test_binding_script_works_on_either_side(outside, tmp_path):
    bind = tmp_path / "bind.sh"
    bind.write_text('#!/bin/sh\nCUDA_VISIBLE_DEVICES=$PMI_RANK "$@"\n')
    bind.chmod(0o755)
    wrapper = [MPITRACE, "-o", tmp_path / "out"]
    words = [bind, *wrapper] if outside else [*wrapper, bind]
    succeeded(MPICH.run(2, *words, sys.executable, "-c", START))
    assert barriers(tmp_path / "out") == [BARRIERS] * 2
    settings = [it.process.settings for it in recorded(tmp_path / "out")]
    assert [it["CUDA_VISIBLE_DEVICES"] for it in settings] == ["0", "1"]
