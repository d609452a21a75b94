"""Debian's LAMMPS and HPCC, and other tools' counts of their MPI calls."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import mpitrace
from tests.running import require, run, succeeded

LAMMPS_MELT = """
units lj
lattice fcc 0.8442
region box block 0 {cells} 0 {cells} 0 {cells}
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
thermo 50
run {steps}
"""

#: Of a 200 by 200 matrix on a grid of 1 by 2 ranks. HPCC reads the first word of each line.
HPCC_INPUT = """title title HPL.out 8 1 200 1 80 0 1 1 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8
    separator 0 1200 0 40"""


def lammps(directory, cells=8, steps=200):
    (directory / "in.melt").write_text(LAMMPS_MELT.format(cells=cells, steps=steps))
    return [require("lmp", "Debian's lammps"), "-in", directory / "in.melt", "-log", "none"]


def hpcc(directory):
    """It must run in `directory`."""
    (directory / "hpccinf.txt").write_text("\n".join(HPCC_INPUT.split()) + "\n")
    return [require("hpcc", "Debian's hpcc")]


def hpcc_results(directory):
    """Those that do not depend on speed. The next run would append to the file, so it goes."""
    report = directory / "hpccoutf.txt"
    wanted = r"^(Success|HPL_RnormI|PTRANS_residual|MPIRandomAccess_Errors|MPIFFT_maxErr)=(.*)"
    results = dict(re.findall(wanted, report.read_text(), re.MULTILINE))
    report.unlink()
    return results


def eztrace():
    return [require("eztrace", "Debian's eztrace"), "-t", "openmpi"]


def eztrace_counts(directory):
    (anchor,) = Path(directory).glob("*_trace/eztrace_log.otf2")
    events = succeeded(run(require("otf2-print", "Debian's otf2-tools"), anchor)).stdout
    return Counter(re.findall(r'^ENTER .*Region: "(MPI_\w+)"', events, re.MULTILINE))


def nsys(directory):
    tool = require("nsys", "conda-forge's nsight-compute")
    flags = "profile -t mpi --mpi-impl=openmpi -s none --cpuctxsw=none -f true --export=sqlite"
    return [tool, *flags.split(), "-o", f"{directory}/nsys%q{{OMPI_COMM_WORLD_RANK}}"]


def nsys_counts(directory):
    """nsys has a row for each request of a call, and a call is known by its start."""
    counts = Counter()
    for path in Path(directory).glob("nsys*.sqlite"):
        with closing(sqlite3.connect(path)) as file:
            tables = file.execute("SELECT name FROM sqlite_master WHERE name LIKE 'MPI_%_EVENTS'")
            calls = " UNION ".join(f"SELECT start, textId FROM {name}" for (name,) in tables)
            named = f"SELECT value FROM ({calls}) JOIN StringIds ON id = textId"
            counts.update(name for (name,) in file.execute(named))
    return counts


def our_counts(directory):
    return Counter({row["name"]: row["count"] for row in mpitrace.load(directory).summary("mpi")})
