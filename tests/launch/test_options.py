"""Choosing what is recorded."""

import pytest

import mpitrace
from mpitrace.model.layout import Kind
from tests import running
from tests.double import build, jobs
from tests.launch.recorded import record_python, recorded, script
from tests.running import MPICH, MPITRACE, succeeded


def on_double(directory, source, *options):
    program = jobs.script(source)[1]
    return record_python(directory, program, *options, env=build.environment() | MPICH.env)


def test_flag_wins_over_variable_and_that_over_file_and_all_are_stored(tmp_path):
    (tmp_path / "mpitrace.toml").write_text(
        'output = "file"\nmax_size = "5MB"\nexclude-ranges = ["a", "b"]\nranks = [0, "2-3"]\n'
        "duration = 60"
    )
    variables = {"MPITRACE_OUTPUT": "variable", "MPITRACE_MAX_SIZE": "6MB", "MPITRACE_DURATION": ""}
    succeeded(running.mpitrace("-o", "flag", "true", env=variables, cwd=tmp_path))
    settings = mpitrace.load(tmp_path / "flag").processes[0].settings
    assert {key: value for key, value in settings.items() if key.startswith("--")} == {
        "--output": "flag",
        "--max-size": "6MB",
        "--exclude-ranges": "a|b",
        "--ranks": "0,2-3",
    }


