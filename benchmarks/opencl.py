"""What recording adds to a kernel launch on PoCL, beside OpenCL's own event profiling.

    python -m benchmarks.opencl

It needs Debian's pocl-opencl-icd and ocl-icd-opencl-dev. On one core the time is all the work that
a launch takes, in the program's thread and in the device's.
"""

import os
import tempfile
from pathlib import Path

from benchmarks.recorder import emptied, report
from mpitrace.model.layout import Kind
from tests.launch.recorded import recorded
from tests.running import MPITRACE, run, succeeded

REPEATS, TARGET_NS = 7, 2000


def compare(program: Path, out: Path, cores: list[int]) -> None:
    commands: dict[str, list[str | Path]] = {
        "untraced": [program],
        "with event profiling": [program, "profiled"],
        "mpitrace": [MPITRACE, "-o", out, program],
    }
    bound = ["taskset", "--cpu-list", ",".join(map(str, cores))]
    times: dict[str, list[int]] = {name: [] for name in commands}
    for _ in range(REPEATS):
        emptied(out)
        for name, command in commands.items():
            done = succeeded(run(*bound, *command, env={"POCL_MAX_PTHREAD_COUNT": 1}))
            launch_ns, launches = map(int, done.stdout.split())
            times[name].append(launch_ns)
    assert len(recorded(out)[0].of(Kind.KERNEL)) == launches
    best = {name: min(found) for name, found in times.items()}
    figures = (f"{name} {min(it)} ns (at worst {max(it)})" for name, it in times.items())
    print(f"one launch on {len(cores)} core(s):", ", ".join(figures))
    added = best["mpitrace"] - best["with event profiling"]
    report("added beyond event profiling", f"{added} ns", f"{TARGET_NS} ns", added <= TARGET_NS)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        program, source = Path(scratch, "launch"), Path(__file__).with_name("opencl_launch.c")
        succeeded(run("cc", "-O2", source, "-o", program, "-lOpenCL"))
        for count in (1, 2):
            compare(program, Path(scratch, "out"), sorted(os.sched_getaffinity(0))[:count])


if __name__ == "__main__":
    main()
