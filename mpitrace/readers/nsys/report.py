"""Has Nsight Systems export its own report (.nsys-rep, .qdrep), whose format is not public."""

import shlex
import shutil
import subprocess
from pathlib import Path

from mpitrace.errors import MpitraceError

EXPORT = ("export", "--type", "sqlite")


def export_report(report: Path, shown: Path, directory: Path) -> Path:
    """Returns the SQLite file. `shown` is the file that the user named."""
    if not (nsys := shutil.which("nsys")):
        command = shlex.join(["nsys", *EXPORT, str(shown).removesuffix(".gz")])
        raise MpitraceError(
            f"{shown} must be exported first, and nsys is not installed here; "
            f"where it is, run `{command}` and merge the .sqlite file"
        )
    exported = directory / "exported.sqlite"
    result = subprocess.run(
        [nsys, *EXPORT, "--output", exported, report.absolute()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode or not exported.exists():
        said = " ".join(result.stdout.split())[-300:] or f"exit status {result.returncode}"
        raise MpitraceError(f"`nsys export` could not read {shown}: {said}")
    return exported
