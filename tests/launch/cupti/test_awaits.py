"""Graphs, peer copies, waits, polls, overhead, faults, and giving way to other profilers."""

import pytest

from mpitrace.model.layout import ABSENT, Direction, Kind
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
    copies = rank.of(Kind.COPY)[["correlation", "variant", "bytes", "peer", "tag"]]
    assert copies.tolist() == [(copy, Direction.PtoP, 4096, 0, 1)]


def test_stream_that_waits_for_an_event_names_where_and_when_it_was_recorded(tmp_path):
    rank = on_double(tmp_path, WAITS)
    (wait,), (recording,) = rank.of(Kind.STREAM_WAIT), rank.of(Kind.API, "cudaEventRecord")
    assert [rank.definitions.tracks[wait[it]].stream for it in ("track", "peer")] == [7, 9]
    assert wait["correlation"] == rank.of(Kind.API, "cudaStreamWaitEvent")["correlation"]
    for_stream, for_event = rank.of(Kind.AWAIT)
    assert for_stream["bytes"] == ABSENT
    for it in (wait, for_event):
        assert it["start_ns"] - it["bytes"] == pytest.approx(recording["start_ns"], abs=1000)


def test_compiling_and_a_full_queue_are_not_booked_as_tracing(tmp_path):
    source = """
        driver = Driver()
        driver.library.double_lazy_loading(Place(driver.now() - 700, driver.now()))
        driver.library.double_command_buffer_full(3)
    """
    rank = on_double(tmp_path, source)
    assert rank.names(Kind.STARTUP) == ["CUDA: loading a kernel"]
    assert rank.names(Kind.BACKPRESSURE) == ["CUDA: command buffer full"] * 3
    assert not [name for name in rank.names(Kind.STALL) if name.startswith("CUDA")]


def test_polls_of_cuda_aware_mpi_do_not_flood_the_spool(tmp_path):
    source = """
        driver = Driver()
        now = driver.now()
        for turn in range(5000):
            # A pause of 1 ms after the first 3000.
            start = now + 1000 * (turn + 1000 * (turn >= 3000))
            for call in ("cuEventQuery", "cuPointerGetAttributes", "cudaEventQuery"):
                driver.call(Place(start, start + 500, correlation=turn + 1), call)
    """
    rank = on_double(tmp_path, source)
    calls = rank.of(Kind.API)
    assert (set(rank.names(Kind.API)), calls["count"].sum()) == ({"cudaEventQuery"}, 5000)
    assert len(calls) < 20
    assert 5000 * 500 < calls["duration_ns"].sum() <= 5000 * 1000


def test_fatal_error_in_cupti_is_said(tmp_path):
    source = """
        gpu = Gpu()
        gpu.launch("kept", 1)
        gpu.synchronize()
        gpu.driver.library.cuptiActivityFlushAll(0)
        gpu.driver.library.double_fail_fatally()
        gpu.launch("missed", 1)
    """
    rank = on_double(tmp_path, source)
    assert (rank.names(Kind.KERNEL), rank.process.complete) == (["kept"], False)
    assert "planted fault" in rank.process.notes[0]


@pytest.mark.parametrize(("version", "warnings"), [("130000", 1), ("130001", 0), ("130400", 1)])
def test_cupti_with_a_known_fault_draws_a_warning(tmp_path, version, warnings):
    rank = on_double(tmp_path, "Gpu()", CUPTI_DOUBLE_VERSION=version)
    assert sum("install a later" in note for note in rank.process.notes) == warnings


#: The module that is hooked, the one function of it that is, and a call of that.
PROFILERS = {
    "torch.profiler": (
        "torch.autograd.profiler",
        "class profile:\n    def _prepare_trace(self): return 'started'",
        "profile()._prepare_trace()",
    ),
    "JAX's profiler": (
        "jax._src.profiler",
        "class _profiler:\n    ProfilerSession = start_server = lambda: 'started'",
        "_profiler.ProfilerSession()",
    ),
    "Triton's Proton": (
        "triton.profiler.profile",
        "class libproton:\n    start = lambda: 'started'",
        "libproton.start()",
    ),
}


@pytest.mark.parametrize("profiler", PROFILERS)
def test_cupti_is_left_to_the_programs_own_profiler_and_the_gap_is_said(tmp_path, profiler):
    """tests/gpu/test_frameworks.py has the real ones."""
    module, text, start = PROFILERS[profiler]
    path = tmp_path / f"{module.replace('.', '/')}.py"
    path.parent.mkdir(parents=True)
    path.write_text(text)
    source = f"""
        import {module} as theirs
        gpu = Gpu()
        gpu.launch("ours", 1)
        gpu.synchronize()
        assert gpu.driver.library.double_in_use()
        assert theirs.{start} == "started"
        assert not gpu.driver.library.double_in_use()
        gpu.launch("theirs", 1)
        gpu.synchronize()
    """
    rank = on_double(tmp_path, source)
    assert rank.names(Kind.KERNEL) == ["ours"]
    assert not rank.process.complete
    assert profiler in rank.process.notes[0]
