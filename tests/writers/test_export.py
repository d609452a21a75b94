import csv
import gzip
import json
import resource
from collections import defaultdict

import pytest

import mpitrace
from mpitrace.model.layout import Kind
from mpitrace.writers import csv_tables
from mpitrace.writers import perfetto as perfetto_writer
from tests.running import mpitrace as command
from tests.running import succeeded
from tests.synthetic import Rank, write_run

HOSTILE = '=HYPERLINK("x"), größe\n'


@pytest.fixture
def run(tmp_path):
    """Rank 1's clock is a second ahead; the barriers prove that to within 10 ns."""
    ranks = [Rank(0, 2, "a"), Rank(1, 2, "b", clock=lambda ns: ns + 10**9)]
    for rank in ranks:
        for start in (0, 9000):
            rank.collective(start, start + 10)
    zero, one = ranks
    zero.range("outer", 100, 5000)
    zero.range("straddles", 4000, 6000)
    zero.kernel(HOSTILE, 1000, 3000, launch=(200, 300))
    zero.kernel("inside", 1500, 2000, launch=(400, 400))
    zero.kernel("across", 2500, 3500)
    zero.copy(3600, 3700, size=64)
    zero.event(Kind.SAMPLE, "power (mW)", 500, 500, size=70)
    zero.send(1, 7000, 7100, size=32, tag=3)
    one.post_receive(5, 0, 500, 600, tag=3)
    one.wait(5, 2000, 7500)
    (tmp_path / "run").mkdir()
    return write_run(tmp_path / "run", ranks)


def perfetto(run, tmp_path, *options):
    succeeded(command("export", run, "--to", "perfetto", "-o", tmp_path / "t.json.gz", *options))
    return json.loads(gzip.decompress((tmp_path / "t.json.gz").read_bytes()))["traceEvents"]


def slices(events):
    return [event for event in events if event["ph"] == "X"]


def arrows(events):
    """The names of the innermost slices at each flow's two ends."""
    ends = defaultdict(list)
    for flow in (event for event in events if event["ph"] in "sf"):
        around = [
            it
            for it in slices(events)
            if it["tid"] == flow["tid"] and it["ts"] <= flow["ts"] < it["ts"] + it["dur"]
        ]
        ends[flow["id"]].append(min(around, key=lambda it: it["dur"])["name"])
    return sorted(map(tuple, ends.values()))


ARROWS = [("MPI_Send", "arrival"), ("cuLaunchKernel", HOSTILE), ("cuLaunchKernel", "inside")]


def test_perfetto_has_aligned_times_and_flows_for_launches_and_messages(run, tmp_path):
    events = perfetto(run, tmp_path)
    [wait] = [event for event in events if event["name"] == "MPI_Wait"]
    assert (wait["ts"], wait["dur"]) == pytest.approx((2, 5.5), abs=0.02)
    assert arrows(events) == ARROWS
    [arrival] = [event for event in events if event["name"] == "arrival"]
    assert arrival["tid"] == wait["tid"]
    assert arrival["ts"] + arrival["dur"] == pytest.approx(wait["ts"] + wait["dur"])
    assert [it["args"] for it in events if it["ph"] == "C"] == [{"value": 70}]
    names = [it["args"]["name"] for it in events if it["name"] == "process_name"]
    assert names == ["rank 0 on a", "rank 1 on b"]


def test_overlapping_kernels_and_ranges_get_lanes_of_their_own(run, tmp_path):
    lane = {event["name"]: event["tid"] for event in slices(perfetto(run, tmp_path))}
    assert lane["inside"] != lane[HOSTILE] != lane["across"]
    assert lane["cuLaunchKernel"] == lane["outer"] != lane["straddles"]


def test_flows_cross_the_batches_in_which_a_trace_is_read(run, tmp_path, monkeypatch):
    trace = mpitrace.load(run)
    monkeypatch.setattr(perfetto_writer, "BATCH_ROWS", 2)
    [path] = trace.export(tmp_path / "t.json", to="perfetto")
    assert arrows(json.loads(path.read_text())["traceEvents"]) == ARROWS


