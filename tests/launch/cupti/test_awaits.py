"""Graphs, peer copies, what synchronises waited for, and giving way to torch.profiler."""

import pytest

from mpitrace.model.layout import Direction, Kind
from tests.double import build, jobs
from tests.launch.recorded import record_python


def on_double(directory, source, **variables):
    (rank,) = record_python(directory, jobs.script(source)[1], env=build.environment() | variables)
    return rank


def awaited_streams(rank):
    calls = dict(zip(rank.of(Kind.API)["correlation"].tolist(), rank.names(Kind.API), strict=True))
    return [
        (calls[wait["correlation"]], rank.definitions.tracks[wait["track"]].stream)
        for wait in rank.of(Kind.AWAIT)
    ]


WAITS = """
    gpu = Gpu()
    for stream in (7, 8, 9):
        gpu.launch("work", 1, stream)
    event = gpu.record_event(9)
    gpu.synchronize(8)
    gpu.synchronize_event(event)
    gpu.synchronize()
    gpu.synchronize(20)
    with gpu.call("cudaStreamWaitEvent", awaits=("stream for event", 7, event[0])):
        pass
"""


def test_synchronise_is_shown_on_the_stream_that_it_waited_for(tmp_path):
    rank = on_double(tmp_path, WAITS)
    assert awaited_streams(rank) == [("cudaStreamSynchronize", 8), ("cudaEventSynchronize", 9)]
    times = ["start_ns", "duration_ns"]
    assert rank.of(Kind.AWAIT)[times][1] == rank.of(Kind.API, "cudaEventSynchronize")[times][0]
    assert rank.process.complete


@pytest.mark.parametrize(("awaits", "count"), [("auto", 0), ("always", 2)])
def test_cuda_12_8_records_awaits_only_on_request(tmp_path, awaits, count):
    rank = on_double(tmp_path, WAITS, CUPTI_DOUBLE_VERSION="26", MPITRACE_AWAITS=awaits)
    assert len(rank.of(Kind.AWAIT)) == count


def test_wait_that_arrives_before_its_event_and_its_work_still_finds_them(tmp_path):
    source = """
        driver = Driver()
        now = driver.now()
        wait = Place(start=now, end=now + 9, context=1, correlation=3)
        driver.synchronization(wait, "event", 55)
        driver.call(wait, "cudaEventSynchronize")
        driver.library.cuptiActivityFlushAll(0)
        work = Place(start=now, end=now + 5, context=1, stream=12, correlation=1)
        driver.library.double_event(work, 55)
        driver.kernel(work, "work")
    """
    assert awaited_streams(on_double(tmp_path, source)) == [("cudaEventSynchronize", 12)]


def test_wait_finds_the_right_use_of_an_event_that_is_recorded_again(tmp_path):
    source = """
        driver = Driver()
        now = driver.now()
        for occurrence, stream in ((1, 12), (2, 13)):
            driver.kernel(Place(now, now + 5, context=1, stream=stream), "work")
            driver.library.double_event(Place(ticket=occurrence, context=1, stream=stream), 55)
        wait = Place(now, now + 9, ticket=1, context=1, correlation=3)
        driver.synchronization(wait, "event", 55)
        driver.call(wait, "cudaEventSynchronize")
    """
    assert awaited_streams(on_double(tmp_path, source)) == [("cudaEventSynchronize", 12)]


def test_kernels_of_a_graph_and_peer_copies_belong_to_their_call(tmp_path):
    source = """
        gpu = Gpu()
        gpu.launch_graph([("first", 1), ("second", 1)])
        with gpu.call("cudaMemcpyPeerAsync") as correlation:
            now = gpu.driver.now()
            place = Place(start=now, end=now + 5, context=1, stream=8, correlation=correlation)
            gpu.driver.copy(place, "PtoP", "Device", "Device", 4096)
        gpu.synchronize()
    """
    rank = on_double(tmp_path, source)
    graph, copy, _ = rank.of(Kind.API)["correlation"]
    assert rank.of(Kind.KERNEL)["correlation"].tolist() == [graph, graph]
    copies = rank.of(Kind.COPY)[["correlation", "variant", "bytes"]]
    assert copies.tolist() == [(copy, Direction.PtoP, 4096)]


def test_cupti_is_left_to_torch_profiler_and_the_gap_is_said(tmp_path):
    """With the one method of PyTorch that is hooked; check_large_packages.py has the real one."""
    (tmp_path / "torch/autograd").mkdir(parents=True)
    (tmp_path / "torch/autograd/profiler.py").write_text(
        "class profile:\n    def _prepare_trace(self): return 'prepared'"
    )
    source = """
        from torch.autograd.profiler import profile
        gpu = Gpu()
        gpu.launch("ours", 1)
        gpu.synchronize()
        assert gpu.driver.library.double_in_use()
        assert profile()._prepare_trace() == "prepared"
        assert not gpu.driver.library.double_in_use()
        gpu.launch("theirs", 1)
        gpu.synchronize()
    """
    rank = on_double(tmp_path, source)
    assert rank.names(Kind.KERNEL) == ["ours"]
    assert not rank.process.complete
    assert "torch.profiler" in rank.process.notes[0]
