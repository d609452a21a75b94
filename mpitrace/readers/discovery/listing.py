"""Lists the files and spools under the paths that the user named."""

import hashlib
import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from mpitrace.errors import MpitraceError
from mpitrace.version import __version__

MERGED_NAME, PAGE_NAME = "merged.h5", "timeline.html"

#: How deep, and among how many other files, traces are looked for in a directory that has none.
MAX_DEPTH, MAX_UNRELATED = 4, 20_000

Entry = Path | os.DirEntry[str]


def list_inputs(paths: list[Path]) -> list[Path]:
    """Each named file, and what lies in each named directory, less our own results.

    A directory's folders count only if it holds no trace itself, as with a folder for each rank.
    """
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
            files, folders = _contents(path)
            if folders and not _traces_among(files, only_first=True):
                nested = _nested_traces(path, folders)
                found |= {os.path.realpath(it): it for it in nested}
                files = [] if nested else files
            for entry in files:
                found[os.path.realpath(entry) if entry.is_symlink() else f"{real}/{entry.name}"] = (
                    entry
                )
        except OSError as error:
            raise MpitraceError(f"cannot read {path}: {error.strerror}") from error
    return list(found.values())


def _contents(folder: Entry) -> tuple[list[os.DirEntry[str]], list[os.DirEntry[str]]]:
    """Its files and spools, and its folders."""
    files: list[os.DirEntry[str]] = []
    folders: list[os.DirEntry[str]] = []
    for entry in os.scandir(folder):
        if not entry.name.startswith(".") and entry.name not in (MERGED_NAME, PAGE_NAME):
            is_folder = not entry.name.endswith(".spool") and _is_dir(entry)
            (folders if is_folder else files).append(entry)
    return files, folders


def _nested_traces(root: Path, folders: list[os.DirEntry[str]]) -> list[os.DirEntry[str]]:
    traces, unrelated = [], 0
    for _ in range(MAX_DEPTH):
        deeper = []
        for folder in folders:
            with suppress(PermissionError):
                files, inner = _contents(folder)
                if found := _traces_among(files):
                    traces += found
                else:
                    deeper += inner
                    unrelated += len(files) + len(inner)
            if unrelated > MAX_UNRELATED:
                raise MpitraceError(
                    f"{root} holds no trace itself, and over {MAX_UNRELATED:,} other files in its "
                    "folders; name the folders that hold the traces"
                )
        folders = deeper
    return traces


def _traces_among(
    files: list[os.DirEntry[str]], only_first: bool = False
) -> list[os.DirEntry[str]]:
    from mpitrace.readers.formats import may_be_trace  # Most directories have no folders.

    return list(islice((it for it in files if may_be_trace(Path(it))), 1 if only_first else None))


def _is_dir(entry: Entry) -> bool:
    """A link that loops, or leads where we may not go, is left for its reader to report."""
    try:
        return entry.is_dir()
    except OSError:
        return False
