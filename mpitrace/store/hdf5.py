"""What both formats share: the stamp, checks and JSON documents."""

import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar, cast, get_args

import h5py
import msgspec
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from mpitrace.errors import MpitraceError, NewerFormatError, UnrelatedFileError
from mpitrace.model.layout import FORMAT_VERSION
from mpitrace.parallel.interrupts import safe_interrupts

Format = Literal["mpitrace rank", "mpitrace merged"]
#: Reading uses h5py's low level, which opens thousands of small files in a fraction of the time.
File: TypeAlias = h5py.h5f.FileID
T = TypeVar("T")

SIGNATURE = b"\x89HDF\r\n\x1a\n"
MAX_DOCUMENT_BYTES = 1 << 30
#: Deflate cannot expand its input more than this.
MAX_INFLATION = 1032
_DAMAGE: tuple[type[Exception], ...] = (
    OSError,
    KeyError,
    RuntimeError,
    TypeError,
    ValueError,
    msgspec.MsgspecError,
    cast(type[Exception], isal_zlib.error),  # Its stub declares an instance.
)


class _PatientFile(io.FileIO):
    """Keeps a write error until later: HDF5 crashes on closing a file that it failed to write."""

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0


@contextmanager
def create(path: Path, file_format: Format) -> Iterator[h5py.File]:
    with _writing(path, "w") as file:
        # Of fixed length: others lie in a heap without a checksum, where damage can hang HDF5.
        file.attrs["format"] = np.bytes_(file_format)
        file.attrs["version"] = FORMAT_VERSION
        yield file


def extend(path: Path) -> AbstractContextManager[h5py.File]:
    return _writing(path, "r+")


@contextmanager
def _writing(path: Path, mode: Literal["w", "r+"]) -> Iterator[h5py.File]:
    with (
        # HDF5 takes an interrupt for a failed write, which may also pass unnoticed.
        safe_interrupts(_PatientFile.write, _PatientFile.truncate),
        _PatientFile(path, "w+" if mode == "w" else mode) as stream,
    ):
        try:
            with h5py.File(stream, mode, libver=("v110", "v110")) as file:
                yield file
        finally:
            if stream.error:
                raise stream.error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns what h5py and msgspec raise on a damaged file into an error that names it."""
    try:
        yield
    except _DAMAGE as error:
        raise MpitraceError(f"{path} is damaged or cut short ({error})") from error


def opened(path: Path) -> File:
    with reading(path):
        return h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, _read_access())


@cache
def _read_access() -> Any:
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    # Cluster file systems may refuse locks; nobody writes to a file under its final name.
    # With the default driver, the user's own h5py could then not open the file with locking.
    access.set_fapl_stdio()
    access.set_file_locking(False, False)
    return access


def open_stamped(path: Path) -> tuple[File, Format]:
    """Opens a file of ours whose version this release can read."""
    file = opened(path)
    with reading(path):
        file_format = ""
        with suppress(*_DAMAGE):  # Another program's attribute may be anything.
            file_format = _attribute(file, b"format", np.dtype("S32")).decode()
        if file_format not in get_args(Format):
            raise UnrelatedFileError(f"{path} is an HDF5 file, but not from mpitrace")
        if (version := _attribute(file, b"version", np.dtype(np.int64))) > FORMAT_VERSION:
            raise NewerFormatError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade mpitrace"
            )
    return file, cast(Format, file_format)


def _attribute(file: File, name: bytes, dtype: np.dtype[Any]) -> Any:
    attribute, value = h5py.h5a.open(file, name), np.zeros((), dtype)
    if attribute.shape != ():
        raise ValueError(f"its {name.decode()} is not one value")
    attribute.read(value)
    return value.item()


def checked_table(file: File, name: str, dtype: np.dtype[Any]) -> h5py.h5d.DatasetID:
    """The dataset, once it is known to have this type and no more rows than its file can hold."""
    table = h5py.h5d.open(file, name.encode())
    shape = table.shape
    if len(shape) != 1 or table.get_type() != _hdf5_type(dtype):
        raise ValueError(f"'{name}' has the wrong columns")
    if shape[0] * dtype.itemsize > MAX_INFLATION * file.get_filesize():
        raise ValueError(f"'{name}' claims {shape[0]:,} rows, more than the file can hold")
    return table


@cache
def _hdf5_type(dtype: np.dtype[Any]) -> Any:
    return h5py.h5t.py_create(dtype)


def read_array(file: File, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    table = checked_table(file, name, dtype)
    if table.shape[0] * dtype.itemsize > MAX_DOCUMENT_BYTES:
        raise ValueError(f"'{name}' is over the limit of {MAX_DOCUMENT_BYTES >> 30} GiB")
    array = np.empty(table.shape, dtype)
    table.read(h5py.h5s.ALL, h5py.h5s.ALL, array, _hdf5_type(dtype))
    return array


def write_array(file: h5py.File, name: str, array: NDArray[Any]) -> None:
    """Always gzipped, for its checksum."""
    file.create_dataset(name, data=array, compression="gzip", compression_opts=1)


def write_document(file: h5py.File, name: str, document: object) -> None:
    write_array(file, name, np.frombuffer(msgspec.json.encode(document), np.uint8))


def read_document(file: File, name: str, schema: type[T]) -> T:
    return msgspec.json.decode(read_array(file, name, np.dtype(np.uint8)).data, type=schema)
