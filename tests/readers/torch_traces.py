"""Small traces laid out as torch.profiler writes them. Times are in microseconds."""

import json

import mpitrace

ALLREDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"


def span(cat, name, ts, dur, pid=100, tid=None, **args):
    tid = pid if tid is None else tid
    return {
        "ph": "X",
        "cat": cat,
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": ts,
        "dur": dur,
        "args": args,
    }


def launch(events, name, ts, dur, pid=100, device=0, **args):
    """Adds a kernel that starts at `ts`, and its launch."""
    link = {"correlation": len(events) + 1}
    events.append(span("kernel", name, ts, dur, device, 7, device=device, stream=7, **link, **args))
    events.append(span("cuda_runtime", "cudaLaunchKernel", ts - 10, 5, pid, **link))


def collective(name, elements, ranks=2, dtype="Float", out=None):
    return {
        "Collective name": name,
        "In msg nelems": elements,
        "Out msg nelems": elements if out is None else out,
        "Group size": ranks,
        "dtype": dtype,
        "Process Group Name": "0",
        "Process Group Description": "default_pg",
        "Process Group Ranks": str(list(range(ranks))),
    }


def steps(rank, start=1000, count=5, device=None, pid=None):
    """Steps of 10 ms: a gemm of 1 ms more than the rank, then an allreduce until the step's end."""
    pid, events = pid or 100 + rank, []
    place = {"pid": pid, "device": rank if device is None else device}
    for ts in range(start, start + count * 10_000, 10_000):
        gemm = 1000 * (rank + 1)
        events.append(span("cpu_op", "aten::mm", ts - 20, 20, pid))
        launch(events, "gemm", ts, gemm, **place)
        launch(events, ALLREDUCE, ts + gemm, 9900 - gemm, **place, **collective("allreduce", 256))
    return events


def text_of(events, rank=None, world=2, **keys):
    keys = {"schemaVersion": 1, "baseTimeNanoseconds": 1_735_689_600 * 10**9, **keys}
    if rank is not None:
        keys["distributedInfo"] = {"backend": "nccl", "rank": rank, "world_size": world}
    body = ",\n".join("  " + json.dumps(it) for it in events)
    return f'{json.dumps(keys)[:-1]},\n"traceEvents": [\n{body}\n],\n"traceName": "t"\n}}\n'


def load(folder, files, **options):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return mpitrace.load(folder, **options)


def said(trace):
    return " | ".join(notice.text for notice in trace.run.notices)
