"""What CUPTI reports comes out of the merge."""

import json

import pytest

from tests.double import jobs


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    source = """
        gpu = Gpu()
        gpu.launch("_Z5scalePffi", 2, shape=Shape((4, 5, 6), (32, 2, 3), 40, 512, 2048))
        gpu.launch("plain", 1, stream=13, call="cudaLaunchKernel_ptsz_v7000")
        gpu.launch("_Z5scalePffi", 3, shape=Shape((9, 1, 1), (32, 2, 3), 40, 512, 0))
        gpu.launch("plain", 1, stream=13, call="cuLaunchKernel_ptsz")
        gpu.memset(4096)
        gpu.synchronize()
        for size, route in enumerate([
            ("HtoD", "Pageable", "Device"), ("DtoH", "Device", "Pinned"),
            ("DtoD", "Managed", "Device"), ("HtoA", "Pinned", "Array"),
            ("HtoH", "Pageable", "Pinned"), ("PtoP", "Device", "Device"),
        ], start=5 << 32):
            with gpu.call("cuMemcpyHtoD_v2_ptds") as correlation:
                now = gpu.driver.now()
                gpu.driver.copy(Place(now, now + 100, 0, 0, 1, 7, correlation), *route, size)
        with gpu.call("cudaGetLastError"):
            pass
        now = gpu.driver.now()
        gpu.driver.library.double_lazy_loading(Place(now - 700, now))
    """
    return jobs.trace(source, tmp_path_factory.mktemp("everything"))


def test_kernels_have_demangled_names_durations_and_streams(everything):
    assert sorted(everything.kernels[["name", "duration_ns", "stream"]].tolist()) == [
        ("plain", 1_000_000, 13),
        ("plain", 1_000_000, 13),
        ("scale(float*, float, int)", 2_000_000, 7),
        ("scale(float*, float, int)", 3_000_000, 7),
    ]


def test_each_launch_keeps_its_shape_and_equal_shapes_are_stored_once(everything):
    kernels = everything.kernels[everything.kernels["stream"] == 7]
    fields = ["grid", "block", "registers", "static_shared_bytes", "dynamic_shared_bytes"]
    assert kernels[fields].tolist() == [
        ((4, 5, 6), (32, 2, 3), 40, 512, 2048),
        ((9, 1, 1), (32, 2, 3), 40, 512, 0),
    ]
    assert len(everything._merged.definitions.shapes) == 3


def test_copies_have_direction_size_and_kind_of_memory(everything):
    assert everything.copies["bytes"].tolist() == list(range(5 << 32, (5 << 32) + 6))
    assert everything.copies[["direction", "pageable", "pinned", "managed"]].tolist() == [
        ("HtoD", True, False, False),
        ("DtoH", False, True, False),
        ("DtoD", False, False, True),
        ("HtoD", False, True, False),
        ("HtoH", True, True, False),
        ("PtoP", False, False, False),
    ]


def test_calls_are_named_without_suffixes_and_on_the_systems_thread(everything):
    assert everything.api_calls["name"].tolist() == [
        "cuLaunchKernel",
        "cudaLaunchKernel",
        "cuLaunchKernel",
        "cuLaunchKernel",
        "cudaMemsetAsync",
        "cudaDeviceSynchronize",
        *["cuMemcpyHtoD"] * 6,
    ]
    assert set(everything.api_calls["thread"]) == {everything.processes[0].pid}


def test_gpu_work_is_linked_to_the_call_that_launched_it(everything):
    kernels, calls = everything.kernels, everything.api_calls["start_ns"].tolist()
    assert kernels["launch_ns"][kernels["stream"] == 7].tolist() == [calls[0], calls[2]]
    assert kernels["launch_ns"][kernels["stream"] == 13].tolist() == [calls[1], calls[3]]
    assert everything.memsets[["launch_ns", "bytes"]].tolist() == [(calls[4], 4096)]
    assert everything.copies["launch_ns"].tolist() == calls[6:]


def test_whole_run_is_complete_and_names_its_cupti(everything):
    (process,) = everything.processes
    assert process.complete
    assert process.notes == []
    assert process.settings["cupti"].startswith("13.0")


@pytest.mark.parametrize("announce", [True, False])
def test_gpus_have_nvmls_uuids_and_hidden_ones_are_left_out(tmp_path, announce):
    source = f"""
        driver = Driver([
            Device(1, "11111111-1111-1111-1111-111111111111", "Split",
                   mig_uuid="fedcba98-7654-3210-fedc-ba9876543210"),
            Device(0, "01234567-89ab-cdef-0123-456789abcdef", "Whole"),
            Device(0, "22222222-2222-2222-2222-222222222222", "Hidden", visible=False),
        ], announce={announce})
        for device in (0, 1):
            driver.kernel(Place(driver.now() - 9, driver.now(), device=device), "k")
    """
    gpus = jobs.trace(source, tmp_path).gpus
    assert {gpu.uuid: gpu.name for gpu in gpus} == {
        "GPU-01234567-89ab-cdef-0123-456789abcdef": "Whole (simulated)",
        "MIG-fedcba98-7654-3210-fedc-ba9876543210": "Split (simulated)",
    }


