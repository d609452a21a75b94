"""A real single-node Slurm, in namespaces that have only loopback and that end with it."""

import contextlib
import os
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.running import require, run

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={0}/munge.socket
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
SlurmctldLogFile={0}/slurmctld.log
SlurmdLogFile={0}/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
KillWait=5
NodeName={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""
#: Without a second address, getaddrinfo would take the machine to have no IPv4. Job numbers repeat
#: from check to check, and MPICH cannot start over the shared memory that a killed namesake left.
START = """
mount -t tmpfs tmpfs /dev/shm
ip link set lo up && ip address add 127.0.0.2/8 dev lo
mungekey --keyfile munge.key
munged --force --key-file munge.key --socket "$PWD/munge.socket" --pid-file munge.pid \
    --log-file munge.log --seed-file munge.seed
slurmctld && slurmd
while sleep 1; do :; done
"""


@dataclass
class Slurm:
    directory: Path
    namespaces_of: int

    def run(self, *command, cwd, env=None, **options):
        of = f"/proc/{self.namespaces_of}/ns"
        enter = [f"--net={of}/net", f"--pid={of}/pid_for_children", f"--mount={of}/mnt"]
        env = {"SLURM_CONF": self.directory / "slurm.conf", **(env or {})}
        return run("nsenter", *enter, f"--wd={cwd}", *command, env=env, **options)


@contextlib.contextmanager
def started(directory):
    require("slurmctld", "Debian's slurm-wlm")
    require("ip", "Debian's iproute2")
    if os.geteuid():
        pytest.skip("needs root, for Slurm and its namespaces")
    host = socket.gethostname().partition(".")[0]
    (directory / "slurm.conf").write_text(CONFIGURATION.format(directory, host=host))
    daemons = subprocess.Popen(
        ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", START],
        cwd=directory,
        env=os.environ | {"SLURM_CONF": str(directory / "slurm.conf")},
    )
    try:
        slurm, deadline = Slurm(directory, daemons.pid), time.monotonic() + 60
        while not (
            (directory / "slurmd.pid").exists()
            and slurm.run("sinfo", "-ho%t", cwd=directory).stdout == "idle\n"
        ):
            assert daemons.poll() is None, f"Slurm ended; see {directory}"
            assert time.monotonic() < deadline, f"Slurm's node is not ready; see {directory}"
            time.sleep(0.5)
        yield slurm
    finally:
        daemons.kill()
        daemons.wait()
