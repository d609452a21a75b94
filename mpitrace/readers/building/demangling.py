"""Turns C++ symbols into the names that their authors wrote."""

import sys

if sys.version_info >= (3, 11):
    from pycxxfilt import demangle
else:
    from cxxfilt import demangle


def demangled(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    try:
        return demangle(name) or name
    except Exception:  # Each library has its own error for a name that only looks mangled.
        return name
