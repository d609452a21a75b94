import gzip
import json

import pytest

import mpitrace
from mpitrace.readers.kineto import document as kineto_json
from tests.running import mpitrace as command
from tests.running import succeeded, summary

CASES = "amd cpu_only diff_base diff_test dlrm event_sync nccl_args ns_resolution old_schema"
CASES += " trace_filter hidden_sync rccl_fused"


@pytest.mark.parametrize("case", CASES.split())
def test_real_trace_gives_the_independently_counted_figures(case, test_data, expected):
    answer, trace = expected[f"kineto/{case}"], mpitrace.load(test_data / "kineto" / case)
    for row, wanted in zip(trace.summary("rank"), answer["ranks"], strict=True):
        figures = {key: value for key, value in wanted.items() if key != "source"}
        assert {key: row[key] for key in figures} == figures
    top = [{key: row[key] for key in ("name", "count", "total_ns")} for row in trace.summary()[:1]]
    assert top == ([answer["top_kernel"]] if answer["top_kernel"] else [])


def test_dlrm_merges_to_eight_gpus_whose_idle_time_agrees_with_hta(test_data, expected, tmp_path):
    succeeded(command("merge", test_data / "kineto" / "dlrm", "-o", tmp_path))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["merged.h5", "timeline.html"]
    assert [(row["ranks"], row["idle_ns"], row["busy_ns"]) for row in summary(tmp_path, "gpu")] == [
        ([it["rank"]], it["idle_us"] * 1000, (it["span_us"] - it["idle_us"]) * 1000)
        for it in expected["kineto/dlrm"]["hta"]["ranks"]
    ]


def kernel(name="k", ts=10, dur=1, **args):
    args = {"device": 0, "stream": 7, **args}
    return {
        "ph": "X",
        "cat": "kernel",
        "name": name,
        "pid": 0,
        "tid": 7,
        "ts": ts,
        "dur": dur,
        "args": args,
    }


def document(events, rank=0, **more):
    return json.dumps({"traceEvents": events, "distributedInfo": {"rank": rank}, **more}, indent=1)


def test_nanoseconds_survive_timestamps_too_long_for_a_float(tmp_path):
    text = document([kernel(ts=111), kernel(ts=222)])
    text = text.replace("111", "1712195495505582.988").replace("222", "1712195495505582.991")
    (tmp_path / "t.json").write_text(text)
    assert mpitrace.load(tmp_path).kernels["start_ns"].tolist() == [0, 3]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.encode("utf-8-sig"),
        lambda text: ("\n\n" + text).replace("\n", "\r\n").encode(),
    ],
    ids=["gzip", "byte order mark", "CRLF"],
)
def test_trace_reads_the_same_however_it_was_saved(save, tmp_path):
    (tmp_path / "TRACE.txt").write_bytes(save(document([kernel("größe", dur=2.5)])))
    assert mpitrace.load(tmp_path).kernels[["name", "duration_ns"]].tolist() == [("größe", 2500)]


@pytest.mark.parametrize("part", [7, 100, 1000])
def test_parts_may_be_cut_anywhere_even_in_names_that_look_like_json(part, tmp_path, monkeypatch):
    monkeypatch.setattr(kineto_json, "PART_CHARACTERS", part)
    events = [kernel('},{"' * (n % 4), ts=n + 1, inputs=[{"a": 1}, {"b": 2}]) for n in range(200)]
    (tmp_path / "t.json").write_text(document(events, rank=5, after=[{}, {}]))
    kernels = mpitrace.load(tmp_path).kernels
    assert kernels[["rank", "name"]].tolist() == [(5, event["name"]) for event in events]


def test_event_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(kineto_json, "PART_CHARACTERS", 100)
    monkeypatch.setattr(kineto_json, "MAX_EVENT_CHARACTERS", 1000)
    (tmp_path / "t.json").write_text(document([kernel("k" * 10_000)]))
    with pytest.raises(mpitrace.MpitraceError, match="an event of over 1,000 characters"):
        mpitrace.load(tmp_path)


def test_impossible_times_are_counted_and_left_out(tmp_path):
    events = [kernel(), kernel(ts=0), kernel(dur=-1), kernel(ts=1e300), kernel(dur=None)]
    (tmp_path / "t.json").write_text(document(events))
    [row] = summary(tmp_path, "rank")
    assert (row["kernels"], row["lost"], row["complete"]) == (1, 4, False)


@pytest.mark.parametrize(("host", "gpus"), [({}, 2), ({"host_name": "node"}, 1)])
def test_files_share_a_gpu_only_if_they_name_their_host(host, gpus, tmp_path):
    for rank in range(2):
        (tmp_path / f"{rank}.json").write_text(document([kernel()], rank, **host))
    assert len(mpitrace.load(tmp_path).gpus) == gpus


def test_files_without_a_rank_get_it_from_their_names_and_that_is_said(tmp_path):
    for rank in (2, 10):
        (tmp_path / f"worker{rank}.json").write_text(
            json.dumps({"traceEvents": [kernel(dur=rank)]})
        )
    trace = mpitrace.load(tmp_path)
    assert trace.kernels[["rank", "duration_ns"]].tolist() == [(2, 2000), (10, 10_000)]
    assert "worker10.json is rank 10" in trace.run.notices[0].text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (document([kernel()] * 9).encode()[:90], "cut short"),
        (gzip.compress(document([kernel()] * 9).encode())[:40], "cut short"),
        (document([kernel(ts=[1])]).encode(), "not a valid Kineto trace"),
        (document([kernel()], rank=-1).encode(), "not a valid Kineto trace"),
        (b'{"traceEvents": [], "x": ' + b"[" * 100_000, "damaged"),
        (document([]).encode(), "no events of torch.profiler"),
    ],
    ids=["cut", "cut gzip", "wrong type", "negative rank", "deep nesting", "no events"],
)
def test_bad_trace_gets_an_error_that_names_file_and_cause(content, cause, tmp_path):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(mpitrace.MpitraceError, match=f"bad.json.*{cause}"):
        mpitrace.load(tmp_path / "bad.json")
