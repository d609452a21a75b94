"""Tells a damaged file from a fault in our own code, which must not be blamed on the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mpitrace.errors import MpitraceError


class DamageError(Exception):
    """Says what is wrong with the file that is being read."""


@contextmanager
def calling_hdf5() -> Iterator[None]:
    """Around nothing but calls of h5py, which reports damage with Python's everyday errors."""
    try:
        yield
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise DamageError(error) from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns damage into an error that names the file."""
    try:
        yield
    except DamageError as error:
        raise MpitraceError(f"{path} is damaged or cut short ({error})") from error
