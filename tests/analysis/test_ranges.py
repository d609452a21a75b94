"""The range and stage views, and reports limited to a part of the run."""

import pytest

import mpitrace
from mpitrace.model.layout import Direction, Flag
from tests.running import mpitrace as command
from tests.running import succeeded
from tests.synthetic import Rank, write_run


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """MatMult launches a kernel that runs long after it has returned, during VecNorm."""
    ranks = [Rank(0, 2), Rank(1, 2)]
    for number, rank in enumerate(ranks):
        rank.range("warm-up", 0, 1000, flags=Flag.STAGE)
        rank.kernel("spmv", 200, 900, gpu=number, launch=(100, 110))
        rank.range("solve", 1000, 5000, flags=Flag.STAGE)
        rank.range("MatMult", 1000, 1200 + 200 * number, size=6000, flags=Flag.FLOPS)
        rank.copy(1020, 1030, 64, gpu=number, launch=(1010, 1015))
        rank.send(1 - number, 1040, 1050, size=100 + 200 * number)
        rank.receive(1 - number, 1060, 1070)
        rank.kernel("spmv", 2000, 4000, gpu=number, launch=(1100, 1110))
        rank.range("VecNorm", 1500, 5000)
        rank.copy(4000, 4010, 8, Direction.DtoH, gpu=number, launch=(1600, 4020))
        rank.collective(4100, 4900)
    ranks[0].copy(4200, 4300, 7, launch=(4150, 4160))
    return write_run(tmp_path_factory.mktemp("out"), ranks)


def by_name(trace, by):
    return {row["name"]: row for row in trace.summary(by)}


def test_gpu_time_is_charged_to_the_range_that_launched_it(out):
    rows = by_name(mpitrace.load(out), "range")
    wanted = {"count": 2, "total_ns": 600, "max_over_min": 2.0, "gpu_ns": 4020, "messages": 2}
    wanted |= {"mean_message_bytes": 200, "reductions": 0, "htod_copies": 2, "htod_bytes": 128}
    assert {key: rows["MatMult"][key] for key in wanted} == wanted
    assert (rows["VecNorm"]["reductions"], rows["VecNorm"]["dtoh_bytes"]) == (2, 16)


def test_flop_rate_counts_until_the_gpu_work_has_ended(out):
    trace = mpitrace.load(out)
    row = by_name(trace, "range")["MatMult"]
    assert row["flops_per_s"] == pytest.approx(12_000 / 3000e-9)
    assert row["gpu_flops_per_s"] == pytest.approx(12_000 / 2010e-9)
    assert {name: row["flops"] for name, row in by_name(trace, "stage").items()} == {
        "solve": 12_000,
        "warm-up": None,
    }


def test_gpu_work_launched_inside_an_mpi_call_is_shown_as_mpis(out):
    trace = mpitrace.load(out)
    assert by_name(trace, "mpi")["MPI_Allreduce"]["gpu_ns"] == 100
    assert [row["by_mpi_ns"] for row in trace.summary("copy")] == [100, None]


@pytest.mark.parametrize(
    ("selection", "count", "total_ns"),
    [
        ({}, 4, 5400),
        ({"ranks": [1]}, 2, 2700),
        ({"window_ns": (0, 1000)}, 2, 1400),
        ({"stage": "solve"}, 2, 4000),
        ({"stage": "MatMult", "ranks": range(1)}, 1, 2000),
    ],
)
def test_selection_limits_summaries_and_tables_alike(selection, count, total_ns, out):
    trace = mpitrace.load(out).select(**selection)
    assert [(row["count"], row["total_ns"]) for row in trace.summary()] == [(count, total_ns)]
    assert (len(trace.kernels), trace.kernels["duration_ns"].sum()) == (count, total_ns)


def test_share_is_of_the_selected_stage_and_run_share_of_the_run(out):
    row = by_name(mpitrace.load(out).select(stage="solve"), "range")["VecNorm"]
    assert (row["share"], row["run_share"]) == (3500 / 4000, 3500 / 5000)


