"""NVTX from C and Python, NCCL's calls, and the hooks in CuPy, with the real packages."""

from mpitrace.model.layout import ABSENT, Counter, Flag, Kind, Operation
from tests import running
from tests.double import build
from tests.launch import packages
from tests.launch.recorded import record_python, recorded, script
from tests.running import PROGRAMS, run, succeeded


def with_cuda_packages(directory, source):
    program = packages.python("cuda"), script(directory, source)[1]
    result = succeeded(running.mpitrace("-o", directory / "out", *program))
    assert result.stderr == ""
    (rank,) = recorded(directory / "out")
    assert rank.process.notes == []
    return rank


def compile_annotations(directory):
    include = ["-isystem", build.cuda_wheels() / "include"]
    program = directory / "annotations"
    succeeded(run("cc", *include, PROGRAMS / "annotations.c", "-o", program, "-pthread", "-ldl"))
    return program


def test_every_form_of_range_and_mark_is_recorded_from_c(tmp_path):
    succeeded(running.mpitrace("-o", tmp_path / "out", compile_annotations(tmp_path)))
    (rank,) = recorded(tmp_path / "out")
    assert rank.names(Kind.RANGE) == [
        *["narrow", "wide µ€😀", "mark", "solver:registered", "overlapping"],
        *["ended by another thread", "unnamed range", "ncclCommInitRank", "ncclSend"],
    ]
    narrow, wide, mark, registered, overlapping, handed_over, _, made, sent = rank.of(Kind.RANGE)
    assert narrow["duration_ns"] > wide["duration_ns"] > mark["duration_ns"] == 0
    ends = [it["start_ns"] + it["duration_ns"] for it in (registered, overlapping)]
    assert ends[1] - ends[0] >= 20e6
    assert handed_over["duration_ns"] >= 20e6
    assert handed_over["flags"] == 0

    assert sent[["bytes", "peer", "variant", "flags"]].item() == (
        4096,
        3,
        Operation.SEND,
        Flag.NCCL,
    )
    assert (made["peer"], made["detail"]) == (2, sent["detail"])
    assert rank.definitions.communicators[sent["detail"]].id == "nccl:0000000000000abc"


def test_ranges_of_cupy_and_of_the_nvtx_package_nest(tmp_path):
    source = """
        import cupy, cupyx.profiler, nvtx
        with nvtx.annotate("outer", domain="library"), cupyx.profiler.time_range("inner"):
            nvtx.mark("mark")
            nvtx.end_range(nvtx.start_range("started"))
            cupy.cuda.nvtx.Mark("cupy's mark")
    """
    rank = with_cuda_packages(tmp_path, source)
    assert rank.names(Kind.RANGE) == ["library:outer", "inner", "mark", "started", "cupy's mark"]
    outer, inner, *_ = ranges = rank.of(Kind.RANGE)
    assert outer["duration_ns"] > inner["duration_ns"] > 0
    assert not ranges["flags"].any()


#: Without a GPU each call fails on its null communicator, but only inside its range.
NCCL_CALLS = """
    import ctypes, glob, sys
    (path,) = glob.glob(f"{sys.prefix}/lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2")
    nccl = ctypes.CDLL(path)
    count, float32, float64, total = ctypes.c_size_t(1000), 7, 8, 0
    nccl.ncclAllReduce(None, None, count, float32, total, None, None)
    nccl.ncclReduce(None, None, count, float64, total, 5, None, None)
    nccl.ncclBroadcast(None, None, count, float32, 2, None, None)
    nccl.ncclGroupStart()
    nccl.ncclSend(None, count, float64, 3, None, None)
    nccl.ncclRecv(None, count, float32, 1, None, None)
    nccl.ncclGroupEnd()
"""


def test_calls_of_real_nccl_have_their_size_and_peer(tmp_path):
    rank = with_cuda_packages(tmp_path, NCCL_CALLS)
    calls = rank.of(Kind.RANGE)
    assert (calls["flags"] == Flag.NCCL).all()
    described = zip(
        rank.names(Kind.RANGE), calls[["bytes", "peer", "variant"]].tolist(), strict=True
    )
    assert [(name, *facts) for name, facts in described if facts[2]] == [
        ("ncclAllReduce", 4000, ABSENT, Operation.ALL_TO_ALL),
        ("ncclReduce", 8000, 5, Operation.ALL_TO_ONE),
        ("ncclBroadcast", 4000, 2, Operation.ONE_TO_ALL),
        ("ncclSend", 8000, 3, Operation.SEND),
        ("ncclRecv", 4000, 1, Operation.RECEIVE),
    ]
    # A group's kernels are launched within this range.
    assert rank.names(Kind.RANGE)[-1] == "ncclGroupEnd"


TWO_DEVICE_CUPY = """
class cuda:
    class MemoryHook:
        def __enter__(self): cuda.entered = self
class pool:
    used = [0, 0]
    def total_bytes(): return 4096
    def used_bytes(): return pool.used[pool.current]
def get_default_memory_pool(): return pool
"""


def test_pool_samples_are_sums_over_all_devices(tmp_path):
    # CuPy's pool answers for the current device only.
    source = """
        import cupy
        hook = cupy.cuda.entered
        for device, size in ((0, 512), (1, 2048), (0, 1024)):
            cupy.pool.current = device
            cupy.pool.used[device] += size
            facts = dict(device_id=device, mem_size=size, mem_ptr=1)
            hook.alloc_postprocess(**facts)
            hook.malloc_postprocess(**facts)
        hook.free_postprocess(device_id=1, mem_size=2048, mem_ptr=1)
    """
    (tmp_path / "cupy.py").write_text(TWO_DEVICE_CUPY)
    (rank,) = record_python(tmp_path, source)
    used, size = (
        rank.of(Kind.SAMPLE, it.value)["bytes"] for it in (Counter.POOL_USED, Counter.POOL_SIZE)
    )
    assert (used.tolist(), size.tolist()) == ([512, 2560, 3584, 1536], [4096, 8192, 8192])


def test_hook_in_real_cupy_follows_allocations(tmp_path):
    # CuPy cannot allocate without a GPU, so the program calls its hooks as the pool does.
    source = """
        import cupy
        (hook,) = cupy.cuda.memory_hook.get_memory_hooks().values()
        for size, pointer in ((512, 1), (2048, 2), (1 << 40, 0)):
            facts = dict(device_id=0, mem_size=size, mem_ptr=pointer)
            hook.alloc_postprocess(**facts)
            hook.malloc_postprocess(size=size, pmem_id=1, **facts)
        hook.free_postprocess(device_id=0, mem_size=512, mem_ptr=1, pmem_id=1)
    """
    rank = with_cuda_packages(tmp_path, source)
    assert rank.of(Kind.SAMPLE, Counter.POOL_USED.value)["bytes"].tolist() == [512, 2560, 2048]
