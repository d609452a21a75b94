"""Real applications give their usual results, and as many calls as EZTrace counts."""

import re

import mpitrace
from tests.launch.mpi import applications
from tests.running import OPEN_MPI, succeeded


def test_lammps_gives_its_usual_results_and_a_whole_trace(tmp_path):
    lammps = applications.lammps(tmp_path)
    results = [OPEN_MPI.run(4, *lammps), OPEN_MPI.trace(4, tmp_path / "out", *lammps)]
    untraced, traced = (
        re.search(r"Step.*\n((?:.*\n){5})", succeeded(it).stdout)[1] for it in results
    )
    assert traced == untraced
    trace = mpitrace.load(tmp_path / "out")
    assert trace.run.complete
    # Each step exchanges ghost atoms and forces in at least two directions on every rank.
    assert trace.run.sends == trace.run.receives == trace.run.messages > 200 * 4 * 4
    assert (trace.messages["receive_ns"] >= trace.messages["send_ns"]).all()

    succeeded(OPEN_MPI.run(4, *applications.eztrace(), *lammps, cwd=tmp_path))
    theirs, ours = applications.eztrace_counts(tmp_path), applications.our_counts(tmp_path / "out")
    assert {name: ours[name] for name in theirs} == theirs
    assert ours.keys() - theirs.keys() <= {"MPI_Init", "MPI_Finalize"}


def test_hpcc_gives_its_usual_results_and_eztraces_counts(tmp_path):
    hpcc = applications.hpcc(tmp_path)
    succeeded(OPEN_MPI.run(2, *hpcc, cwd=tmp_path))
    untraced = applications.hpcc_results(tmp_path)
    # HPCC polls and repeats by the clock, so both tools must watch the same run.
    succeeded(OPEN_MPI.trace(2, "out", *applications.eztrace(), *hpcc, cwd=tmp_path))
    traced = applications.hpcc_results(tmp_path)
    assert traced["Success"] == "1"
    assert traced.keys() == untraced.keys()
    assert traced["HPL_RnormI"] == untraced["HPL_RnormI"]

    theirs, ours = applications.eztrace_counts(tmp_path), applications.our_counts(tmp_path / "out")
    # We also see the calls with which EZTrace sets its clocks and gathers its trace.
    its_own = {
        f"MPI_{name}" for name in ("Barrier", "Bcast", "Comm_free", "Recv", "Reduce", "Send")
    }
    assert len(theirs.keys() - its_own) >= 10
    for name, count in theirs.items():
        assert ours[name] >= count if name in its_own else ours[name] == count, name
