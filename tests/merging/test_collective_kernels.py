import pytest

from tests.readers.torch_traces import collective, launch, load, said, span, text_of

COMMUNICATION = [
    "rccl_main_kernel(ncclDevComm*, unsigned long, ncclWork*)",
    "void rcclGenericKernel<2, false>(ncclDevComm*, channelMasks, ncclWork*)",
    "ncclSymkDevKernel_AllReduce_AGxLL_R_sum_bf16(ncclSymkDevWorkArgs4K)",
    "mscclKernel_Sum_half_Simple_false(ncclDevComm*)",
    "void allreduce8<__half>(__half*, mscclpp::MemoryChannelDeviceHandle*)",
    "void deep_ep::internode_ll::combine<3, 10, 7168, 9>(void*)",
    "void dpsk::ep::internode::dispatch_ll<true, 3, 10, 7168>(void*)",
    "void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)",
    "nvshmemi_proxy_rma_entrypoint(void*, void*)",
    "void vllm::cross_device_reduce_2stage<__nv_bfloat16, 8>(vllm::RankData*)",
    "_ZN5aiter26cross_device_reduce_1stageIfLi8EEEvPNS_8RankDataE",
    "void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_oneshot_lamport<1>(P)",
    "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(int)",
]
COMPUTE = [
    "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float> >(Op)",
    "void at::native::_scatter_gather_elementwise_kernel<128, 4>(int)",
    "void deep_ep::layout::get_dispatch_layout<256, 32, 8>(long const*)",
    "void flash::fwd<flash::Allreduce<4> >(Params)",
    "triton_poi_fused_all_reduce_0",
]


def test_communication_is_known_by_its_name_or_its_own_word(tmp_path):
    kernels = [(it, {}) for it in COMMUNICATION + COMPUTE] + [("new", collective("allreduce", 1))]
    files = {}
    for rank, (name, stated) in enumerate(kernels):
        launch(events := [], name, 1000, 50, **stated)
        files[f"{rank}.json"] = text_of(events, rank, len(kernels))
    computing = [row["compute_ns"] > 0 for row in load(tmp_path, files).summary("breakdown")]
    assert [name for (name, _), it in zip(kernels, computing, strict=True) if it] == COMPUTE


@pytest.mark.parametrize("stated", [True, False])
def test_broadcast_that_ends_on_its_root_before_another_rank_enters_is_paired(stated, tmp_path):
    files = {}
    for rank in range(2):
        events = []
        for step in range(10):
            start, late = 1000 + step * 10_000, (1500 + 300 * step) * rank
            for name, at, dur in (("Broadcast", late, 15), ("AllReduce", 6000, 300)):
                args = collective(name.lower(), 64) if stated else {}
                kernel = f"ncclDevKernel_{'Generic' if stated else name}(ncclDevComm*)"
                launch(events, kernel, start + at, dur, **args)
        files[f"{rank}.json"] = text_of(events, rank)
    trace = load(tmp_path, files)
    assert (trace.run.collectives, said(trace)) == (20, "")
    assert trace.summary("wait") == []


def gloo_steps(rank, count=10):
    """As torch 2.13 writes DDP's: the main thread is silent while gloo's threads wait."""
    events, pid = [], 100 + rank
    for start in range(1000, 1000 + count * 160_000, 160_000):
        loaded = 120_000 if rank else 2000
        events.append(span("user_annotation", f"ProfilerStep#{start}", start, 159_990, pid))
        events.append(span("user_annotation", "load_data", start + 5, loaded, pid))
        for order, size in enumerate((1024, 1) if rank else (1, 1024), 1):
            begin, inputs = loaded + 100 * order, {"Input Dims": [[size]], "Input type": ["float"]}
            events.append(span("cpu_op", "c10d::broadcast_", start + begin - 50, 20, pid))
            times = start + begin, 120_300 + 10 * order - begin
            events.append(span("user_annotation", "gloo:broadcast", *times, pid, order, **inputs))
        events.append(span("cpu_op", "aten::mm", start + 121_500, 30_000, pid))
        events.append(span("user_annotation", "gloo:all_reduce", start + 152_000, 7000, pid, 1))
    return events


def test_rank_that_loads_data_while_another_waits_in_gloo_is_found(tmp_path):
    trace = load(tmp_path, {f"{rank}.json": text_of(gloo_steps(rank), rank) for rank in range(2)})
    assert trace.run.collectives == 30
    finding = trace.findings()[0]
    assert (finding["kind"], finding["ranks"]) == ("straggler", [1])
    assert "`load_data`" in finding["text"]
    assert finding["gain_ns"] == pytest.approx(10 * 118e6, rel=0.1)
    [wait] = trace.summary("wait")
    assert (wait["rank"], wait["total_ns"]) == (0, pytest.approx(10 * 118e6, rel=0.01))


def test_gloo_calls_that_differ_in_number_are_not_paired_and_that_is_said(tmp_path):
    files = {f"{rank}.json": text_of(gloo_steps(rank, 3 + rank), rank) for rank in range(2)}
    assert "21 gloo calls were not paired" in said(load(tmp_path, files))
