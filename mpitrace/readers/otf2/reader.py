"""Reads an OTF2 archive (Score-P, EZTrace) in a process of its own.

The OTF2 library trusts its input: a damaged archive can crash it, and it prints to stderr.
"""

import importlib.util
from dataclasses import replace
from pathlib import Path

from mpitrace.columns.frames import Frame
from mpitrace.errors import MpitraceError
from mpitrace.model.metadata import Definitions, Process, Recording
from mpitrace.parallel.pool import WorkerKilledError, call_in_child
from mpitrace.parallel.spill import SpilledRows, SpillFile
from mpitrace.readers.building.scratch import KeptBatches, temporary_spill


def read_otf2(anchor: Path, shown: Path) -> list[Recording]:
    """`shown` is the file that the user named, if `anchor` was unpacked from it."""
    if not importlib.util.find_spec("_otf2"):
        raise MpitraceError(f"{shown} is an OTF2 archive; to read it, run `pip install otf2`")
    if anchor.suffix != ".otf2":
        raise MpitraceError(f"{shown} is an OTF2 anchor file, whose name must end in .otf2")
    if not anchor.with_suffix(".def").is_file():
        raise MpitraceError(
            f"{shown} needs {anchor.stem}.def and the directory {anchor.stem}/ beside it"
        )
    with temporary_spill() as spill:
        try:
            processes = call_in_child(_read_processes, anchor, spill)
        except WorkerKilledError as error:
            cause = f"the OTF2 library ended with status {error.status}"
            raise MpitraceError(f"{shown} is damaged or cut short ({cause})") from error
        except MpitraceError as error:
            raise MpitraceError(f"{shown} {error}") from error
    # The rows came back with a copy of the spill file, which would not keep it from being removed.
    return [
        Recording(shown, process, definitions, KeptBatches(replace(it, spill=spill) for it in rows))
        for process, definitions, rows in processes
    ]


def _read_processes(
    anchor: Path, spill: SpillFile
) -> list[tuple[Process, Definitions, list[SpilledRows]]]:
    """Its errors continue a sentence that begins with the archive's name."""
    from mpitrace.readers.otf2.archive import Archive
    from mpitrace.readers.otf2.events import read_process

    found = []
    try:
        archive = Archive(anchor)
        for group in archive.processes:
            recording = read_process(archive, group)
            batches = [spill.put(Frame.viewing(events)) for events in recording.batches()]
            found.append((recording.process, recording.definitions, batches))
    except (MpitraceError, OSError):
        raise
    except Exception as error:
        undefined = f"it refers to {error}, which it does not define"
        cause = undefined if isinstance(error, LookupError) else error
        raise MpitraceError(f"is damaged or cut short ({cause})") from error
    return found
