"""Reads an OTF2 archive (Score-P, EZTrace) in a process of its own.

The OTF2 library trusts its input: a damaged archive can crash it, and it prints to stderr.
"""

import importlib.util
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from mpitrace.errors import MpitraceError
from mpitrace.model.metadata import Recording
from mpitrace.readers.building.scratch import KeptBatches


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
    # From the anchor's directory or the current one, Python would import what lies there.
    program = (
        "import sys; sys.path[:] = sys.argv[2:]; "
        "import mpitrace.readers.otf2.reader as it; it._serve()"
    )
    command = [sys.executable, "-c", program, str(anchor), *filter(None, sys.path)]
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as child,
    ):
        assert child.stdout
        try:
            return list(_received(child.stdout, shown))
        except (EOFError, pickle.UnpicklingError) as error:
            cause = f"the OTF2 library ended with status {child.wait()}"
            raise MpitraceError(f"{shown} is damaged or cut short ({cause})") from error
        finally:
            child.kill()


def _received(pipe: IO[bytes], shown: Path) -> Iterator[Recording]:
    batches = KeptBatches()
    while (message := pickle.load(pipe)) is not None:
        if isinstance(message, str):
            raise MpitraceError(f"{shown} {message}")
        if isinstance(message, tuple):
            process, definitions = message
            yield Recording(shown, process, definitions, batches)
            batches = KeptBatches()
        else:
            batches.add(message)


def _serve() -> None:
    """Writes each process's batches and then its facts; last None, or what is wrong."""
    from mpitrace.readers.otf2.archive import Archive
    from mpitrace.readers.otf2.events import read_process

    send = partial(pickle.dump, file=sys.stdout.buffer)
    try:
        archive = Archive(Path(sys.argv[1]))
        for group in archive.processes:
            recording = read_process(archive, group)
            for events in recording.batches():
                send(events)
            send((recording.process, recording.definitions))
    except MpitraceError as error:
        send(str(error))
    except Exception as error:
        cause = (
            f"it refers to {error}, which it does not define"
            if isinstance(error, LookupError)
            else error
        )
        send(f"is damaged or cut short ({cause})")
    else:
        send(None)
