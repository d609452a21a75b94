"""Hooks CuPy and PyTorch in a traced Python, then gives way to the user's own sitecustomize.

The program's Python may be of any version, and need not have mpitrace installed.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]

if sys.hexversion >= 0x03080000 and os.environ.get("MPITRACE_INTERNAL_HOOKS"):
    _launch = type(sys)("_mpitrace_launch")
    _launch.__path__ = [os.path.dirname(_here)]
    sys.modules[_launch.__name__] = _launch
    try:  # noqa: SIM105 (contextlib would slow every start)
        __import__("_mpitrace_launch.in_process.hooks")
    except Exception:
        pass

# Python 2 empties a module once nothing refers to it.
_ours = sys.modules.pop(__name__)
# If there is no other, `site` takes the ImportError for the usual absence of a sitecustomize.
__import__("sitecustomize")
