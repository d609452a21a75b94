"""The recorder's functions, for Python code inside the traced program."""

from __future__ import annotations

import ctypes

_SIGNATURES = {
    "mpitrace_range_begin": (ctypes.c_uint64, ctypes.c_char_p, ctypes.c_bool, ctypes.c_int64),
    "mpitrace_range_end": (None, ctypes.c_uint64),
    "mpitrace_sample": (None, ctypes.c_char_p, ctypes.c_int64),
    "mpitrace_release_cupti": (None, ctypes.c_char_p),
    "mpitrace_python_exits": (None,),
    "mpitrace_note": (None, ctypes.c_char_p),
}


def recorder() -> ctypes.CDLL | None:
    """None if the recorder is not loaded into this process."""
    # PyDLL keeps the GIL, so these short calls do not change how the program's threads take turns.
    library = ctypes.PyDLL(None)
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name, None)
        if function is None:
            return None
        function.restype, function.argtypes = result, arguments
    return library
