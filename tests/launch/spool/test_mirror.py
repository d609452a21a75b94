"""A spool on the node's own disk, moved to the output directory as the job runs."""

import os
import shutil
import subprocess
import time

import pytest

from mpitrace.launch.spool import filesystems
from mpitrace.model.layout import Flag, Kind
from tests.launch.recorded import record_python, recorded, script
from tests.running import MPICH, MPITRACE

#: The stage's first record is moved long before it ends, and 12 MB follow it.
LONG_STAGE = """
    import time, mpitrace
    from mpi4py import MPI
    with mpitrace.stage("long"):
        for _ in range(100_000):
            with mpitrace.range("short"): MPI.COMM_SELF.Barrier()
        time.sleep(2)
"""


def test_job_at_its_time_limit_keeps_its_trace_although_the_node_is_wiped(tmp_path):
    program = script(tmp_path, LONG_STAGE + "    print(flush=True); time.sleep(600)")
    command = [MPITRACE, "-o", tmp_path / "out", "--spool", tmp_path / "node", *program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | MPICH.env) as wrapper:
        try:
            wrapper.stdout.readline()
            deadline = time.monotonic() + 30
            while recorded(tmp_path / "out")[0].of(Kind.RANGE)["flags"][0] & Flag.UNFINISHED:
                assert time.monotonic() < deadline
                time.sleep(0.3)
            used = sum(512 * it.stat().st_blocks for it in (tmp_path / "node").rglob("*.records"))
        finally:
            wrapper.kill()
    shutil.rmtree(tmp_path / "node")
    (rank,) = recorded(tmp_path / "out")
    assert (len(rank.of(Kind.RANGE)), len(rank.of(Kind.MPI))) == (100_001, 100_001)
    assert rank.of(Kind.RANGE)["duration_ns"][0] > 2e9
    assert used < 3e6


def test_short_job_leaves_a_rank_file_and_nothing_on_the_node(tmp_path):
    source = "from mpi4py import MPI"
    (rank,) = record_python(tmp_path, source, "--spool", tmp_path / "node", env=MPICH.env)
    assert rank.process.complete
    assert [path.suffix for path in (tmp_path / "out").iterdir()] == [".h5"]
    assert not list((tmp_path / "node").iterdir())


def test_unusable_node_directory_is_said_and_the_job_is_still_recorded(tmp_path):
    source = "from mpi4py import MPI"
    (rank,) = record_python(tmp_path, source, "--spool", tmp_path / "program.py", env=MPICH.env)
    assert len(rank.of(Kind.MPI)) == 2
    assert "could not spool in" in rank.process.notes[0]


MOUNTS = r"""/dev/sda1 / ext4 rw 0 0
auto.home /cluster/home autofs rw 0 0
filer:/home /cluster/home nfs4 rw 0 0
10.0.0.1@o2ib:/fs /cluster/my\040scratch lustre rw 0 0
tmpfs /cluster/home/fast tmpfs rw 0 0
bucket /cluster/bucket fuse.s3fs rw 0 0
"""


@pytest.mark.parametrize(
    ("path", "on_network"),
    [
        ("/cluster/home/me/out", True),
        ("/cluster/my scratch/out", True),
        ("/cluster/bucket", True),
        ("/cluster/home/fast/out", False),
        ("/cluster/homework", False),
    ],
)
def test_network_file_systems_are_known_by_their_mounts(path, on_network, tmp_path):
    (tmp_path / "mounts").write_text(MOUNTS)
    assert filesystems.is_network(filesystems.type_of(path, tmp_path / "mounts")) == on_network
