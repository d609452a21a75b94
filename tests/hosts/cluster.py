"""Four hosts made of namespaces, on a bridge of their own that reaches nothing else.

Each has its own name, address, clock offset, /tmp, /dev/shm and processes, and a link with delay
and jitter. They share the kernel, so their clocks run at one rate.
"""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.running import AS_ROOT, require, run, succeeded

#: Seconds by which each host's monotonic clock is ahead of the kernel's.
OFFSETS_S = {"host0": 40, "host1": 1_000, "host2": 7, "host3": 86_400}
#: How wrong each host's wall clock is, so that only the job's traffic can align it.
WALL_CLOCK_ERRORS_MS = {"host0": 0, "host1": 35, "host2": -120, "host3": 400}
#: Of each host's link, in each direction; a message crosses two links.
DELAY_MS, JITTER_MS = 2, 1
SUBNET = "10.77.0"
REPOSITORY = Path(__file__).parents[2]

#: This kernel may lack netem, so the delay is a filter between two taps.
LINK = """
ip link add {host} type veth peer name eth0 netns {pid}
ip tuntap add near{n} mode tap; ip tuntap add far{n} mode tap
ip link add side{n} type bridge
ip link set {host} master side{n}; ip link set near{n} master side{n}
ip link set far{n} master network
for link in {host} near{n} far{n} side{n}; do ip link set $link up; done
vde_switch --daemon --hub --tap near{n} --sock {directory}/hub{n} </dev/null >>{log} 2>&1
setsid -f sh -c 'sleep infinity | wirefilter -v {directory}/hub{n}:tap://far{n} -d {delay}' \
    </dev/null >>{log} 2>&1
"""
#: What the hosts share may lie under /tmp, and is mounted again in the new one. Without --no-mtab,
#: mount may write to the machine's /run.
OWN_FILES = """
mount --no-mtab -t tmpfs tmpfs /dev/shm
mkdir /dev/shm/tmp; mount --no-mtab -t tmpfs tmpfs /dev/shm/tmp
for shared in {shared}; do
    mkdir -p "/dev/shm$shared"; mount --no-mtab --rbind "$shared" "/dev/shm$shared"
done
mount --no-mtab --move /dev/shm/tmp /tmp
mount --no-mtab --bind {directory}/hosts /etc/hosts
"""
HOST = """
hostname {host}
echo {error_ns} > /tmp/wall_clock_error_ns
ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up
"""
#: Of the machine that holds the bridge and runs mpirun, whose agent needs the hosts' outer pids.
NETWORK = f"""
umount --no-mtab /proc
ip link set lo up; ip link add network type bridge
ip address add {SUBNET}.1/24 dev network; ip link set network up
"""
#: Stands in for ssh.
AGENT = """#!/bin/sh
host=$1; shift
exec nsenter --target "$(cat {directory}/$host.pid)" --net --uts --mount --time --pid \
    --wdns={directory} sh -c "$*"
"""


@dataclass
class Cluster:
    #: Shared by all hosts.
    directory: Path
    #: The first process of each host, and of the network.
    firsts: dict[str, int]

    def enter(self, host):
        spaces = ["--net", "--uts", "--mount", "--time", "--pid"]
        return ["nsenter", "--target", str(self.firsts[host]), *spaces, f"--wdns={self.directory}"]

    def run(self, host, *command, **options):
        return run(*self.enter(host), *command, **options)

    def mpirun(self, ranks_per_host=1):
        """From outside the hosts' processes, so that its agent can reach each of them."""
        hosts = ",".join(f"{host}:{ranks_per_host}" for host in OFFSETS_S)
        settings = {
            "plm_rsh_agent": self.directory / "agent",
            "plm_rsh_no_tree_spawn": 1,
            "pml": "ob1",
            "btl": "self,tcp",
            "btl_tcp_if_include": f"{SUBNET}.0/24",
            "oob_tcp_if_include": f"{SUBNET}.0/24",
            "mpi_yield_when_idle": 1,
            "rtc": "^hwloc",
        }
        variables = {**AS_ROOT, "MPI4PY_LIBMPI": "libmpi.so.40"}
        return [
            *["nsenter", "--target", str(self.firsts["network"]), "--net", "--mount"],
            f"--wdns={self.directory}",
            *["env", *(f"{name}={value}" for name, value in variables.items())],
            *["mpirun.openmpi", "--bind-to", "none", "--host", hosts, "-x", "MPI4PY_LIBMPI"],
            *["-x", f"LD_PRELOAD={self.directory}/wall_clock.so"],
            *(str(word) for name, value in settings.items() for word in ("--mca", name, value)),
            *["-n", str(ranks_per_host * len(OFFSETS_S))],
        ]

    def lose(self, host):
        """Like a power cut: the link goes dead, then every process and /tmp are gone."""
        network = ["nsenter", "--target", self.firsts["network"], "--net"]
        succeeded(run(*network, "ip", "link", "set", host, "down"))
        os.kill(self.firsts[host], signal.SIGKILL)


