"""Whether cost follows the job when it has very many children, threads or names of ranges.

python -m benchmarks.churn
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import Cost, measure
from benchmarks.recorder import KEEP_SPOOL, report
from tests.running import MPITRACE, run, summary

PROGRAMS = {
    "children": """
        if not os.fork():
            task("task")
            os._exit(0)
        os.wait()""",
    "threads": """
        (thread := threading.Thread(target=task, args=["task"])).start()
        thread.join()""",
    "names": """
        task(f"step {number}")""",
}
START = """
import os, sys, threading, mpitrace
def task(name):
    with mpitrace.range(name): pass
for number in range(int(sys.argv[1])):"""


def spool_and_merge(name: str, count: int) -> tuple[int, Cost]:
    """The spool's bytes on disk, and the cost of merging it with one worker."""
    with tempfile.TemporaryDirectory() as out:
        program = [sys.executable, "-c", START + PROGRAMS[name], count]
        run(MPITRACE, "-o", out, *KEEP_SPOOL, *program)
        size = sum(512 * path.lstat().st_blocks for path in Path(out).rglob("*"))
        cost = measure(MPITRACE, "merge", out, "--workers", "1")
        assert sum(row["count"] for row in summary(out, "range")) == count
        return size, cost


def main() -> None:
    few, many = (spool_and_merge("children", count)[1].seconds for count in (300, 3000))
    figure = f"{few:.1f} s and {many:.1f} s, {many / few:.1f} times"
    report("merging 300 and 3,000 forked children", figure, "12 times", many <= 12 * few)
    size = spool_and_merge("threads", 10_000)[0]
    report("spool of 10,000 short threads", f"{size / 1e6:.1f} MB", "10 MB", size < 10e6)
    cost = spool_and_merge("names", 1_000_000)[1]
    figure = f"{cost.megabytes:.0f} MB, {cost.seconds:.0f} s"
    report("merging a million names of ranges", figure, "500 MB", cost.megabytes < 500)


if __name__ == "__main__":
    main()
