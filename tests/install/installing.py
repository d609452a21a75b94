"""Installs mpitrace outside the checkout, and runs the main job with what was installed."""

import json
import shutil
import sys

from tests.double.build import REPOSITORY
from tests.running import BIN, MPICH, run, succeeded

PATIENCE_S = 900


def uv(*arguments, **options):
    return succeeded(run(BIN / "uv", "--quiet", *arguments, timeout=PATIENCE_S, **options))


def with_pip(source, directory):
    succeeded(run(sys.executable, "-m", "venv", directory / "env"))
    pip = [directory / "env/bin/python", "-m", "pip", "install", "--no-compile", source]
    succeeded(run(*pip, timeout=PATIENCE_S, cwd=directory))
    return directory / "env/bin/mpitrace"


def with_uv_tool(source, directory):
    places = {"UV_TOOL_DIR": directory / "tools", "UV_TOOL_BIN_DIR": directory / "bin"}
    uv("tool", "install", "--python", sys.executable, source, env=places, cwd=directory)
    return directory / "bin/mpitrace"


def main_job(mpitrace, directory, python=sys.executable):
    """`python` needs only numpy and mpi4py."""
    for name in ("jacobi.py", "devices.py"):
        shutil.copy(REPOSITORY / "examples" / name, directory)
    traced = MPICH.run(
        2, mpitrace, python, "jacobi.py", cwd=directory, env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert "Converged in 230 steps" in succeeded(traced).stdout
    assert traced.stderr == ""
    assert len(list(directory.glob("out/rank*.h5"))) == 2
    read_run([mpitrace], directory)


def read_run(command, directory):
    """Every command that reads what `main_job` recorded."""

    def output(words):
        return succeeded(run(*command, *words.split(), cwd=directory)).stdout

    assert "2 ranks" in output("merge out")
    assert b"<canvas" in (directory / "out/timeline.html").read_bytes()
    calls = json.loads(output("summary out --by mpi --format json"))
    assert {row["name"]: row["count"] for row in calls}["MPI_Waitall"] == 2 * 230
    assert "Findings" in output("analyze out")
    assert "No setting changed" in output("diff out out")
    assert "run.json.gz" in output("export out --to perfetto -o run.json.gz")
    assert output("status out") == "ranks 0-1: finished\n"
    assert "--by" in output("completion bash")