@contextlib.contextmanager
def _namespaces(*options):
    """Yields the first process of new namespaces. All the others end with it."""
    command = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", *options]
    command.append("--propagation=private")  # No mount may show outside.
    # A shell, since orphans need someone to collect them.
    idle = "echo ready; while :; do sleep 1; done"
    with subprocess.Popen([*command, "sh", "-c", idle], stdout=subprocess.PIPE) as keeper:
        try:
            assert keeper.stdout.readline() == b"ready\n"
            yield int(Path(f"/proc/{keeper.pid}/task/{keeper.pid}/children").read_text())
        finally:
            keeper.kill()


def _set_up(first, spaces, script):
    """Refuses to touch a namespace that is the machine's own."""
    for space in spaces.replace("--", "").replace("mount", "mnt").split():
        assert os.readlink(f"/proc/{first}/ns/{space}") != os.readlink(f"/proc/self/ns/{space}")
    succeeded(run("nsenter", "--target", first, *spaces.split(), "sh", "-ec", script))


@contextlib.contextmanager
def started(directory):
    require("mpirun.openmpi", "Debian's openmpi-bin")
    require("ip", "Debian's iproute2")
    require("vde_switch", "Debian's vde-switch")
    require("wirefilter", "Debian's vde-wirefilter")
    if os.geteuid():
        pytest.skip("needs root, for namespaces and tap devices")
    addresses = {host: f"{SUBNET}.{10 + n}" for n, host in enumerate(OFFSETS_S)}
    names = [f"{address} {host}\n" for host, address in addresses.items()]
    (directory / "hosts").write_text("".join(["127.0.0.1 localhost\n", *names]))
    (directory / "agent").write_text(AGENT.format(directory=directory))
    (directory / "agent").chmod(0o755)
    source, library = Path(__file__).with_name("wrong_wall_clock.c"), directory / "wall_clock.so"
    succeeded(run("gcc", "-shared", "-fPIC", source, "-o", library, "-ldl"))
    needed = {directory, REPOSITORY, Path(sys.prefix), Path(sys.base_prefix)}
    shared = shlex.join(sorted(str(it) for it in needed if it.is_relative_to("/tmp")))
    own_files = OWN_FILES.format(shared=shared, directory=directory)

    with contextlib.ExitStack() as stack:
        firsts = {"network": (network := stack.enter_context(_namespaces()))}
        _set_up(network, "--net --mount --pid", own_files)
        _set_up(network, "--net --mount", NETWORK)
        for n, (host, offset_s) in enumerate(OFFSETS_S.items()):
            first = stack.enter_context(_namespaces("--uts", "--time", f"--monotonic={offset_s}"))
            firsts[host] = first
            (directory / f"{host}.pid").write_text(str(first))
            facts = {"host": host, "n": n, "pid": first, "directory": directory}
            link = LINK.format(**facts, log=directory / "log", delay=f"{DELAY_MS}+{JITTER_MS}")
            cable, rest = link.strip().split("\n", 1)
            _set_up(network, "--net", cable)
            _set_up(network, "--net --pid", rest)
            error_ns = WALL_CLOCK_ERRORS_MS[host] * 10**6
            script = own_files + HOST.format(host=host, address=addresses[host], error_ns=error_ns)
            _set_up(first, "--net --uts --mount --pid", script)
        time.sleep(1)  # Until the filters have attached.
        yield Cluster(directory, firsts)
