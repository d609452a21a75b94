"""Names and sites, on stacks that are written out by hand."""

import h5py
import numpy as np
import pytest

import mpitrace
from mpitrace.model.code import Code
from mpitrace.symbols.function_names import function_name
from mpitrace.symbols.naming import name_paths
from tests.synthetic import Rank, write_run

PACKAGES = "/env/lib/python3.12/site-packages"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN9LAMMPS_NS9PairLJCut7computeEii", "LAMMPS_NS::PairLJCut::compute"),
        ("_ZNK4Grid4sizeEv.isra.0", "Grid::size"),
        ("_Z5scaleIdEvPT_PFviE", "scale<double>"),
        ("_ZN6KernelclEi", "Kernel::operator()"),
        ("_ZN12_GLOBAL__N_14stepEv", "(anonymous namespace)::step"),
        ("__grid_MOD_smooth", "grid::smooth"),
        ("grid_mp_smooth_", "grid::smooth"),
        ("_QMgridPsmooth", "grid::smooth"),
        ("relax._omp_fn.0", "relax"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
    ],
)
def test_functions_are_named_as_their_authors_would(symbol, name):
    assert function_name(symbol) == name


def site_of(*frames):
    rank = Rank(0, 1)
    path = rank.path(*frames)
    naming = name_paths([rank.stacks])
    return Code(naming.named).site_and_callers(naming.paths[0][path])[0].function


def test_site_lies_outside_packages_and_the_standard_library():
    outer = ("run", "/env/lib/python3.12/threading.py", 9)
    assert site_of(("get", f"{PACKAGES}/cupy/a.py", 1), ("mine", "/app/b.py", 2), outer) == "mine"


def test_program_that_is_a_package_has_its_sites_there():
    frames = [("get", f"{PACKAGES}/cupy/a.py", 1), ("step", f"{PACKAGES}/solver/b.py", 2)]
    frames.append(("main", f"{PACKAGES}/solver/main.py", 3))
    assert site_of(*frames, ("<module>", "/env/bin/solver", 8)) == "step"
    assert site_of(*frames, ("main", f"{PACKAGES}/mpi4py/run.py", 8)) == "step"


def test_processes_that_number_one_path_differently_share_it():
    ranks, stacks = [Rank(0, 2), Rank(1, 2)], [[("f", "a.py", 1), ("g", "a.py", n)] for n in (5, 6)]
    for rank, order in zip(ranks, (stacks, stacks[::-1]), strict=True):
        for stack in order:
            rank.path(*stack)
    naming = name_paths([rank.stacks for rank in ranks])
    assert len(naming.named.paths) == 2
    assert naming.paths[0][:2].tolist() == naming.paths[1][1::-1].tolist()
    assert Code(naming.named).frames(naming.paths[1][0]) == stacks[1]


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [
        ("frames", "caller", 1),
        ("frames", "file", 99),
        ("paths", "python", 99),
        ("events", "path", 9),
    ],
)
def test_damaged_paths_are_refused(table, column, value, tmp_path):
    rank = Rank(0, 1)
    rank.collective(0, 10, path=rank.path(("f", "a.py", 1), ("g", "a.py", 2)))
    (path,) = write_run(tmp_path, [rank]).glob("*.h5")
    with h5py.File(path, "r+") as file:
        rows = file[table][:]
        rows[column] = np.full(len(rows), value)
        file[table][:] = rows
    with pytest.raises(mpitrace.MpitraceError, match=r"damaged.*undefined"):
        mpitrace.load(tmp_path)
