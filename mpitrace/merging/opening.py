"""Finds the merged file for the paths that the user named, or makes it."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from mpitrace.errors import MpitraceError, NewerFormatError, NoTraceError
from mpitrace.readers.discovery.listing import MERGED_NAME, fingerprint, list_inputs
from mpitrace.readers.discovery.ranks import RankOf
from mpitrace.store import hdf5
from mpitrace.store.merged_file import MergedFile, open_merged
from mpitrace.store.replacing import replacing, target_of


@contextmanager
def _keeping_last_copy(path: Path, inputs: list[Path]) -> Iterator[None]:
    """A merged file whose rank files have been deleted is all that is left of its run.

    It is renamed first, so that the merge tells of it, and back if the merge fails.
    """
    kept = _rename_if_last_copy(path, inputs)
    target = target_of(path)
    try:
        yield
    finally:
        if kept and not path.exists():
            kept.rename(target)


def _rename_if_last_copy(path: Path, inputs: list[Path]) -> Path | None:
    with suppress(MpitraceError, OSError):
        if not (earlier := _open_if_merged(path)):
            return None
        present = {it for file in list_inputs([path.parent, *inputs]) for it in _recorded_in(file)}
        # With the host, since tokens of the first release had 32 bits, which large jobs repeat.
        merged = {f"{it.host}.{it.token}" for it in earlier.processes if it.token}
        if merged and merged.isdisjoint(present):
            started = time.localtime(earlier.run.start_unix_ns // 10**9)
            target, name = target_of(path), time.strftime("merged.%Y%m%d-%H%M%S.h5", started)
            return target.rename(target.with_name(name))
    return None


def _recorded_in(path: Path) -> list[str]:
    """The HOST.TOKEN of each process in a rank file or spool, which is named rankN.HOST.TOKEN."""
    name = path.stem.partition(".")[2]
    journals = path.glob("*.journal") if path.suffix == ".spool" else ()
    return [name, *(f"{name.rpartition('.')[0]}.{it.stem}" for it in journals)]


def output_directory(inputs: list[Path], output: str | os.PathLike[str] | None) -> Path:
    if output is not None:
        return Path(output)
    first = inputs[0]
    return first if os.path.isdir(first) and first.suffix != ".spool" else first.parent


def merge_into(
    inputs: list[Path],
    run: int | None,
    rank_of: RankOf,
    directory: Path | None,
    workers: int | None,
) -> MergedFile:
    """Into `directory`, or else beside the inputs."""
    from mpitrace.merging.pipeline import write_merged  # Reading a merged file needs none of this.

    # This also refuses a path that does not exist, before a directory is made there.
    before = set(list_inputs(inputs))
    destination = output_directory(inputs, directory) / MERGED_NAME
    keeping = nullcontext() if directory else _keeping_last_copy(destination, inputs)
    beside = None if directory else destination.parent
    try:
        with keeping, replacing(destination) as temporary:
            try:
                write_merged(inputs, run, rank_of, temporary, workers, beside)
            except MpitraceError:
                if before <= set(list_inputs(inputs)):
                    raise
                # A rank ended meanwhile, and its spool is gone.
                write_merged(inputs, run, rank_of, temporary, workers, beside)
    except NoTraceError:
        destination = inputs[0] / MERGED_NAME
        if inputs[1:] or not destination.is_file():
            raise
        return _unless_choosing(open_merged(destination), run, rank_of)
    return open_merged(destination)


def _open_if_merged(path: Path) -> MergedFile | None:
    if not os.path.isfile(path):  # Opening a FIFO would wait for a writer.
        return None
    try:
        file, file_format = hdf5.open_stamped(path)
    except NewerFormatError:
        raise
    except MpitraceError:
        return None
    return MergedFile(file, path) if file_format == "mpitrace merged" else None


def given_merged(inputs: list[Path], run: int | None, rank_of: RankOf) -> MergedFile | None:
    """The merged file that was named, or that is all there is in the named directory."""
    is_file = os.path.isfile(inputs[0])
    if inputs[1:] or (not is_file and list_inputs(inputs)):
        return None
    merged = _open_if_merged(inputs[0] if is_file else inputs[0] / MERGED_NAME)
    return merged and _unless_choosing(merged, run, rank_of)


def _unless_choosing(merged: MergedFile, run: int | None, rank_of: RankOf) -> MergedFile:
    if run not in (None, 1) or rank_of:
        raise MpitraceError(
            f"{merged.path} holds one run whose ranks are settled; "
            "to choose a run or a rank, name the files that it was made from"
        )
    return merged


def already_merged(inputs: list[Path], run: int | None, rank_of: RankOf) -> MergedFile | None:
    if merged := given_merged(inputs, run, rank_of):
        return merged
    merged = _open_if_merged(output_directory(inputs, None) / MERGED_NAME)
    return (
        merged if merged and merged.run.fingerprint == fingerprint(inputs, run, rank_of) else None
    )
