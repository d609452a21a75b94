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
from numpy.typing import NDArray

from mpitrace.errors import NewerFormatError, UnrelatedFileError
from mpitrace.model.events import ESSENTIAL_COLUMNS
from mpitrace.model.layout import FORMAT_VERSION
from mpitrace.parallel.interrupts import safe_interrupts
from mpitrace.store.damage import DamageError, calling_hdf5, reading
from mpitrace.text.escaping import encode_json

Format = Literal["mpitrace rank", "mpitrace merged"]
#: Reading uses h5py's low level, which opens thousands of small files in a fraction of the time.
File: TypeAlias = h5py.h5f.FileID
Dataset: TypeAlias = h5py.h5d.DatasetID
T = TypeVar("T")

SIGNATURE = b"\x89HDF\r\n\x1a\n"
MAX_DOCUMENT_BYTES = 1 << 30
#: Far more than any of our tables needs; a whole chunk of rows is inflated at once.
MAX_ROW_BYTES = 1024
#: Deflate cannot expand its input more than this.
MAX_INFLATION = 1032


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


def opened(path: Path) -> File:
    with reading(path), calling_hdf5():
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
        with suppress(DamageError):  # Another program's attribute may be anything.
            file_format = _attribute(file, b"format", np.dtype("S32")).decode(errors="replace")
        if file_format not in get_args(Format):
            raise UnrelatedFileError(f"{path} is an HDF5 file, but not from mpitrace")
        if (version := _attribute(file, b"version", np.dtype(np.int64))) > FORMAT_VERSION:
            raise NewerFormatError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade mpitrace"
            )
    return file, cast(Format, file_format)


def _attribute(file: File, name: bytes, dtype: np.dtype[Any]) -> Any:
    value = np.zeros((), dtype)
    with calling_hdf5():
        attribute = h5py.h5a.open(file, name)
        if attribute.shape != ():
            raise DamageError(f"its {name.decode()} is not one value")
        attribute.read(value)
    return value.item()


def has_dataset(file: File, name: str) -> bool:
    with calling_hdf5():
        return name.encode() in file


def open_table(file: File, name: str, dtype: np.dtype[Any]) -> tuple[Dataset, np.dtype[Any]]:
    """The dataset and its type as stored, once it is known that it can be read as `dtype`."""
    with calling_hdf5():
        table = h5py.h5d.open(file, name.encode())
        # Comparing types is much quicker than having h5py convert one.
        stored = dtype if table.get_type() == _hdf5_type(dtype) else table.dtype
        shape, file_bytes = table.shape, file.get_filesize()
    if shape is None or len(shape) != 1 or not (stored is dtype or _has_columns(stored, dtype)):
        raise DamageError(f"'{name}' has the wrong columns")
    if shape[0] * stored.itemsize > MAX_INFLATION * file_bytes:
        raise DamageError(f"'{name}' claims {shape[0]:,} rows, more than the file can hold")
    return table, stored


def _has_columns(stored: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Columns may have been added since the file was written, or by another tool."""
    if not stored.names or not wanted.names or stored.hasobject or stored.itemsize > MAX_ROW_BYTES:
        return False
    return all(
        stored[name] == wanted[name] if name in stored.names else name not in ESSENTIAL_COLUMNS
        for name in wanted.names
    )


@cache
def _hdf5_type(dtype: np.dtype[Any]) -> Any:
    return h5py.h5t.py_create(dtype)


def read_array(file: File, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    table, _ = open_table(file, name, dtype)
    if table.shape[0] * dtype.itemsize > MAX_DOCUMENT_BYTES:
        raise DamageError(f"'{name}' is over the limit of {MAX_DOCUMENT_BYTES >> 30} GiB")
    array = np.empty(table.shape, dtype)
    with calling_hdf5():
        table.read(h5py.h5s.ALL, h5py.h5s.ALL, array, _hdf5_type(dtype))
    return array


def write_array(file: h5py.File, name: str, array: NDArray[Any]) -> None:
    """Always gzipped, for its checksum."""
    file.create_dataset(name, data=array, compression="gzip", compression_opts=1)


def write_document(file: h5py.File, name: str, document: object) -> None:
    write_array(file, name, np.frombuffer(encode_json(document), np.uint8))


def read_document(file: File, name: str, schema: type[T]) -> T:
    text = read_array(file, name, np.dtype(np.uint8)).data
    try:
        return msgspec.json.decode(text, type=schema)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DamageError(error) from error
