"""Knows an input's format by its content, and hands it to that format's reader.

A foreign format's reader is imported only when such a file turns up.
"""

import io
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from isal import igzip, isal_zlib

from mpitrace.errors import MpitraceError, UnrelatedFileError
from mpitrace.model.metadata import Recording
from mpitrace.readers.kineto.reader import is_kineto, read_kineto
from mpitrace.store import hdf5
from mpitrace.store.rank_file import read_rank_file

HEAD_CHARACTERS, SNIFFED_BYTES = 1 << 20, 1 << 16
#: A file with such a name was meant as a trace, so it is never passed over as unrelated.
TRACE_NAMES = ("rank*.h5", "*.trace.json", "*.trace.json.gz", "*.nsys-rep", "*.nvprof", "*.otf2")
FORMATS = "a rank file, or a trace of torch.profiler, Nsight Systems, nvprof, CUDA_PROFILE or OTF2"

GZIP, SQLITE, NSYS_REPORT = b"\x1f\x8b", b"SQLite format 3\0", b"NVIDIA Tegra Profiler Report"
OTF2_ANCHORS = (b"\x03BOTF2\0", b"\x03#OTF2\0")
#: Tells zlib to expect a gzip header.
GZIP_WINDOW = 31
UTF_16 = (b"\xff\xfe", b"\xfe\xff")

# isal unpacks several times as fast as zlib, but has no type annotations.
open_gzipped: Callable[..., Any] = igzip.open
DAMAGED_GZIP: tuple[Any, ...] = (EOFError, isal_zlib.error, igzip.BadGzipFile)


class MergedInputError(MpitraceError):
    """The file is the result of a merge."""


def read_recordings(path: Path) -> list[Recording]:
    if os.path.isdir(path):
        from mpitrace.readers.spool.reader import is_spool, read_spool

        if is_spool(path):
            return read_spool(path)
    try:
        return _read_file(path)
    except UnrelatedFileError as error:
        if any(path.match(pattern) for pattern in TRACE_NAMES):
            raise MpitraceError(str(error)) from error
        raise
    except DAMAGED_GZIP as error:
        if isinstance(error, EOFError) and (recordings := _read_before_the_cut(path)):
            return recordings
        raise MpitraceError(f"{path} is damaged or cut short ({error})") from error
    except OverflowError as error:
        raise MpitraceError(f"{path} is damaged (it holds an absurdly large number)") from error
    except OSError as error:
        raise MpitraceError(f"cannot read {path}: {error.strerror}") from error


def may_be_trace(path: Path) -> bool:
    """Going by its name or its first bytes."""
    if path.suffix == ".spool" or any(path.match(pattern) for pattern in TRACE_NAMES):
        return True
    if not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            head = file.read(SNIFFED_BYTES)
        if head.startswith(GZIP):
            head = isal_zlib.decompressobj(GZIP_WINDOW).decompress(head, SNIFFED_BYTES)
    except (OSError, *DAMAGED_GZIP):
        return False
    from mpitrace.readers.cuda_log import is_cuda_log

    text = head.decode("utf-8-sig", "replace")
    # HDF5 is also what checkpoints are kept in, so a rank file is known by its name.
    binary = head.startswith((SQLITE, NSYS_REPORT, *OTF2_ANCHORS))
    return binary or is_kineto(text) or is_cuda_log(text)


def _read_before_the_cut(path: Path) -> list[Recording]:
    """Of a gzipped Kineto trace whose writer was killed. The usual reader drops its last block."""
    unpacker = isal_zlib.decompressobj(GZIP_WINDOW)
    with suppress(OSError, MpitraceError, *DAMAGED_GZIP), tempfile.TemporaryFile() as plain:
        with path.open("rb") as file:
            while packed := file.read(1 << 14):
                plain.write(unpacker.decompress(packed))
        plain.seek(0)
        text = io.TextIOWrapper(plain, "utf-8-sig", errors="replace", newline="")
        if is_kineto(text.read(HEAD_CHARACTERS)):
            text.seek(0)
            return read_kineto(path, text)
    return []


def _read_file(path: Path) -> list[Recording]:
    if os.path.islink(path) and not os.path.exists(path):
        raise UnrelatedFileError(f"{path} is a link that leads to no file")
    if not path.is_file():
        raise UnrelatedFileError(f"{path} is not a regular file")
    with path.open("rb") as file:
        signature = file.read(32)
    packed = signature.startswith(GZIP)
    opener = open_gzipped if packed else open
    if packed:
        with opener(path, "rb") as file:
            signature = file.read(32)
    if not signature:
        raise UnrelatedFileError(f"{path} is empty")
    if signature.startswith(hdf5.SIGNATURE):
        if packed:
            raise MpitraceError(f"{path} is a gzipped HDF5 file; unpack it with gunzip")
        stamped, file_format = hdf5.open_stamped(path)
        with closing(stamped):
            if file_format == "mpitrace merged":
                raise MergedInputError(
                    f"{path} is already merged; name the files that it was made from"
                )
            return [read_rank_file(stamped, path)]
    if signature.startswith((SQLITE, NSYS_REPORT, *OTF2_ANCHORS)):
        return _read_binary(path, signature, packed)
    with opener(path, "rt", encoding="utf-8-sig", errors="replace", newline="") as text:
        head = text.read(HEAD_CHARACTERS)
        text.seek(0)
        if is_kineto(head):
            return read_kineto(path, text)
        from mpitrace.readers.cuda_log import is_cuda_log, read_cuda_log

        if is_cuda_log(head):
            return read_cuda_log(path, text)
    hint = "; it is UTF-16 text, so save it as UTF-8" if signature.startswith(UTF_16) else ""
    raise UnrelatedFileError(f"{path} is not {FORMATS}{hint}")


def _read_binary(path: Path, signature: bytes, packed: bool) -> list[Recording]:
    """These formats are read by libraries and programs that need a plain file."""
    from mpitrace.readers.cupti import database
    from mpitrace.readers.nsys import reader as nsys
    from mpitrace.readers.nsys import report as nsys_report
    from mpitrace.readers.nvprof import reader as nvprof
    from mpitrace.readers.otf2 import reader as otf2

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mpitrace-")))
        plain = _unpacked(path, scratch) if packed else path
        if signature.startswith(OTF2_ANCHORS):
            if packed:  # As after `gzip -r`.
                for part in path.parent.glob("*.def.gz"):
                    _unpacked(part, scratch)
                for part in (path.parent / plain.stem).glob("*.gz"):
                    _unpacked(part, scratch / plain.stem)
            return otf2.read_otf2(plain, path)
        if signature.startswith(NSYS_REPORT):
            plain = nsys_report.export_report(plain, path, scratch)
        tables = stack.enter_context(database.open_database(plain, path))
        if nsys.is_nsys(tables):
            return nsys.read_nsys(path, tables)
        if nvprof.is_nvprof(tables):
            return [nvprof.read_nvprof(path, tables)]
    raise UnrelatedFileError(f"{path} is an SQLite file, but not from Nsight Systems or nvprof")


def _unpacked(path: Path, directory: Path) -> Path:
    directory.mkdir(exist_ok=True)
    plain = directory / path.name.removesuffix(".gz")
    with open_gzipped(path, "rb") as source, plain.open("wb") as target:
        shutil.copyfileobj(source, target)
    return plain
