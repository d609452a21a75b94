"""Loads and summarises a Kineto trace with mpitrace and with Holistic Trace Analysis (HTA).

    python -m benchmarks.readers [DIRECTORY]

Each tool runs in a fresh interpreter, imports included, on the 8-rank DLRM case and on a copy of
it repeated to 100 times the size. HTA is installed into build/hta on first use.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.measuring import measure

ROOT = Path(__file__).resolve().parents[1]
RECORDINGS = Path(os.environ.get("MPITRACE_TEST_DATA", ROOT.parent / "shared" / "data"))
HTA = "HolisticTraceAnalysis==0.5.0"

#: Both give time by kernel, each GPU's busy and idle time, and the overlap of NCCL and compute.
#: Last, each prints the summed idle time in µs, which shows that they read the same thing.
WITH_MPITRACE = """
import sys, mpitrace
trace = mpitrace.load(sys.argv[1])
trace.summary("kernel"), trace.summary("rank")
print(sum(row["idle_ns"] for row in trace.summary("gpu")) // 1000)
"""
WITH_HTA = """
import sys
from hta.trace_analysis import TraceAnalysis
trace = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
trace.get_gpu_kernel_breakdown(visualize=False), trace.get_comm_comp_overlap(visualize=False)
print(int(trace.get_temporal_breakdown(visualize=False)["idle_time(us)"].sum()))
"""


def repeat(source: Path, target: Path, times: int) -> None:
    """Writes each rank's step again and again, every copy later and with its own ids."""
    documents = {
        it.name: json.loads(gzip.decompress(it.read_bytes())) for it in source.glob("*.gz")
    }
    spans = [it for one in documents.values() for it in one["traceEvents"] if it["ph"] == "X"]
    period = max(it["ts"] + it["dur"] for it in spans) - min(it["ts"] for it in spans) + 1000
    target.mkdir()
    for name, document in documents.items():
        events = document.pop("traceEvents")
        with gzip.open(target / name, "wt", compresslevel=1) as file:
            file.write(json.dumps(document, indent=1)[:-1] + ', "traceEvents": [\n')
            for copy in range(times):
                moved = [_moved(it, copy, period) for it in events if it["ph"] != "M" or not copy]
                file.write(",\n" * bool(copy) + msgspec.json.encode(moved).decode()[1:-1])
            file.write("]}")


def _moved(event: dict[str, Any], copy: int, period: int) -> dict[str, Any]:
    def renumbered(fields: dict[str, Any]) -> dict[str, Any]:
        keys = ("id", "correlation", "External id")
        return fields | {key: fields[key] + copy * 10**7 for key in keys if key in fields}

    moved = renumbered(event) | {"ts": event["ts"] + copy * period}
    return moved | {"args": renumbered(event["args"])} if "args" in event else moved


def installed_hta() -> Path:
    python = ROOT / "build" / "hta" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", HTA], check=True)
    return python


def compare(label: str, directory: Path, hta: Path, rounds: int) -> None:
    tools = {"mpitrace": (Path(sys.executable), WITH_MPITRACE), "HTA": (hta, WITH_HTA)}
    runs = [
        [measure(python, "-c", program, directory) for python, program in tools.values()]
        for _ in range(rounds)
    ]
    ours, theirs = (sorted(costs)[rounds // 2] for costs in zip(*runs, strict=True))
    for name, cost in zip(tools, (ours, theirs), strict=True):
        print(
            f"{label:10} {name:9} {cost.seconds:7.2f} s "
            f"{cost.megabytes:7.0f} MB   idle {int(cost.output.split()[-1]):,} µs"
        )
    print(
        f"{label:10} mpitrace is {theirs.seconds / ours.seconds:.1f}× as fast "
        f"in {ours.megabytes / theirs.megabytes:.2f}× the memory",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, default=RECORDINGS / "kineto" / "dlrm")
    parser.add_argument("--times", type=int, default=100, help="the size of the larger copy")
    parser.add_argument("--hta-python", type=Path, help="an interpreter that already has HTA")
    options = parser.parse_args()
    if not any(options.directory.glob("*.gz")):
        parser.error(f"{options.directory} holds no gzipped Kineto traces")
    hta = options.hta_python or installed_hta()
    compare("1×", options.directory, hta, rounds=3)
    with tempfile.TemporaryDirectory(prefix="mpitrace-") as scratch:
        repeat(options.directory, Path(scratch, "repeated"), options.times)
        compare(f"{options.times}×", Path(scratch, "repeated"), hta, rounds=1)


if __name__ == "__main__":
    main()