def test_perfetto_keeps_what_reaches_into_the_window_and_no_dangling_flow(run, tmp_path):
    events = perfetto(run, tmp_path, "--ranks", "0", "--window", "2.8us:7.2us")
    names = {event["name"] for event in slices(events)}
    assert names == {"outer", "straddles", HOSTILE, "across", "Memcpy HtoD", "MPI_Send"}
    assert not arrows(events)


def table(directory, name):
    with (directory / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_csv_has_a_file_per_table_whose_cells_are_no_formulas(run, tmp_path):
    succeeded(command("export", run, "--to", "csv", "-o", tmp_path / "tables"))
    kernels = table(tmp_path / "tables", "kernels")
    assert [(it["name"], it["duration_ns"], it["block"]) for it in kernels] == [
        (f"'{HOSTILE}", "2000", "32 1 1"),
        ("inside", "500", "32 1 1"),
        ("across", "1000", "32 1 1"),
    ]
    assert (int(kernels[0]["start_ns"]) - int(kernels[0]["launch_ns"])) == 800
    assert kernels[2]["launch_ns"] == ""
    [message] = table(tmp_path / "tables", "messages")
    assert int(message["receive_ns"]) - int(message["send_ns"]) == pytest.approx(500, abs=20)
    assert table(tmp_path / "tables", "samples")[0]["value"] == "70"
    assert table(tmp_path / "tables", "memsets") == []


def test_csv_holds_the_chosen_ranks_events_that_start_in_the_window(run, tmp_path):
    mpitrace.load(run).select(ranks=[1], window_ns=(1000, 8000)).export(tmp_path / "t", to="csv")
    assert [row["name"] for row in table(tmp_path / "t", "mpi_calls")] == ["MPI_Wait"]
    assert table(tmp_path / "t", "kernels") == table(tmp_path / "t", "messages") == []


@pytest.mark.parametrize("window_ns", [None, (1000, 3000), (2400, 7200), (0, 450)])
def test_csv_is_the_same_in_any_batches(window_ns, run, tmp_path, monkeypatch):
    trace = mpitrace.load(run).select(window_ns=window_ns)
    whole = [path.read_bytes() for path in trace.export(tmp_path / "whole", to="csv")]
    monkeypatch.setattr(csv_tables, "BATCH_ROWS", 2)
    assert [path.read_bytes() for path in trace.export(tmp_path / "cut", to="csv")] == whole


@pytest.mark.parametrize("to", ["csv", "perfetto"])
def test_export_that_runs_out_of_room_leaves_the_earlier_one_whole(to, run, tmp_path, monkeypatch):
    def contents():
        return {it: it.read_bytes() for it in (tmp_path / "out").rglob("*") if it.is_file()}

    trace, limits = mpitrace.load(run), resource.getrlimit(resource.RLIMIT_FSIZE)
    trace.select(ranks=[1]).export(tmp_path / "out" / "t", to=to)
    earlier = contents()
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # The limit would cut a .pyc short.
    # Room for the messages, but not for the kernels.
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        with pytest.raises(mpitrace.MpitraceError, match="cannot write"):
            trace.export(tmp_path / "out" / "t", to=to)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents() == earlier


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--to", "csv", "--ranks", "9"], "none of the chosen ranks"),
        (["--to", "csv", "--window", "1s:"], "the window holds nothing"),
        (["--to", "perfetto"], "is a directory"),
    ],
)
def test_impossible_export_says_why_and_leaves_nothing(options, cause, run, tmp_path):
    (tmp_path / "out").mkdir()
    result = command("export", run, "-o", tmp_path / "out", *options)
    assert (result.returncode, cause in result.stderr) == (1, True)
    assert sorted(it.name for it in tmp_path.iterdir()) == ["out", "run"]
    assert not any((tmp_path / "out").iterdir())
