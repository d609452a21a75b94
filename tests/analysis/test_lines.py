"""Findings name the code of real programs that have no annotations."""

import sys

import pytest

import mpitrace
from tests.analysis.invariants import check_invariants
from tests.double.build import REPOSITORY
from tests.running import OPEN_MPI, require, succeeded

ABOUT_LATENESS = ("straggler", "imbalance", "late_sender", "late_receiver")


def lateness_in(directory):
    """On a busy machine, a lack of CPUs may rightly come first."""
    trace = mpitrace.load(directory)
    check_invariants(trace)
    return trace, next(it for it in trace.findings() if it["kind"] in ABOUT_LATENESS)


def test_python_line_that_made_a_rank_late_is_named_and_can_be_replayed_away(tmp_path):
    script = REPOSITORY / "benchmarks/pairs/unannotated.py"
    succeeded(OPEN_MPI.trace(4, tmp_path, sys.executable, script, "checkpoint", "slow"))
    trace, finding = lateness_in(tmp_path)
    line = script.read_text().splitlines().index("def save(ms: float) -> None:") + 2
    assert finding["ranks"] == [2]
    assert finding["site"] == {"function": "save", "file": str(script), "line": line}
    assert trace.predict(faster={"save": float("inf")})["gain_ns"] == pytest.approx(360e6, rel=0.3)
    wait = next(
        it for it in trace.summary("wait") if it["name"] == "MPI_Barrier" and it["for_rank"] == 2
    )
    assert (wait["function"], wait["root_function"]) == ("checkpoint", "solve")


SCRIPT = """
import time
from mpi4py import MPI
world = MPI.COMM_WORLD
world.Barrier()
for _ in range(6):
    time.sleep(0.2 if world.rank == 1 else 0.05)
    world.Barrier()
if world.rank == 0:
    time.sleep(0.4)
world.Barrier()
"""


def test_two_lines_of_a_script_are_two_causes(tmp_path):
    (tmp_path / "app.py").write_text(SCRIPT)
    succeeded(OPEN_MPI.trace(3, tmp_path / "out", sys.executable, tmp_path / "app.py"))
    findings = [
        it for it in mpitrace.load(tmp_path / "out").findings() if it["kind"] == "straggler"
    ]
    assert [(it["ranks"], it["site"]["line"]) for it in findings] == [([1], 7), ([0], 10)]


def test_sleep_in_native_code_is_not_put_down_to_the_function_that_runs_next(tmp_path):
    program = OPEN_MPI.compile(REPOSITORY / "benchmarks/pairs/computing.c", tmp_path / "c", "-O2")
    succeeded(OPEN_MPI.trace(2, tmp_path / "out", program, "sleeping", "slow"))
    _, finding = lateness_in(tmp_path / "out")
    assert finding["ranks"] == [1]
    assert "in sleep, I/O or locks before a call made in `" in finding["text"]


def test_lammps_with_atoms_in_half_of_its_box_is_late_in_its_pair_forces(tmp_path):
    program = (
        require("lmp", "Debian's lammps"),
        "-log",
        "none",
        "-in",
        REPOSITORY / "examples/melt.lmp",
    )
    succeeded(OPEN_MPI.trace(2, tmp_path, *program, env={"OMP_NUM_THREADS": 1}))
    trace, finding = lateness_in(tmp_path)
    assert (finding["ranks"], finding["site"]["function"]) == ([0], "LAMMPS_NS::PairLJCut::compute")
    assert finding["gain_ns"] == pytest.approx(finding["cost_ns"] / 2, rel=0.2)
    assert trace.steps()["count"] == 400
