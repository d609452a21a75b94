"""mpitrace.range() and mpitrace.stage()."""

import subprocess
import sys

import pytest

import mpitrace
from mpitrace.model.layout import Flag, Kind
from mpitrace.readers.spool.reader import read_spool
from tests.launch.recorded import Recorded, record_python, script
from tests.running import MPITRACE, run, succeeded


def test_ranges_and_stages_are_recorded_with_their_nesting_and_flops(tmp_path):
    (rank,) = record_python(
        tmp_path,
        """
        import asyncio, time, mpitrace
        @mpitrace.range("recursive")
        def descend(depth):
            return depth and descend(depth - 1)
        @mpitrace.range("coroutine")
        async def nap():
            await asyncio.sleep(0.03)
        with mpitrace.stage("solve"):
            with mpitrace.range("halo µ", flops=2e9):
                time.sleep(0.05)
            descend(2)
            asyncio.run(nap())
        """,
    )
    assert rank.names(Kind.RANGE) == ["solve", "halo µ", *["recursive"] * 3, "coroutine"]
    solve, halo, *_, coroutine = rank.of(Kind.RANGE)
    assert (solve["flags"], solve["bytes"]) == (Flag.STAGE, -1)
    assert (halo["flags"], halo["bytes"]) == (Flag.FLOPS, 2_000_000_000)
    assert halo["duration_ns"] >= 50e6
    assert coroutine["duration_ns"] >= 30e6
    assert solve["duration_ns"] >= halo["duration_ns"] + coroutine["duration_ns"]


def test_range_ends_although_its_segment_is_long_gone(tmp_path):
    (rank,) = record_python(
        tmp_path,
        """
        import time, mpitrace
        with mpitrace.range("outer"):
            for step in range(40_000):
                with mpitrace.range("inner"):
                    pass
        time.sleep(0.2)
        """,
    )
    ranges = rank.of(Kind.RANGE)
    ends = ranges["start_ns"] + ranges["duration_ns"]
    assert len(ranges) == 40_001
    assert not ranges["flags"].any()
    assert 0 <= ends[0] - ends[-1] < 0.2e9


def test_killed_program_shows_the_ranges_that_it_was_in(tmp_path):
    source = "import os, mpitrace\nwith mpitrace.stage('solve'): os.kill(os.getpid(), 9)"
    (rank,) = record_python(tmp_path, source, status=-9)
    assert rank.of(Kind.RANGE)["flags"].tolist() == [Flag.STAGE | Flag.UNFINISHED]


def test_untraced_ranges_load_nothing_and_leave_functions_alone():
    source = """
import subprocess
import sys, mpitrace
with mpitrace.stage("a"), mpitrace.range("b", flops=1):
    assert mpitrace.range("c")(print) is print
assert not {"numpy", "ctypes", "h5py"} & set(sys.modules)
"""
    succeeded(run(sys.executable, "-c", source))


def test_mistakes_are_refused_untraced_too():
    with pytest.raises(TypeError, match="needs a name"):
        mpitrace.range(print)
    with pytest.raises(ValueError, match="flops"):
        mpitrace.range("a", flops=-1)


def test_range_that_ends_while_its_spool_is_being_read_stays_within_its_process(tmp_path):
    source = """
        import mpitrace
        with mpitrace.range("outer"):
            for step in range(1000):
                with mpitrace.range("inner"): pass
            input("ready\\n")
        input("ended\\n")
    """
    command = [MPITRACE, "-o", tmp_path, *script(tmp_path, source)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:
        job.stdout.readline()
        (recording,) = read_spool(next(tmp_path.glob("*.spool")))
        job.stdin.write(b"\n")
        job.stdout.readline()
        events = Recorded(recording).events
        job.stdin.write(b"\n")
    assert (events["start_ns"] + events["duration_ns"]).max() <= recording.process.end_ns
