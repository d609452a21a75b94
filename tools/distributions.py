"""Builds the source distribution and, from it, wheels that need only glibc 2.17.

    python tools/distributions.py DIRECTORY

It needs micromamba, which fetches that glibc, and Debian's gcc-aarch64-linux-gnu.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
GLIBC = "2.17"
#: Each machine, and conda-forge's name for it.
MACHINES = {"x86_64": "64", "aarch64": "aarch64"}


def run(*command: object, **variables: str) -> None:
    """With this environment's uv, auditwheel and patchelf."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if not shutil.which(str(command[0]), path=path):
        raise SystemExit(f"this needs {command[0]}")
    environment = os.environ | variables | {"PATH": path}
    subprocess.run(list(map(str, command)), env=environment, check=True)


def sdist(directory: Path) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        run("uv", "build", "--quiet", "--sdist", "--out-dir", scratch, REPOSITORY)
        return _keep(Path(scratch), "*.tar.gz", directory)


def wheel(source: Path, directory: Path, **variables: str) -> Path:
    """auditwheel gives it the tag of the oldest glibc that has all its symbols."""
    with tempfile.TemporaryDirectory() as scratch:
        run("uv", "build", "--quiet", "--wheel", "--out-dir", scratch, source, **variables)
        (built,) = Path(scratch).glob("*.whl")
        run("auditwheel", "repair", "--plat", "auto", "--wheel-dir", f"{scratch}/ok", built)
        return _keep(Path(scratch), "ok/*.whl", directory)


def old_glibc(machine: str) -> Path:
    """The root of a system that has only that glibc and its headers."""
    prefix = REPOSITORY / "build" / f"glibc-{GLIBC}-{machine}"
    root = prefix / f"{machine}-conda-linux-gnu" / "sysroot"
    if not root.exists():
        package = f"sysroot_linux-{MACHINES[machine]}={GLIBC}"
        run("micromamba", "create", "-qy", "--prefix", prefix, "--channel", "conda-forge", package)
    return root


def compiler(machine: str) -> list[str]:
    """Debian's cross compiler would look at its own glibc first, even with --sysroot."""
    root = old_glibc(machine)
    folders = [f"{flag}{root}/usr/lib64" for flag in ("-B", "-L")]
    return [f"{machine}-linux-gnu-gcc", f"--sysroot={root}", f"-I{root}/usr/include", *folders]


def portable_wheel(source: Path, directory: Path, machine: str) -> Path:
    variables = {"CC": shlex.join(compiler(machine)), "_PYTHON_HOST_PLATFORM": f"linux-{machine}"}
    return wheel(source, directory, **variables)


def _keep(scratch: Path, pattern: str, directory: Path) -> Path:
    (built,) = scratch.glob(pattern)
    directory.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(built, directory))


def main() -> None:
    directory = Path(sys.argv[1])
    source = sdist(directory)
    print(source, *(portable_wheel(source, directory, machine) for machine in MACHINES), sep="\n")


if __name__ == "__main__":
    main()