def test_wide_range_view_goes_on_in_a_second_table_and_sorts_on_request(out):
    arguments = ["--by", "range", "--stage", "solve", "--window", "1us:", "--sort", "GPU"]
    lines = succeeded(command("summary", out, *arguments)).stdout.splitlines()
    assert max(map(len, lines)) <= 100
    names = [line.split()[0] for line in lines if line[:1].isalpha()]
    assert names == ["range", "solve", "MatMult", "VecNorm"] * 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--stage", "slove"], 1, "no stage or range 'slove'; this trace has warm-up, solve"),
        (["--ranks", "5-6"], 1, "which has ranks 0-1"),
        (["--window", "1s:2s"], 1, "which lasts 5.00 µs"),
        (["--sort", "colour"], 1, "cannot sort by 'colour'"),
        (["--ranks", "3-1"], 2, "not a list of ranks"),
        (["--window", "2s:1s"], 2, "ends before it starts"),
    ],
)
def test_selection_that_cannot_be_met_says_why(arguments, status, message, out):
    result = command("summary", out, *arguments)
    assert result.returncode == status
    assert message in result.stderr


def test_tables_go_into_pandas_and_polars_in_one_call(out):
    import pandas
    import polars

    trace = mpitrace.load(out)
    for library in (pandas, polars):
        assert library.DataFrame(trace.kernels)["duration_ns"].sum() == 5400
        assert list(library.DataFrame(trace.kernels)["name"]) == ["spmv"] * 4
        assert library.DataFrame(trace.messages)["bytes"].sum() == 400
        assert library.DataFrame(trace.summary("kernel"))["total_ns"].sum() == 5400


def test_table_of_ranges_tells_stages_and_flops(tmp_path):
    rank = Rank(0, 1)
    rank.range("solve", 0, 100, flags=Flag.STAGE)
    rank.range("halo", 10, 20, flags=Flag.FLOPS, size=64)
    trace = mpitrace.load(write_run(tmp_path, [rank]))
    assert trace.ranges["is_stage"].tolist() == [True, False]
    assert trace.ranges["flops"].tolist() == pytest.approx([float("nan"), 64], nan_ok=True)
    assert repr(trace) == "<mpitrace.Trace: 1 rank, 2 events, 100 ns>"


def test_selection_takes_numpys_numbers_floats_and_open_ends(tmp_path):
    ranks = [Rank(0, 2), Rank(1, 2)]
    for rank in ranks:
        rank.kernel("k", 0, 10)
        rank.kernel("k", 100, 110)
    trace = mpitrace.load(write_run(tmp_path, ranks))
    for chosen, window_ns in (
        (1, (5e1, None)),
        ("1-10", (50, 200)),
        (trace.kernels["rank"][2:], trace.kernels["start_ns"][:2]),
    ):
        part = trace.select(ranks=chosen, window_ns=window_ns)
        assert (part.summary()[0]["count"], part.kernels["rank"].tolist()) == (1, [1])
        part.timeline().save(tmp_path / "page.html")
    with pytest.raises(mpitrace.MpitraceError, match="two times"):
        trace.select(window_ns=5)


def test_flops_beyond_an_int64_are_exact(tmp_path):
    hour_ns, flops = 3600 * 10**9, 400 * 10**12 * 3600 + 1
    ranks = [Rank(number, 8) for number in range(8)]
    for rank in ranks:
        rank.range("train", 0, hour_ns)
        rank.range("step", 0, hour_ns, size=flops, flags=Flag.FLOPS)
    for row in mpitrace.load(write_run(tmp_path, ranks)).summary("range"):
        assert row["flops"] == 8 * flops > 2**63
        assert row["flops_per_s"] == pytest.approx(8 * 400e12)


def test_recursive_range_counts_once_and_has_self_time(tmp_path):
    rank = Rank(0, 1)
    for level in range(3):
        rank.range("cycle", 100 * level, 1000 - 100 * level, flags=Flag.FLOPS, size=1000)
        rank.collective(100 * level + 10, 100 * level + 20)
    rank.range("smooth", 300, 700)
    rows = {row["name"]: row for row in mpitrace.load(write_run(tmp_path, [rank])).summary("range")}
    keys = "count", "total_ns", "self_ns", "reductions", "flops"
    assert [rows["cycle"][key] for key in keys] == [3, 1000, 600, 3, 3000]
    assert rows["smooth"]["self_ns"] == 400


def test_range_between_two_with_flops_has_the_sum_of_those_inside(tmp_path):
    rank = Rank(0, 1)
    rank.range("run", 0, 1100)
    rank.range("solve", 0, 1000, flags=Flag.FLOPS, size=5000)
    rank.range("iterate", 0, 900)
    for start in (0, 400):
        rank.range("multiply", start, start + 300, flags=Flag.FLOPS, size=700)
    rows = mpitrace.load(write_run(tmp_path, [rank])).summary("range")
    flops = {row["name"]: row["flops"] for row in rows}
    assert flops == {"run": 5000, "solve": 5000, "iterate": 1400, "multiply": 1400}
