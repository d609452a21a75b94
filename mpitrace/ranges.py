"""Names parts of a program on its timeline. Untraced, this does nothing and loads nothing."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    Function = TypeVar("Function")

_recorder: Any = None
if "MPITRACE_INTERNAL_SPOOL" in os.environ:
    from mpitrace.launch.in_process.preloaded import recorder

    _recorder = recorder()

_NO_FLOPS, _MOST_FLOPS = -1, 2**63 - 1


class Range:
    """A context manager and a decorator. Threads may share it only as a decorator."""

    __slots__ = ("_facts", "_open")

    def __init__(self, facts: tuple[bytes, bool, int] | None) -> None:
        self._facts = facts
        self._open: list[int] = []

    def __enter__(self) -> None:
        if self._facts:
            self._open.append(_recorder.mpitrace_range_begin(*self._facts))

    def __exit__(self, *_: object) -> None:
        if self._facts:
            _recorder.mpitrace_range_end(self._open.pop())

    def __call__(self, function: Function) -> Function:
        if not self._facts:
            return function
        from mpitrace.launch.in_process.decorating import Timing, decorated

        facts = self._facts
        name, is_stage, _ = facts

        def refuse(why: str) -> None:
            _recorder.mpitrace_note(b"range %s times nothing: %s" % (name, why.encode()))

        timing = Timing(lambda: Range(facts), lambda: Range((name, is_stage, _NO_FLOPS)), refuse)
        timed: Function = decorated(function, timing)
        return timed


_UNTRACED = Range(None)


def _range(name: str, is_stage: bool, flops: float | None) -> Range:
    # Checked untraced too, so that tracing never makes a working program fail.
    if not isinstance(name, str):
        raise TypeError(f'a range needs a name, as in mpitrace.range("halo"), not {name!r}')
    if flops is not None and not 0 <= flops <= _MOST_FLOPS:
        raise ValueError(f"flops must be a count of operations below 2**63, not {flops!r}")
    if _recorder is None:
        return _UNTRACED
    count = _NO_FLOPS if flops is None else int(flops)
    return Range((name.encode("utf-8", "replace"), is_stage, count))


def range(name: str, *, flops: float | None = None) -> Range:
    """A named span of this thread's time; `flops` is how many operations it performs."""
    return _range(name, False, flops)


def stage(name: str, *, flops: float | None = None) -> Range:
    """A range that is one of the run's main phases, by which summaries are broken down."""
    return _range(name, True, flops)