@pytest.mark.parametrize(
    ("flags", "variables", "file", "complaint"),
    [
        ([], {}, "rank = 0", "unknown key, rank; did you mean ranks?"),
        ([], {}, "ranks = ", "cannot read mpitrace.toml"),
        ([], {}, "[ranks]", "must be a text or a number"),
        ([], {}, 'include-kernels = "*"', "include-kernels in mpitrace.toml cannot be '*'"),
        (["--exclude-ranges", "("], {}, "", "no regular expression"),
        (["--config", "absent.toml"], {}, "", "cannot read absent.toml"),
        (["--sources", "mpi,gpu"], {}, "", "choose from mpi, cuda"),
        (["--sources", "mpi", "--capture", "profiler"], {}, "", "needs cuda"),
        (["--start", "nan"], {}, "", "--start cannot be"),
        (["--max-size", "10"], {}, "", "at least 1MB"),
        ([], {"MPITRACE_RANKS": "3-1"}, "", "MPITRACE_RANKS cannot be '3-1'"),
    ],
)
def test_mistake_is_refused_before_the_program_starts(tmp_path, flags, variables, file, complaint):
    (tmp_path / "mpitrace.toml").write_text(file)
    result = running.mpitrace(*flags, "echo", "ran", env=variables, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr
    assert not (tmp_path / "out").exists()


def test_ranks_that_were_not_chosen_run_untraced_and_are_not_missed(tmp_path):
    source = "from mpi4py import MPI; assert MPI.COMM_WORLD.allreduce(1) == 3"
    succeeded(MPICH.trace(3, tmp_path / "out", "--ranks", "1-2", *script(tmp_path, source)))
    trace = mpitrace.load(tmp_path / "out")
    assert [process.rank for process in trace.processes] == [1, 2]
    assert trace.run.complete


EVERY_SOURCE = """
    import mpitrace
    from mpi4py import MPI
    gpu = Gpu()
    for name in ("_Z7stencilIfEvPT_", "_Z7stencilIdEvPT_", "reduce"):
        with mpitrace.range(name.strip("_")):
            gpu.launch(name, 0.1)
    gpu.synchronize()
"""


@pytest.mark.parametrize(
    ("source", "kinds"),
    [("mpi", {Kind.MPI}), ("cuda", {Kind.KERNEL, Kind.API}), ("ranges", {Kind.RANGE})],
)
def test_only_the_chosen_sources_are_recorded(tmp_path, source, kinds):
    (rank,) = on_double(tmp_path, EVERY_SOURCE, "--sources", source)
    assert set(rank.events["kind"]) - {Kind.STALL} == kinds
    assert rank.process.sources == [source] * (source != "ranges")
    assert rank.process.complete


def test_names_are_chosen_as_the_user_reads_them(tmp_path):
    options = ["--include-kernels", "stencil<", "--exclude-kernels", "double"]
    (rank,) = on_double(tmp_path, EVERY_SOURCE, *options, "--exclude-ranges", "^Z")
    assert rank.names(Kind.KERNEL) == ["void stencil<float>(float*)"]
    assert rank.names(Kind.RANGE) == ["reduce"]
    assert rank.process.settings["kernels left out"] == "2"


def test_capture_window_hides_mpi_calls_without_shifting_their_pairs(tmp_path):
    source = """
        import mpitrace
        from mpi4py import MPI
        world, gpu = MPI.COMM_WORLD, Gpu()
        def step(name, size):
            with mpitrace.range(name):
                gpu.launch(name, 5)
                world.Send(bytearray(size), 1) if world.rank == 0 else world.Recv(bytearray(9), 0)
        with mpitrace.stage("whole"):
            # Sent before the window and received in it, so that counting from there would mispair.
            if world.rank == 0: step("before", 1)
            world.Barrier()
            with gpu.profile():
                if world.rank == 1: step("straddling", 1)
                step("inside", 2)
                world.Barrier()
            step("after", 3)
            gpu.synchronize()
    """
    trace = jobs.trace(source, tmp_path, ranks=2, MPITRACE_CAPTURE="profiler")
    assert sorted(trace.kernels["name"]) == ["inside", "inside", "straddling"]
    assert {row["name"]: row["count"] for row in trace.summary("mpi")} == {
        "MPI_Send": 1,
        "MPI_Recv": 2,
        "MPI_Barrier": 2,
    }
    assert trace.messages["bytes"].tolist() == [2]
    assert {row["name"] for row in trace.summary("range")} == {"whole", "straddling", "inside"}
    assert trace.run.complete


def test_capture_that_never_came_is_said(tmp_path):
    (rank,) = on_double(tmp_path, EVERY_SOURCE, "--capture", "profiler")
    assert not len(rank.of(Kind.KERNEL))
    assert "cudaProfilerStart was never seen" in rank.process.notes[0]


def test_time_window_keeps_only_what_happens_in_it(tmp_path):
    source = """
        import json, mpitrace
        from mpi4py import MPI
        launch = json.load(open(os.environ["MPITRACE_INTERNAL_SPOOL"] + "/launch.json"))
        gpu = Gpu()
        for name, at_s in (("before", 0), ("inside", 3.5), ("after", 4.5)):
            time.sleep(max(launch["unix_ns"] / 1e9 + at_s - time.time(), 0))
            with mpitrace.range(name):
                gpu.launch(name, 1)
                MPI.COMM_WORLD.Barrier()
                gpu.synchronize()
    """
    trace = jobs.trace(source, tmp_path, ranks=1, MPITRACE_START="3s", MPITRACE_DURATION="1000ms")
    assert trace.kernels["name"].tolist() == ["inside"]
    assert [row["name"] for row in trace.summary("range")] == ["inside"]
    assert trace.mpi_calls["name"].tolist() == ["MPI_Barrier"]
    assert trace.run.duration_ns == pytest.approx(1e9, rel=0.01)


def test_budget_stops_recording_counts_the_rest_and_is_said_once(tmp_path):
    source = "from mpi4py import MPI\nfor _ in range(50_000): MPI.COMM_SELF.Barrier()"
    command = [MPITRACE, "-o", tmp_path / "out", "--max-size", "2MB", *script(tmp_path, source)]
    (line,) = succeeded(MPICH.run(2, *command)).stderr.splitlines()
    assert "--max-size" in line
    for rank in recorded(tmp_path / "out"):
        kept = len(rank.of(Kind.MPI))
        assert 0.5e6 < kept * 64 <= 2e6
        assert rank.process.lost == {"over_budget": 50_002 - kept}
    assert any("--max-size" in it.text for it in mpitrace.load(tmp_path / "out").run.notices)
