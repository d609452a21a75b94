"""Real Open MPI jobs over TCP on four hosts: `make check-hosts`. With -s it prints the bounds."""

import re
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

import mpitrace
from mpitrace.model.layout import Kind
from tests.hosts import cluster as hosts
from tests.hosts.cluster import DELAY_MS, JITTER_MS, OFFSETS_S
from tests.launch.recorded import recorded
from tests.running import MPITRACE, run, succeeded, summary

START = """
import os, sys, time, mpitrace
from mpi4py import MPI
world, data = MPI.COMM_WORLD, bytearray(8)
"""
TRAFFIC = {
    "allreduce": "world.Allreduce(MPI.IN_PLACE, [data, MPI.DOUBLE])",
    "halo": """for step in 1, -1:
        world.Sendrecv_replace(data, (world.rank + step) % 4, 0, (world.rank - step) % 4)""",
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with hosts.started(tmp_path_factory.mktemp("hosts")) as started:
        yield started


def job(cluster, name, source, ranks_per_host=1):
    """Spools on each host's own /tmp, into a directory that all share."""
    (program := cluster.directory / f"{name}.py").write_text(START + source)
    wrapper = [MPITRACE, "-o", cluster.directory / name, "--spool", "/tmp/spool"]
    return [*cluster.mpirun(ranks_per_host), *map(str, wrapper), sys.executable, str(program)]


def test_hosts_have_their_own_names_clocks_and_tmp_and_no_way_out(cluster):
    clock = "import time; print(time.clock_gettime(time.CLOCK_MONOTONIC_RAW))"
    for host, offset_s in OFFSETS_S.items():
        script = f"hostname; mkdir /tmp/mine; {sys.executable} -c '{clock}'; ip route"
        before_s = time.clock_gettime(time.CLOCK_MONOTONIC_RAW)
        name, now_s, route = succeeded(cluster.run(host, "sh", "-ec", script)).stdout.splitlines()
        after_s = time.clock_gettime(time.CLOCK_MONOTONIC_RAW)
        assert (name, route.split()[0]) == (host, f"{hosts.SUBNET}.0/24")
        assert before_s < float(now_s) - offset_s < after_s


def test_links_have_delay_and_jitter_and_wall_clocks_are_wrong(cluster):
    source = """for _ in range(100):
    if world.rank == 1: world.Send(data, 2), world.Recv(data, 2)
    if world.rank == 2: world.Recv(data, 1), world.Send(data, 1)"""
    succeeded(run(*job(cluster, "ping", source)))
    ranks = recorded(cluster.directory / "ping")
    trips_ms = np.diff(ranks[1].of(Kind.MPI, "MPI_Send")["start_ns"]) / 1e6
    low, median, high = np.percentile(trips_ms, [5, 50, 95])
    print(f"\nround trip: {median:.1f} ms, 90% between {low:.1f} and {high:.1f}")
    assert median > 4 * (DELAY_MS - JITTER_MS)
    assert high - low > JITTER_MS
    walls_ms = [
        it.process.wall_offset_ns / 1e6 + offset_s * 1e3
        for it, offset_s in zip(ranks, OFFSETS_S.values(), strict=True)
    ]
    wanted_ms = list(hosts.WALL_CLOCK_ERRORS_MS.values())
    assert [it - walls_ms[0] for it in walls_ms] == pytest.approx(wanted_ms, abs=1)


def errors_ns(directory, trace, ranks_per_host):
    """For each rank, how far the merge put each of its calls from where it truly was."""
    offsets_ns = np.repeat([it * 10**9 for it in OFFSETS_S.values()], ranks_per_host)
    errors = []
    for rank, found in enumerate(recorded(directory)):
        true_ns = found.of(Kind.MPI)["start_ns"] - offsets_ns[rank]
        errors.append(trace.mpi_calls["start_ns"][trace.mpi_calls["rank"] == rank] - true_ns)
    return [it - errors[0][0] for it in errors]


@pytest.mark.parametrize(("traffic", "each"), [("allreduce", 1), ("halo", 1), ("allreduce", 2)])
def test_every_true_time_lies_within_its_bound(cluster, traffic, each):
    name = f"{traffic}{each}"
    succeeded(run(*job(cluster, name, f"for _ in range(200):\n    {TRAFFIC[traffic]}", each)))
    trace = mpitrace.merge(directory := cluster.directory / name)
    assert trace.run.complete
    assert trace.run.hosts == list(OFFSETS_S)
    worst_ns = [int(np.abs(it).max()) for it in errors_ns(directory, trace, each)]
    bounds_ns = [row["bound_ns"] for row in summary(directory, "clock")]
    print(f"\n{name}: bounds {bounds_ns} ns, errors {worst_ns} ns")
    assert all(error <= bound for error, bound in zip(worst_ns, bounds_ns, strict=True))
    # The wall clocks alone would be off by far more.
    assert max(bounds_ns) < hosts.WALL_CLOCK_ERRORS_MS["host1"] * 1e6


def test_planted_straggler_is_named(cluster):
    source = """for _ in range(30):
    with mpitrace.range("work"): time.sleep(0.1 if world.rank == 2 else 0.02)
    world.Barrier()"""
    succeeded(run(*job(cluster, "straggler", source)))
    first = mpitrace.load(cluster.directory / "straggler").findings()[0]
    assert (first["kind"], first["ranks"]) == ("straggler", [2]), first
    assert "work" in first["text"]


def contents(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(
            lambda name, it: found.update({name: it[()].tobytes()} if hasattr(it, "shape") else {})
        )
    return found


def test_merge_across_the_hosts_gives_the_same_files_as_a_local_one(cluster):
    source = f"for _ in range(100):\n    {TRAFFIC['halo']}\n    {TRAFFIC['allreduce']}\n"
    source += "for _ in range(300_000): MPI.COMM_SELF.Barrier()"
    succeeded(run(*job(cluster, "large", source)))
    directory = cluster.directory / "large"
    merged, page = directory / "merged.h5", directory / "timeline.html"
    succeeded(run(MPITRACE, "merge", directory, "--workers", "1"))
    local = contents(merged), page.read_bytes()
    merged.unlink(), page.unlink()
    assert (
        "merges alone" not in succeeded(run(*cluster.mpirun(), MPITRACE, "merge", directory)).stderr
    )
    assert contents(merged) == local[0]
    assert page.read_bytes() == local[1]


def test_losing_a_host_keeps_the_others_traces_and_names_its_ranks(tmp_path):
    source = """for _ in range(50): world.Barrier()
open(f"ready{world.rank}{sys.argv[1:]}", "w").close()
if world.rank >= 6: time.sleep(100)
world.Barrier()"""
    with hosts.started(tmp_path) as cluster:
        command = job(cluster, "lost", source, ranks_per_host=2)
        # This job keeps its whole trace on the nodes, so nothing of the lost host remains.
        local = [word.replace(str(tmp_path / "lost"), "/tmp/lost") for word in command[:-1]]
        quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with (
            subprocess.Popen(command, **quiet) as shared_job,
            subprocess.Popen([*local, command[-1], "local"], **quiet) as local_job,
        ):
            try:
                deadline = time.monotonic() + 90
                while len(list(tmp_path.glob("ready*"))) < 16:
                    assert time.monotonic() < deadline
                    time.sleep(0.2)
                time.sleep(3)  # The wrappers move records once a second.
                cluster.lose("host3")
            finally:
                # As a scheduler would: mpirun waits for a silent host until TCP gives up.
                shared_job.kill(), local_job.kill()
        for host in "host0", "host1", "host2":
            ranks_end = "while grep -qsx mpitrace /proc/[0-9]*/comm; do sleep 0.2; done"
            succeeded(cluster.run(host, "sh", "-c", ranks_end, timeout=30))
            succeeded(cluster.run(host, "cp", "-r", "/tmp/lost/.", tmp_path / "gathered"))

    def barriers_and_warnings(name):
        trace = mpitrace.load(tmp_path / name)
        ranks = trace.mpi_calls["rank"][trace.mpi_calls["name"] == "MPI_Barrier"]
        warnings = [it.text for it in trace.run.notices if it.level == "warning"]
        return np.bincount(ranks).tolist(), "\n".join(warnings)

    barriers, warnings = barriers_and_warnings("lost")
    assert barriers == [51] * 6 + [50] * 2
    assert "ranks 6-7 never entered the MPI_Barrier that 6 others are in" in warnings
    # Open MPI may have killed some of the others outright too.
    assert re.search("[0-6]-7: incomplete: killed", warnings), warnings
    barriers, warnings = barriers_and_warnings("gathered")
    assert barriers == [51] * 6
    assert "ranks 6-7 of 8 are missing" in warnings
