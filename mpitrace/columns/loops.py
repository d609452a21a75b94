"""Calls the sequential loops, which are in C: those in this folder, and the replay's."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpitrace.errors import MpitraceError


@cache
def _function(name: str) -> Any:
    try:
        function = ctypes.CDLL(str(Path(__file__).with_name("libmpitrace_loops.so")))[name]
    except OSError as error:
        raise MpitraceError(f"{error}; install mpitrace again") from error
    function.restype = ctypes.c_int64
    return function


def run(name: str, *arguments: NDArray[Any] | int) -> int:
    """Arrays must be contiguous, and of the type that the C function takes."""
    return _function(name)(
        *(
            ctypes.c_void_p(it.__array_interface__["data"][0])
            if isinstance(it, np.ndarray)
            else ctypes.c_int64(it)
            for it in arguments
        )
    )


def integers(values: NDArray[Any]) -> NDArray[np.int64]:
    return np.ascontiguousarray(values, np.int64)
