"""The analysis of a merged trace against one sort, and the GPU time breakdown against HTA's.

    python -m benchmarks.analysis [--hta-python PYTHON]

The first run is simulated; the breakdown is of the DLRM case, repeated to 30 times its size.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import mpitrace
from benchmarks.measuring import measure, one_sort_s
from benchmarks.readers import RECORDINGS, installed_hta, repeat
from benchmarks.workload import EVENTS_PER_STEP, Workload

OPEN = """
import sys, time, mpitrace
from mpitrace.analysis.pipeline import analyse
from mpitrace.analysis.slices import activity, run_index, selecting, slicing
from mpitrace.analysis.tables import gpu_use
from mpitrace.parallel.workers import working
from mpitrace.selection.selection import Selection
merged = mpitrace.load(sys.argv[1])._merged
"""
ANALYSE = """
with working(None) as workers:
    analyse(Selection(merged), workers)
"""
#: Both time only the breakdown, with the trace in memory, and print the best of three.
BEST = """
def timed():
    started = time.perf_counter()
    breakdown()
    return time.perf_counter() - started
print(min(timed() for _ in range(3)))
"""
OUR_BREAKDOWN = """
known = run_index.RunIndex(Selection(merged))
with working(1) as workers:
    slices = slicing.slice_trace(merged, known, workers).slices
    held = [activity.Activity(known, it) for it in slices]
breakdown = lambda: [gpu_use.measure_breakdown(it, selecting.select(it)) for it in held]
"""
HTA_BREAKDOWN = """
import sys, time
from hta.trace_analysis import TraceAnalysis
trace = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
def breakdown():
    trace.get_temporal_breakdown(visualize=False), trace.get_comm_comp_overlap(visualize=False)
"""


def simulated(scratch: Path, events: int) -> None:
    run = Workload(8, events // 8 // EVENTS_PER_STEP, 4).write(scratch / str(events))
    mpitrace.merge(run)
    sort_s, cost = one_sort_s(events), measure(sys.executable, "-c", OPEN + ANALYSE, run)
    print(f"{cost.seconds:.1f} s = {cost.seconds / sort_s:.1f} sorts, {cost.megabytes:.0f} MB")


def breakdown(scratch: Path, hta: Path) -> None:
    repeat(RECORDINGS / "kineto" / "dlrm", scratch / "dlrm", 30)
    ours, theirs = (
        float(
            subprocess.check_output(
                [python, "-c", source + BEST, scratch / "dlrm"], stderr=subprocess.DEVNULL
            ).split()[-1]
        )
        for python, source in ((Path(sys.executable), OPEN + OUR_BREAKDOWN), (hta, HTA_BREAKDOWN))
    )
    print(f"breakdown: {ours:.4f} s, HTA {theirs:.3f} s: {theirs / ours:.0f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hta-python", type=Path, help="an interpreter that already has HTA")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="mpitrace-") as scratch:
        simulated(Path(scratch), 10_000_000)
        breakdown(Path(scratch), options.hta_python or installed_hta())


if __name__ == "__main__":
    main()
