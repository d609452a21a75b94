"""Installs mpitrace from this kit, runs the GPU checks, and packs their log and recordings.

It needs no network and changes nothing in the machine's Python. A check that skips has failed.
Arguments that it does not know go to pytest.
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

KIT = Path(__file__).resolve().parent
#: With ending the checks and packing, the whole stays within eight minutes.
SECONDS, GRACE_SECONDS = 440, 10
#: Under 16 MB with the archive's own index.
MOST_PACKED_BYTES = 15_000_000


class Steps:
    """Runs commands in `directory` until the time is up, with their output in one log."""

    def __init__(self, directory: Path, log: Path, seconds: float) -> None:
        self._directory, self._log = directory, log
        self._started, self._seconds = time.monotonic(), seconds

    def say(self, text: str) -> None:
        line = f"[{time.monotonic() - self._started:3.0f} s] {text}"
        print(line, flush=True)
        with self._log.open("a") as log:
            print(line, file=log)

    def run(self, *command: str | Path) -> bool:
        left_s = self._started + self._seconds - time.monotonic()
        if left_s <= 0:
            return False
        self.say(shlex.join(map(str, command)))
        with self._log.open("a") as log:
            process = subprocess.Popen(
                command,
                cwd=self._directory,
                env=os.environ | {"UCX_TLS": "self,sm", "PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            return process.wait(left_s) == 0
        except subprocess.TimeoutExpired:
            self.say("the time is up")
            return False
        finally:
            # After SIGINT, pytest still reports the failures so far.
            for number in (signal.SIGINT, signal.SIGKILL):
                with suppress(subprocess.TimeoutExpired):
                    if process.poll() is None:
                        os.killpg(process.pid, number)
                        process.wait(GRACE_SECONDS)


def install(steps: Steps, venv: Path) -> bool:
    """Into a venv that sees the machine's packages behind its own, even if those are in a venv."""
    if not steps.run("tar", "--no-same-owner", "-xf", KIT / "source.tar.gz"):
        return False
    if not steps.run(sys.executable, "-m", "venv", "--without-pip", venv):
        return False
    folders = [it for it in sys.path if it.endswith("-packages")]
    lines = [f"import site; site.addsitedir({it!r})\n" for it in folders]
    (next(venv.glob("lib/*/site-packages")) / "machine.pth").write_text("".join(lines))
    wheels = sorted(KIT.glob("wheels/*.whl"))
    pip: list[str | Path] = [venv / "bin/python", next(KIT.glob("wheels/pip-*.whl")) / "pip"]
    pip += ["--isolated", "install", "--quiet", "--no-index", "--no-deps", "--ignore-installed"]
    return steps.run(*pip, *wheels) and steps.run(*pip, "--no-build-isolation", "--editable", ".")


def check(steps: Steps, programs: Path, recordings: Path, pytest_arguments: list[str]) -> bool:
    """The demo comes first, so that there is a recording even if the time runs out."""
    mpitrace, python, demo = programs / "mpitrace", programs / "python", recordings / "demo"
    launcher: list[str | Path] = [programs / "mpiexec", "-launcher", "fork", "-hosts", "127.0.0.1"]
    flags = ["-m", "gpu", "--no-skips", "--no-gpu-skips", "-v", "-s", "--durations=0"]
    flags.append(f"--basetemp={recordings / 'checks'}")
    passed = [
        steps.run(mpitrace, "doctor"),
        steps.run(*launcher, "-n", "2", mpitrace, "-o", demo, python, "examples/jacobi.py"),
        steps.run(mpitrace, "merge", demo),
        steps.run(python, "-m", "pytest", "tests/gpu", *flags, *pytest_arguments),
    ]
    return all(passed)


def pack(steps: Steps, log: Path, recordings: Path, archive: Path) -> None:
    """Takes whole recordings, the smallest first, and names in the log those that do not fit."""
    runs = {
        path.parent for pattern in ("rank*.h5", "rank*.spool") for path in recordings.rglob(pattern)
    }
    files = {
        run: [it for it in run.glob("rank*") if it.is_file()]
        + [it for it in run.glob("rank*.spool/*") if it.is_file()]
        for run in runs
    }
    room = MOST_PACKED_BYTES - _packed_bytes([log])
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for size, run in sorted((_packed_bytes(paths), run) for run, paths in files.items()):
            if (room := room - size) < 0:
                steps.say(f"left out for its size: {run.relative_to(recordings)}")
                continue
            for path in files[run]:
                packed.write(path, path.relative_to(recordings))
        packed.write(log, log.name)


def _packed_bytes(paths: list[Path]) -> int:
    return sum(len(zlib.compress(path.read_bytes(), 1)) for path in paths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-results.zip"))
    parser.add_argument("--seconds", type=float, default=SECONDS, help="when to stop the checks")
    options, pytest_arguments = parser.parse_known_args()
    options.output.touch()  # A path that cannot be written should fail now.
    with tempfile.TemporaryDirectory() as scratch:
        source, venv, recordings, log = (
            Path(scratch, name) for name in ("source", "venv", "recordings", "log.txt")
        )
        source.mkdir()
        recordings.mkdir()
        steps = Steps(source, log, options.seconds)
        try:
            passed = install(steps, venv)
            passed = passed and check(steps, venv / "bin", recordings, pytest_arguments)
            print(*log.read_text(errors="replace").splitlines()[-40:], sep="\n")
            steps.say("PASSED" if passed else "FAILED")
        finally:
            pack(steps, log, recordings, options.output)
    print(f"The log and the recordings are in {options.output}")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
