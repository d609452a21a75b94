"""Which processes are ranks, and of which run, however their files were laid out."""

import json

import pytest

import mpitrace
from mpitrace.readers.kineto import document
from tests.readers.torch_traces import load, said, span, steps, text_of
from tests.running import mpitrace as command
from tests.running import succeeded

MINUTE = 60_000_000
HELPER = [span("python_function", "serve.py(1): main", 1, 5 * MINUTE, pid=99)]


def gemms(trace):
    """Each rank's gemm time in ms, which tells its process and how many steps were read."""
    kernels = trace.kernels[trace.kernels["name"] == "gemm"]
    assert (kernels["start_ns"] - kernels["launch_ns"] == 10_000).all()
    times = {rank: kernels["duration_ns"][kernels["rank"] == rank] for rank in kernels["rank"]}
    return {int(rank): it.sum() / 1e6 for rank, it in times.items()}


FUSERS = {
    "TraceLens": lambda event, rank: event | {"args": event["args"] | {"rank": rank}},
    "SGLang": lambda event, rank: event | {"pid": f"[TP{rank:02}] {event['pid']}"},
    "SGLang with stages": lambda event, rank: (
        event | {"pid": f"[TP{rank % 2:02}-PP{rank // 2:02}] {event['pid']}"}
    ),
    "a script": lambda event, rank: event | {"pid": f"rank{rank}_{event['pid']}"},
    "end to end": lambda event, rank: event,
}


@pytest.mark.parametrize("part", [700, 1 << 20])
@pytest.mark.parametrize("fuser", FUSERS)
def test_fused_file_gives_each_rank_its_own_events(fuser, part, tmp_path, monkeypatch):
    monkeypatch.setattr(document, "PART_CHARACTERS", part)
    events = [FUSERS[fuser](it, rank) for rank in range(3) for it in steps(rank, device=0)]
    trace = load(tmp_path, {"merged.json": text_of(events, rank=0, world=3)})
    assert gemms(trace) == {0: 5, 1: 10, 2: 15}
    assert (len(trace.gpus), trace.run.collectives, trace.run.complete) == (3, 5, True)


def test_operator_with_an_argument_named_rank_does_not_split_its_file(tmp_path):
    events = [span("cpu_op", "svd", 5, 1, rank=8), *steps(0)]
    assert gemms(load(tmp_path, {"t.json": text_of(events)})) == {0: 5}


def test_fused_file_beside_its_sources_adds_no_rank(tmp_path):
    fused = [FUSERS["TraceLens"](it, rank) for rank in range(2) for it in steps(rank)]
    files = {f"id-TP-{rank}.trace.json": text_of(steps(rank), rank) for rank in range(2)}
    trace = load(tmp_path, files | {"merged-id.trace.json": json.dumps({"traceEvents": fused})})
    assert gemms(trace) == {0: 5, 1: 10}
    assert said(trace) == "merged-id.trace.json repeats 2 ranks of the other files"


@pytest.mark.parametrize("gap", [50_000, MINUTE])
@pytest.mark.parametrize("name", ["worker{rank}", "node_10{rank}", "stated{rank}"])
def test_profiler_cycles_are_runs_of_the_same_ranks(name, gap, tmp_path):
    files = {
        f"{name.format(rank=rank)}.{cycle}.pt.trace.json": text_of(
            steps(rank, 1000 + cycle * gap, count=cycle + 1), rank if "stated" in name else None
        )
        for rank in range(2)
        for cycle in range(3)
    }
    assert gemms(load(tmp_path, files)) == {0: 3, 1: 6}
    first = mpitrace.load(tmp_path, run=1)
    assert (gemms(first), first.run.duration_ns) == ({0: 1, 1: 2}, 9_920_000)
    assert "found 3 runs" in said(first)


def test_program_that_was_run_again_is_another_run(tmp_path):
    files = {f"node_{n}.json": text_of(steps(0, 1000 + n * MINUTE, n, pid=n)) for n in (1, 2)}
    assert gemms(load(tmp_path, files)) == {0: 2}


def test_processes_with_one_pid_at_one_time_are_different_ranks(tmp_path):
    files = {f"pod{rank}.json": text_of(steps(rank, pid=1)) for rank in range(2)}
    assert gemms(load(tmp_path, files)) == {0: 5, 1: 10}


@pytest.mark.parametrize("layout", ["rank{}/trace.json", "logs/node/rank_{}/profile/t.json"])
def test_folder_for_each_rank_is_read_and_names_it(layout, tmp_path):
    files = {layout.format(rank): text_of(steps(rank)) for rank in (1, 3)}
    files |= {"config.json": "{}", "checkpoints/model.pt": "PK"}
    assert gemms(load(tmp_path, files)) == {1: 10, 3: 20}
    mpitrace.merge(tmp_path)
    assert gemms(load(tmp_path, {layout.format(0): text_of(steps(0))})) == {0: 5, 1: 10, 3: 20}


def test_folders_beside_traces_are_not_read(tmp_path):
    files = {"t.json": text_of(steps(0), 0), "old/t.json": text_of(steps(1), 1)}
    assert gemms(load(tmp_path, files)) == {0: 5}


@pytest.mark.parametrize(
    ("stated", "name", "helper"),
    [
        (True, "node_99.async_llm.json", text_of(HELPER)),
        (False, "node_99.async_llm.json", text_of(HELPER)),
        (True, "loader_worker7.json", text_of(HELPER)),
        (True, "engine.json", text_of(HELPER, rank=0, world=1)),
        (True, "encoder.json", text_of(steps(5, count=50))),
    ],
    ids=["vLLM", "no stated ranks", "named worker", "group of its own", "with a GPU"],
)
def test_helper_process_is_no_rank_and_does_not_stretch_the_run(stated, name, helper, tmp_path):
    files = {f"tp{n}_rank{n}.json": text_of(steps(n), n if stated else None) for n in range(2)}
    trace = load(tmp_path, files | {name: helper})
    assert (trace.run.ranks, trace.run.duration_ns) == (2, 49_920_000)
    assert f"no rank: {name}" in said(trace)
    assert mpitrace.load(tmp_path, rank_of={name: 2}).run.ranks == 3


def test_merge_to_a_page_writes_only_that_file(tmp_path):
    load(tmp_path / "in", {"t.json": text_of(steps(0))})
    result = succeeded(command("merge", tmp_path / "in", "-o", tmp_path / "page.html"))
    assert "<html" in (tmp_path / "page.html").read_text()[:200]
    assert sorted(it.name for it in tmp_path.rglob("*")) == ["in", "page.html", "t.json"]
    assert result.stdout.endswith("page.html\n")
