"""GPU clocks against their hosts', and NCCL kernels as ties between ranks."""

import numpy as np
import pytest

import mpitrace
from mpitrace.model.layout import Flag, Kind, Operation
from mpitrace.model.metadata import Communicator, Track
from mpitrace.parallel import batches
from tests.synthetic import Rank, write_run

MS, SECOND = 10**6, 10**9


@pytest.mark.parametrize(
    ("offset_ns", "drift"), [(278 * SECOND, 0), (-3 * MS, 0), (224 * MS, 12.5e-6)]
)
def test_gpu_clock_that_is_off_lands_between_launch_and_synchronise(
    offset_ns, drift, tmp_path, monkeypatch
):
    monkeypatch.setattr(batches, "BATCH_ROWS", 7)
    rank, launches = Rank(0, 1), SECOND + np.arange(100) * SECOND
    for launch in launches.tolist():
        start = round((launch + 10_000) * (1 + drift)) + offset_ns
        rank.kernel("k", start, start + MS, launch=(launch, launch + 5000))
        rank.event(Kind.API, "cudaDeviceSynchronize", launch + 6000, launch + MS + 20_000)
    trace = mpitrace.load(write_run(tmp_path, [rank]))
    assert np.abs(trace.kernels["start_ns"] - trace.kernels["launch_ns"] - 10_000).max() < 100
    assert (trace.kernels["duration_ns"] == MS).all()
    assert trace.summary("clock")[0]["gpu_shift_ns"] == pytest.approx(-offset_ns, abs=2 * MS)
    assert "GPU times were moved" in trace.run.notices[0].text


def test_gpu_times_that_are_possible_stay_as_recorded(tmp_path):
    rank = Rank(0, 1)
    rank.kernel("k", 70, 100, launch=(0, 10))
    rank.event(Kind.API, "cudaDeviceSynchronize", 20, 900)
    assert mpitrace.load(write_run(tmp_path, [rank])).kernels["start_ns"].tolist() == [70]


def nccl_ranks(starts_ms, names=("AllReduce", "AllReduce")):
    """Rank 1's clock, wall clock included, is 3 s ahead."""
    ranks = [Rank(0, 2, "a"), Rank(1, 2, "b", lambda ns: ns + 3 * SECOND)]
    for rank, starts, name in zip(ranks, starts_ms, names, strict=True):
        for start in starts:
            rank.kernel(f"ncclDevKernel_{name}_Sum_f32", start * MS, start * MS + 40_000)
    return ranks


def test_nccl_collectives_align_clocks_with_a_bound(tmp_path):
    trace = mpitrace.load(write_run(tmp_path, nccl_ranks([[0, 10, 30]] * 2)))
    clock = trace.summary("clock")[1]
    assert abs(clock["offset_ns"] + 3 * SECOND) <= clock["bound_ns"] < 50_000
    assert trace.run.collectives == 3


@pytest.mark.parametrize(
    "arguments",
    [
        ([[0, 10, 30], [10, 30, 70]],),
        ([[0, 10, 30], [0, 10]],),
        ([[0, 10]] * 2, ("AllReduce", "AllGather")),
    ],
    ids=["times", "counts", "names"],
)
def test_nccl_kernels_that_disagree_are_not_paired(arguments, tmp_path):
    run = mpitrace.load(write_run(tmp_path, nccl_ranks(*arguments))).run
    assert (run.collectives, run.clock_bound_ns) == (0, None)
    assert "NCCL kernels were not paired" in run.notices[0].text


def test_recorded_nccl_calls_pair_their_kernels_by_communicator(tmp_path):
    ranks = [Rank(rank, 4) for rank in range(4)]
    for number, rank in enumerate(ranks):
        pair = rank.builder.communicators[Communicator(id=f"nccl:{number // 2}", members=())]
        start = MS * number
        call = {"flags": Flag.NCCL, "variant": Operation.ALL_TO_ALL, "detail": pair, "size": 64}
        rank.range("ncclAllReduce", start, start + 100, **call)
        end = MS * (number | 1) + 900
        rank.kernel(
            "ncclDevKernel_Generic", start + 200, end, gpu=number, launch=(start + 10, start + 20)
        )
    waits = mpitrace.load(write_run(tmp_path, ranks)).summary("wait")
    assert [(row["rank"], row["for_rank"], row["total_ns"]) for row in waits] == [
        (0, 1, MS),
        (2, 3, MS),
    ]


