"""Keeps users' names and paths as text, whatever bytes they hold."""

import json
import re

import msgspec

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_CONTROLS_BUT_LAYOUT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """With every control character spelt out, so that it stays on one line."""
    return _CONTROLS.sub(_spelt_out, text)


def without_escape_codes(text: str) -> str:
    """Like `printable`, but keeps tabs and line ends."""
    return _CONTROLS_BUT_LAYOUT.sub(_spelt_out, text)


def _spelt_out(found: re.Match[str]) -> str:
    return repr(found[0])[1:-1]


def encode_json(document: object) -> bytes:
    """A byte of a path that is not UTF-8 becomes a question mark."""
    try:
        return msgspec.json.encode(document)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(document), ensure_ascii=False)
        # Encoded again, since json writes NaN where msgspec writes null.
        return msgspec.json.encode(json.loads(text.encode(errors="replace")))
