"""Joins the page's ES modules into one script, so that building a page needs no bundler.

It knows the two forms that the modules use: `import { a, b } from "./c.js";` and `export` before
the declaration of one function, class or constant. It refuses any other, and cycles.
"""

import json
import posixpath
import re
from graphlib import TopologicalSorter
from importlib.resources import files

_IMPORT = re.compile(
    r'^import (\{(?:\s*\w+\s*,)*\s*\w*\s*\}) from "(\.\.?/[\w./-]+\.js)";$', re.MULTILINE
)
_EXPORT = re.compile(r"^export ((?:async )?(?:function\*?|class|const) (\w+))", re.MULTILINE)
_UNLINKED = re.compile(r"^\s*(import|export)\b.*", re.MULTILINE)


def page_file(name: str) -> str:
    return (files("mpitrace.viz") / "page" / name).read_text(encoding="utf-8")


def link(entry: str, constants: object) -> str:
    """`constants` becomes the variable PYTHON_CONSTANTS in every module."""
    sources: dict[str, str] = {}
    imports: dict[str, list[str]] = {}
    unread = [entry]
    while unread:
        if (name := unread.pop()) not in sources:
            sources[name] = page_file(name)
            imports[name] = [_resolved(name, it[2]) for it in _IMPORT.finditer(sources[name])]
            unread += imports[name]
    modules = (_wrapped(name, sources[name]) for name in TopologicalSorter(imports).static_order())
    shared = f"const modules = {{}}, PYTHON_CONSTANTS = {json.dumps(constants)};"
    return f'"use strict";{{\n{shared}\n{"".join(modules)}}}'


def _resolved(importer: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(importer), relative))


def _wrapped(name: str, source: str) -> str:
    exported = ", ".join(match[2] for match in _EXPORT.finditer(source))
    body = _IMPORT.sub(lambda it: f'const {it[1]} = modules["{_resolved(name, it[2])}"];', source)
    body = _EXPORT.sub(r"\1", body)
    if unlinked := _UNLINKED.search(body):
        raise SyntaxError(f"{name}: the linker does not know this form: {unlinked[0].strip()}")
    return f'modules["{name}"] = (() => {{\n{body}return {{ {exported} }};\n}})();\n'