def grouped_calls(rank, start, communicators, end):
    """A group's calls only queue; ncclGroupEnd launches a kernel for each communicator."""
    rank.range("ncclGroupStart", start, start + 5, flags=Flag.NCCL)
    for at, name in enumerate(communicators, 1):
        number = rank.builder.communicators[Communicator(id=f"nccl:{name}", members=())]
        call = {"flags": Flag.NCCL, "variant": Operation.ALL_TO_ALL, "detail": number, "size": 64}
        rank.range("ncclAllReduce", start + 10 * at, start + 10 * at + 5, **call)
    rank.range("ncclGroupEnd", start + 100, start + 190, flags=Flag.NCCL)
    for at in range(len(set(communicators))):
        launch = start + 110 + 20 * at, start + 120 + 20 * at
        where = {"gpu": rank.process.rank, "stream": at, "launch": launch}
        rank.kernel("ncclDevKernel_AllReduce_Sum_f32", start + 200, end, **where)


def test_kernel_that_ncclgroupend_launches_is_paired_by_its_calls_communicator(tmp_path):
    ranks = [Rank(rank, 4) for rank in range(4)]
    for number, rank in enumerate(ranks):
        grouped_calls(rank, MS * number, [number // 2] * 3, MS * (number | 1) + 900)
    waits = mpitrace.load(write_run(tmp_path, ranks)).summary("wait")
    assert [(row["rank"], row["for_rank"], row["total_ns"]) for row in waits] == [
        (0, 1, MS),
        (2, 3, MS),
    ]


def test_kernels_of_a_group_on_two_communicators_are_counted_as_unpaired(tmp_path):
    ranks = [Rank(rank, 4) for rank in range(4)]
    for number, rank in enumerate(ranks):
        pair = number // 2
        for start in (0, MS * (1 + pair)):  # Each pair keeps its own pace.
            grouped_calls(rank, start, [pair, pair + 2], start + 900)
    run = mpitrace.load(write_run(tmp_path, ranks)).run
    assert run.collectives == 0
    assert "16 NCCL kernels were not paired" in run.notices[0].text


def test_nccl_kernels_that_a_graph_launches_are_paired_by_order(tmp_path):
    ranks = [Rank(rank, 2) for rank in range(2)]
    for number, rank in enumerate(ranks):
        grouped_calls(rank, 0, [0], 900)
        for start in (10 * MS, 20 * MS):
            where = {"gpu": number, "launch": (start, start + 10)}
            rank.kernel(
                "ncclDevKernel_AllReduce", start + 20 + MS * number, start + 2 * MS, **where
            )
    trace = mpitrace.load(write_run(tmp_path, ranks))
    assert trace.run.collectives == 3
    assert [(row["rank"], row["total_ns"]) for row in trace.summary("wait")] == [(0, 2 * MS)]


def test_dlrm_collectives_are_paired_and_its_agreeing_clocks_are_kept(test_data):
    trace = mpitrace.load(test_data / "kineto" / "dlrm")
    assert trace.run.collectives == 8
    assert all(row["offset_ns"] == 0 and row["bound_ns"] < MS for row in trace.summary("clock"))


def test_sampled_trace_whose_nccl_kernels_differ_gets_no_false_offset(test_data):
    clock = mpitrace.load(test_data / "kineto" / "trace_filter").summary("clock")[1]
    assert (clock["offset_ns"], clock["bound_ns"]) == (0, None)


@pytest.mark.parametrize(
    ("call", "shift_ns"), [("cudaStreamSynchronize", -30_000), ("cudaEventSynchronize", 0)]
)
def test_stream_synchronise_corrects_a_late_gpu_clock_whatever_its_await_is_named(
    call, shift_ns, tmp_path
):
    """An event may have been recorded before the kernel, so waiting for one proves nothing."""
    rank = Rank(0, 1)
    rank.kernel("k", 40_000, MS + 30_000, launch=(0, 5000))
    times = 6000, MS + 10_000
    rank.event(Kind.API, call, *times, correlation=9)
    rank.event(Kind.AWAIT, "awaited", *times, Track(gpu=0, context=1, stream=7), correlation=9)
    assert (
        mpitrace.load(write_run(tmp_path, [rank])).summary("clock")[0]["gpu_shift_ns"] == shift_ns
    )
