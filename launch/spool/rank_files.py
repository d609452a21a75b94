"""Turns the spool of a program that has ended into rank files."""

import shutil
from pathlib import Path

from mpitrace.launch.job.processes import has_running_process
from mpitrace.readers.spool.reader import read_spool
from mpitrace.store.rank_file import write_rank_file


def replace_spool(directory: str) -> None:
    """Deletes the spool only once every rank file has its final name."""
    if has_running_process(directory):
        return  # A child has outlived the program and may still be recording.
    spool = Path(directory)
    for recording in read_spool(spool):
        process = recording.process
        name = f"rank{process.rank:04d}.{process.host}.{process.token}.h5"
        write_rank_file(recording, spool.with_name(name))
    # Renamed first, so that nobody reads half a spool.
    shutil.rmtree(spool.rename(spool.with_name(f".{spool.name}.partial")))
