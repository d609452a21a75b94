"""One timeline of every rank's kernels, copies and MPI calls."""

from __future__ import annotations

from mpitrace.errors import MpitraceError
from mpitrace.ranges import range, stage
from mpitrace.version import __version__

# Every rank imports this package before its program starts, and `typing` takes milliseconds.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mpitrace.trace import Trace, load, merge

__all__ = ["MpitraceError", "Trace", "__version__", "load", "merge", "range", "stage"]


def __getattr__(name: str) -> object:
    """Loads numpy and h5py only when a name that needs them is used."""
    if name in __all__:
        from mpitrace import trace

        return getattr(trace, name)
    raise AttributeError(f"module 'mpitrace' has no attribute {name!r}")
