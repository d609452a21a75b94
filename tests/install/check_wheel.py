"""The wheel for this machine, built from the source distribution: `make check-wheel`."""

import re
import zipfile

import pytest

from tests.double.build import REPOSITORY
from tests.install.installing import main_job, with_uv_tool
from tools import distributions


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    return distributions.wheel(sdist, tmp_path_factory.mktemp("wheel"))


def test_wheel_is_manylinux_for_every_python(wheel):
    assert re.fullmatch(r"mpitrace-[\d.]+-py3-none-manylinux.*\.whl", wheel.name)


def test_wheel_holds_the_whole_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {it.filename for it in archive.infolist() if not it.is_dir()}
    sources = [
        f"{prefix}{path.relative_to(REPOSITORY)}"
        for prefix, pattern in (
            ("", "mpitrace/**/*.py"),
            ("mpitrace/", "launch/**/*.py"),
            ("mpitrace/", "viz/**/*.py"),
            ("mpitrace/", "viz/page/**/*.*"),
        )
        for path in REPOSITORY.glob(pattern)
        if "native" not in path.relative_to(REPOSITORY).parts
    ]
    built = ["mpitrace/launch/libmpitrace_recorder.so", "mpitrace/py.typed"]
    built += [
        "mpitrace/launch/mpitrace_sampler",
        f"mpitrace-{wheel.name.split('-')[1]}.data/scripts/mpitrace",
    ]
    built += ["mpitrace/launch/libmpitrace_opencl.so", "mpitrace/columns/libmpitrace_loops.so"]
    assert {name for name in names if ".dist-info/" not in name} == {*sources, *built}


def test_main_job_runs_from_the_wheel_with_the_program_in_another_environment(wheel, home):
    main_job(with_uv_tool(wheel, home), home)
