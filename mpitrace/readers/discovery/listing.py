"""Lists the files and spools under the paths that the user named, without reading them."""

import hashlib
import os
from pathlib import Path

from mpitrace.errors import MpitraceError
from mpitrace.version import __version__

MERGED_NAME, PAGE_NAME = "merged.h5", "timeline.html"

Entry = Path | os.DirEntry[str]


def list_inputs(paths: list[Path]) -> list[Path]:
    """Each named file, and what lies directly in each named directory, less our own results."""
    return [Path(entry) for entry in _entries(paths)]


def fingerprint(paths: list[Path], *choices: object) -> str:
    """Changes whenever an input, a choice or mpitrace itself does."""
    facts = []
    for entry in _entries(paths):
        try:
            for file in [entry, *Path(entry).iterdir()] if _is_dir(entry) else [entry]:
                status = os.stat(file, follow_symlinks=os.path.exists(file))
                facts.append((file.name, status.st_size, status.st_mtime_ns))
        except OSError:
            facts.append((entry.name, -1, -1))  # Its reader will say what is wrong.
    return hashlib.sha256(ascii((__version__, choices, sorted(facts))).encode()).hexdigest()


def _entries(paths: list[Path]) -> list[Entry]:
    """`os.scandir` knows what each entry is without a call to the file system."""
    found: dict[str, Entry] = {}
    for path in paths:
        try:
            path.stat()
            real = os.path.realpath(path)
            if not path.is_dir() or path.suffix == ".spool":
                found[real] = path
                continue
            for entry in filter(_may_be_input, os.scandir(path)):
                found[os.path.realpath(entry) if entry.is_symlink() else f"{real}/{entry.name}"] = (
                    entry
                )
        except OSError as error:
            raise MpitraceError(f"cannot read {path}: {error.strerror}") from error
    return list(found.values())


def _may_be_input(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name in (MERGED_NAME, PAGE_NAME):
        return False
    return entry.name.endswith(".spool") or not _is_dir(entry)


def _is_dir(entry: Entry) -> bool:
    """A link that loops, or leads where we may not go, is left for its reader to report."""
    try:
        return entry.is_dir()
    except OSError:
        return False
