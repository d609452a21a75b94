import json

import pytest

import mpitrace
from mpitrace.analysis.slices import slicing
from mpitrace.model.layout import Flag, Operation
from tests.readers.torch_traces import ALLREDUCE, collective, launch, load, span, text_of
from tests.running import mpitrace as command
from tests.running import succeeded
from tests.synthetic import Rank, write_run

MS, MB = 10**6, 10**6


def rates(trace):
    keys = "bytes", "count", "bytes_per_s", "bus_bytes_per_s"
    return {row["name"]: pytest.approx([row[it] for it in keys]) for row in trace.summary("size")}


@pytest.fixture
def late_partners(tmp_path):
    """Rank 3 is 9 ms late for everything, and each transfer then takes 1 ms."""
    ranks = [Rank(number, 4) for number in range(4)]
    for start in range(0, 1000 * MS, 50 * MS):
        for number, rank in enumerate(ranks):
            entry = start + 9 * MS * (number == 3)
            rank.collective(entry, start + 10 * MS, size=MB)
            rank.collective(entry + 10 * MS, start + 20 * MS, "MPI_Allgather", size=MB)
        ranks[0].send(3, start + 20 * MS, start + 30 * MS, size=1 << 20)
        ranks[3].receive(0, start + 29 * MS, start + 30 * MS, size=1 << 20)
        ranks[1].copy(start + 30 * MS, start + 32 * MS, (1 << 20) + 1)
    return write_run(tmp_path, ranks)


@pytest.mark.parametrize("slice_rows", [8, 1 << 18])
def test_bandwidth_leaves_out_the_wait_for_late_partners(slice_rows, late_partners, monkeypatch):
    monkeypatch.setattr(slicing, "SLICE_ROWS", slice_rows)
    monkeypatch.setattr(slicing, "LEAST_ROWS_PER_TRACK", 1)
    assert rates(mpitrace.load(late_partners, workers=1)) == {
        "MPI_Allreduce": [1 << 20, 80, 1e9, 1.5e9],
        "MPI_Allgather": [1 << 22, 80, 4e9, 3e9],
        "MPI_Send": [1 << 20, 20, 2**20 * 1000, None],
        "copy HtoD": [1 << 21, 20, (2**20 + 1) * 500, None],
    }


def test_top_keeps_the_first_rows_after_sorting(late_partners):
    options = "summary", late_partners, "--by", "size", "--sort", "rate", "--top", "1"
    [row] = json.loads(succeeded(command(*options, "--format", "json")).stdout)
    assert row["name"] == "MPI_Allgather"
    assert succeeded(command(*options)).stdout.endswith("… and 3 more\n")


def test_send_without_a_partner_has_no_rate(tmp_path):
    rank = Rank(0, 2)
    rank.send(1, 0, 100, size=MB)
    [row] = mpitrace.load(write_run(tmp_path, [rank])).summary("size")
    assert (row["count"], row["unpaired"], row["bytes_per_s"]) == (1, 1, None)


def test_recorded_nccl_kernel_has_the_size_of_its_call(tmp_path):
    ranks = [Rank(number, 2) for number in range(2)]
    for number, rank in enumerate(ranks):
        call = {"size": MB, "variant": Operation.ALL_TO_ALL, "flags": Flag.NCCL, "detail": 0}
        rank.range("ncclReduceScatter", 0, 100, **call)
        rank.kernel("ncclDevKernel", MS + 8 * MS * number, 10 * MS, gpu=number, launch=(10, 20))
    trace = mpitrace.load(write_run(tmp_path, ranks))
    assert rates(trace) == {"ncclReduceScatter": [1 << 21, 2, 2e9, 1e9]}


@pytest.mark.parametrize(
    ("stated", "name", "bus_factor"),
    [
        (collective("allreduce", MB, 4), "ncclAllReduce", 1.5),
        (collective("_allgather_base", MB // 2, 4, "BFloat16", 2 * MB), "ncclAllGather", 0.75),
        (collective("reduce_scatter", 4 * MB, 4, "Float8_e4m3fn", MB), "ncclReduceScatter", 0.75),
        (collective("all_to_allv", MB // 2, 4, "Long"), "ncclAlltoAll", 0.75),
        (collective("broadcast", MB, 4, "Int"), "ncclBroadcast", 1),
    ],
)
def test_bus_bandwidth_is_that_of_nccl_tests(stated, name, bus_factor, tmp_path):
    files = {}
    for rank in range(4):
        late, events = 9000 * (rank == 3), []
        launch(events, "ncclDevKernel_Generic()", 1000 + late, 10_000 - late, **stated)
        files[f"{rank}.json"] = text_of(events, rank, 4)
    trace = load(tmp_path, files)
    assert rates(trace) == {name: [1 << 22, 4, 4e9, 4e9 * bus_factor]}
    kept = trace.kernels[["collective", "dtype", "elements", "out_elements", "group_size"]]
    keys = "Collective name", "dtype", "In msg nelems", "Out msg nelems", "Group size"
    assert set(kept.tolist()) == {tuple(stated[it] for it in keys)}


def test_older_trace_states_the_size_around_the_launch(tmp_path):
    inputs = {"Input Dims": [[100, 3]], "Input type": ["c10::Half"]}
    events = [span("user_annotation", "nccl:all_reduce", 980, 30, **inputs)]
    launch(events, ALLREDUCE, 1000, 50)
    launch(events, "gemm", 1005, 5)
    launch(events, ALLREDUCE, 2000, 50)
    kernels = load(tmp_path, {"t.json": text_of(events)}).kernels
    assert kernels["dtype"].tolist() == ["c10::Half", None, None]
    assert kernels["bytes"][0] == 600
