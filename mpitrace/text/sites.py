"""A place in the code, in few letters."""

from pathlib import PurePosixPath

from mpitrace.model.code import Site


def file_and_line(site: Site) -> str | None:
    """As `solver.py:40`, or just `liblammps.so.0`."""
    if site.file is None:
        return None
    return PurePosixPath(site.file).name + ("" if site.line is None else f":{site.line}")


def described(site: Site) -> str:
    """As `smooth (solver.py:40)`."""
    function, where = site.function or "unknown code", file_and_line(site)
    return f"{function} ({where})" if where and not function.startswith(where) else function
