"""A choice or a mistake that leaves nothing never reads as a clean result."""

import pytest

import mpitrace
from mpitrace.model.layout import Flag
from tests.running import mpitrace as command
from tests.running import succeeded
from tests.synthetic import Rank, write_run


def a_run(directory, start=0, stage="solve"):
    ranks = [Rank(rank, 2, token=f"{start}r{rank}") for rank in range(2)]
    for rank in ranks:
        rank.range(stage, start, start + 1000, flags=Flag.STAGE | Flag.FLOPS, size=64)
        rank.range("later", start + 2000, start + 3000)
    return write_run(directory, ranks)


def test_two_runs_named_together_leave_the_first_directory_alone(tmp_path):
    first, second = a_run(tmp_path / "a"), a_run(tmp_path / "b", 10**12)
    result = command("merge", first, second)
    assert result.returncode == 1
    assert f"the chosen run lies in {second}" in result.stderr
    assert len(list(first.iterdir())) == 2
    succeeded(command("merge", first, second, "--run", "1"))
    succeeded(command("merge", first, second, "-o", tmp_path / "c"))


def test_program_that_is_not_executable_leaves_no_run(tmp_path):
    (tmp_path / "app.py").write_text("print()")
    result = command("./app.py", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("not executable")) == (126, 1)
    assert not (tmp_path / "out").exists()


def test_option_before_the_command_is_put_right(tmp_path):
    assert "options go after the command" in command("-o", "x", "merge", "out", cwd=tmp_path).stderr


def test_stage_outside_the_window_is_an_error(tmp_path):
    trace = mpitrace.load(a_run(tmp_path)).select(stage="solve", window_ns=(1500, None))
    with pytest.raises(mpitrace.MpitraceError, match="hold nothing of 'solve'"):
        trace.findings()


def test_diff_names_the_run_that_lacks_the_stage(tmp_path):
    before, after = a_run(tmp_path / "a"), a_run(tmp_path / "b", stage="other")
    result = command("diff", before, after, "--stage", "solve")
    assert result.stderr.startswith(f"mpitrace: {after}: there is no stage")


def test_run_without_events_says_that_nothing_was_recorded(tmp_path):
    printed = succeeded(command("merge", write_run(tmp_path, [Rank(0, 1)]))).stdout
    assert "Findings: none; nothing was recorded" in printed


def test_terminal_tells_of_a_size_limit_that_the_page_cannot_meet(tmp_path):
    assert "size limit" not in succeeded(command("merge", a_run(tmp_path))).stderr
    result = succeeded(command("merge", tmp_path, "--max-html-size", "1kB"))
    assert "still over its size limit" in result.stderr
