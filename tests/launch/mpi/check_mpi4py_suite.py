"""mpi4py's own tests give the same results traced and untraced. This takes several minutes.

    pip download --no-deps --no-binary :all: mpi4py && tar xf mpi4py-*.tar.gz
    MPI4PY_SOURCE=$PWD/mpi4py-4.1.2 pytest -s tests/launch/mpi/check_mpi4py_suite.py

The source must be of the release that is installed.
"""

import json
import os
from collections import Counter

import pytest

from tests.launch.recorded import recorded, script
from tests.running import MPITRACE

#: MPICH otherwise spins while it waits, and crawls on a busy machine.
SHARE_CORES = {"MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1"}

#: Spawning and connecting need name services that a single test machine may not have.
RUNNER = """
    import json, pathlib, sys, unittest
    from mpi4py import MPI
    folder, report = map(pathlib.Path, sys.argv[1:])
    sys.path.insert(0, str(folder))
    left_out = ("test_spawn", "test_dynproc", "test_util_pool")
    modules = sorted(path.stem for path in folder.glob("test_*.py") if path.stem not in left_out)
    outcomes = {}
    class Result(unittest.TestResult):
        def addSuccess(self, test): outcomes[test.id()] = "passed"
        def addSkip(self, test, why): outcomes[test.id()] = "skipped"
        def addFailure(self, test, error): outcomes[test.id()] = "failed"
        addError = addFailure
        def addSubTest(self, test, subtest, error):
            if error: outcomes[test.id()] = "failed"
    unittest.defaultTestLoader.loadTestsFromNames(modules).run(Result())
    everyones = MPI.COMM_WORLD.gather(outcomes)
    if everyones: report.write_text(json.dumps(everyones))
"""


def test_the_same_tests_pass_traced_and_untraced(mpi, tmp_path):
    if "MPI4PY_SOURCE" not in os.environ:
        pytest.skip("needs MPI4PY_SOURCE")
    runner = [*script(tmp_path, RUNNER), f"{os.environ['MPI4PY_SOURCE']}/test", "outcomes.json"]
    outcomes = []
    for wrapper in ([], [MPITRACE]):
        done = mpi.run(2, *wrapper, *runner, cwd=tmp_path, timeout=1200, env=SHARE_CORES)
        assert done.returncode == 0, done.stderr[-3000:]
        outcomes.append(json.loads((tmp_path / "outcomes.json").read_text()))
    untraced, traced = outcomes
    events = sum(len(process.events) for process in recorded(tmp_path / "out"))
    print(f"{mpi.name}: {dict(Counter(untraced[0].values()))} on rank 0; {events} events")
    assert traced == untraced
    assert events
