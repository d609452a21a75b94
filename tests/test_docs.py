"""The docs' commands and Python run as they stand, and their links lead somewhere."""

import json
import os
import re
import shlex
import sys

import pytest

from tests.double.build import REPOSITORY
from tests.running import BIN, MPICH, MPITRACE, run, succeeded

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n)?```(sh|python)\n((?:.*\n)*?)```$", re.MULTILINE)
APP = """
from mpi4py import MPI
world = MPI.COMM_WORLD
world.sendrecv(1, (world.rank + 1) % world.size)
world.Allreduce(MPI.IN_PLACE, [bytearray(8), MPI.DOUBLE])
"""


def blocks_of(page):
    return [(kind, text) for excuse, kind, text in BLOCK.findall(page.read_text()) if not excuse]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A user's directory, with a program, a run of it, and `mpirun` on the path."""
    home = tmp_path_factory.mktemp("home")
    (home / "app.py").write_text(APP)
    (home / "examples").symlink_to(REPOSITORY / "examples")
    (home / "mpirun").write_text(f'#!/bin/sh\nexec {shlex.join(MPICH.command(1)[:-2])} "$@"\n')
    (home / "mpirun").chmod(0o755)
    succeeded(MPICH.run(2, MPITRACE, sys.executable, "app.py", cwd=home))
    return home


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.name)
def test_blocks_run(page, home):
    env = MPICH.env | {"HOME": home, "PATH": f"{home}:{BIN}:{os.environ['PATH']}"}
    for kind, text in blocks_of(page):
        interpreter = ["bash", "-e"] if kind == "sh" else [sys.executable]
        succeeded(run(*interpreter, "-c", text, cwd=home, env=env))


def test_every_pinned_key_and_option_is_documented():
    pinned = json.loads((REPOSITORY / "tests/surface.json").read_text())
    code = " ".join(re.findall(r"`([^`\n]+)`", "".join(page.read_text() for page in PAGES)))
    words = {re.split(r"[ .]", it)[-1] for names in pinned.values() for it in names}
    names = {it for it in words if re.fullmatch(r"(--)?[a-z][\w-]*", it)}
    assert names - set(re.findall(r"[\w-]+", code)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]