def test_only_visible_gpu_is_known_whatever_number_cupti_gives_it(tmp_path):
    source = """
        driver = Driver([Device(0, visible=False), Device(3, name="Bound")])
        driver.kernel(Place(driver.now() - 9, driver.now(), device=0), "k")
    """
    (gpu,) = jobs.trace(source, tmp_path).gpus
    assert gpu.name == "Bound (simulated)"


def test_dropped_and_untimed_records_are_counted(tmp_path):
    source = """
        driver = Driver()
        now = driver.now()
        driver.kernel(Place(now, now + 5), "timed")
        driver.kernel(Place(0, 0), "untimed")
        driver.copy(Place(now, 0), "HtoD", "Pinned", "Device", 8)
        driver.kernel(Place(now, now - 5), "backwards")
        driver.library.double_drop(30)
        driver.library.cuptiActivityFlushAll(0)
        driver.library.double_drop(7)
    """
    trace = jobs.trace(source, tmp_path)
    assert trace.kernels["name"].tolist() == ["timed"]
    assert trace.processes[0].lost == {"cupti_dropped": 37, "gpu_untimed": 2, "impossible_time": 1}
    assert not trace.processes[0].complete


def test_chatter_is_left_out_where_cupti_cannot_mute_it_and_unknown_calls_are_kept(tmp_path):
    source = """
        gpu = Gpu()
        for call in ("cudaGetDevice", "cuCtxGetCurrent", "cudaMalloc", 99999):
            with gpu.call(call):
                pass
    """
    trace = jobs.trace(source, tmp_path, CUPTI_DOUBLE_VERSION="18")
    assert trace.api_calls["name"].tolist() == ["cudaMalloc", "CUDA runtime call 99999"]


def test_launch_that_nvcc_13_writes_is_one_call_of_the_usual_name(tmp_path):
    source = """
        gpu = Gpu()
        for call in ("PushCallConfiguration", "PopCallConfiguration", "GetKernel"):
            with gpu.call(f"__cuda{call}_v13000"):
                pass
        gpu.launch("k", 1, call="__cudaLaunchKernel_v13000")
        gpu.synchronize()
    """
    trace = jobs.trace(source, tmp_path)
    assert trace.api_calls["name"].tolist() == ["cudaLaunchKernel", "cudaDeviceSynchronize"]


def test_work_keeps_its_launch_when_cuptis_count_of_calls_wraps(tmp_path):
    source = """
        driver = Driver()
        now = driver.now()
        for step in range(8):
            place = Place(now + 10 * step, now + 10 * step + 5, correlation=1 + (step % 4 << 30))
            driver.call(place, "cuLaunchKernel")
            driver.kernel(place, "k")
    """
    trace = jobs.trace(source, tmp_path)
    assert trace.kernels["launch_ns"].tolist() == trace.api_calls["start_ns"].tolist()


def test_what_cupti_allocates_for_a_stall_is_freed(tmp_path):
    source = "print(Driver().library.double_command_buffer_full(50_000))"
    assert int(jobs.run(jobs.script(source), tmp_path).stdout) < 200_000


def test_name_at_a_reused_address_is_read_again(tmp_path):
    source = """
        driver = Driver()
        name, shape = ctypes.create_string_buffer(16), (ctypes.c_int32 * 9)()
        for name.value in (b"unloaded", b"loaded"):
            driver.library.double_kernel(Place(driver.now() - 9, driver.now()), name, shape)
            driver.library.cuptiActivityFlushAll(0)
        driver.library.double_kernel(Place(driver.now() - 9, driver.now()), None, shape)
    """
    trace = jobs.trace(source, tmp_path)
    assert trace.kernels["name"].tolist() == ["unloaded", "loaded", "unnamed kernel"]


def test_threads_lose_nothing_across_many_buffers(tmp_path):
    source = """
        driver = Driver()
        threads = [
            threading.Thread(target=driver.flood, args=(20_000, [f"k{n}"], 3)) for n in range(4)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    """
    trace = jobs.trace(source, tmp_path)
    counts = {row["name"]: row["count"] for row in trace.summary("kernel")}
    assert counts == {f"k{number}": 20_000 for number in range(4)}
    assert len(trace.api_calls) == 80_000


def test_collector_keeps_up_with_flat_memory(tmp_path):
    done = jobs.run(["-m", "tests.double.throughput", "500000"], tmp_path)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    print(figures)
    # Far below what it does on a quiet machine; the records themselves are 64 MB.
    assert figures["records_per_second"] > 500_000
    assert figures["added_bytes"] < 8 << 20
