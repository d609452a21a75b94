"""The first pass over a batch of the events: checks them, renumbers them and spills them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.errors import MpitraceError
from mpitrace.merging.index import MergeIndex
from mpitrace.merging.scan.checks import damaged, fault_in_events
from mpitrace.merging.scan.renumbering import Renumbering
from mpitrace.model.calls import Does
from mpitrace.model.events import RECORDED_EVENT, Integers, Mask, end_ns
from mpitrace.model.kinds import is_mpi
from mpitrace.model.layout import ABSENT, Kind, Operation
from mpitrace.parallel.spill import SpilledRows, SpillFile
from mpitrace.readers.seekable import Seekable
from mpitrace.readers.spool.filters import touch_windows

#: MPI calls outside the user's windows are `hidden`: they are matched, but not written.
READ_EVENT = np.dtype([*RECORDED_EVENT.descr, ("hidden", "?")])

#: What can share a correlation: a device call, and an MPI operation's posting and completion.
CALL, POST, COMPLETION = LINK_ENDS = range(3)


class RowsToRead(NamedTuple):
    """Some rows of one recording."""

    process: int
    path: Path
    events: Seekable
    first: int
    stop: int
    renumbering: Renumbering
    start_ns: int
    end_ns: int
    windows: list[tuple[int, int]] | None


class Facts(NamedTuple):
    """About one process's events in one batch."""

    process: int
    #: The first start and the last.
    first_ns: int
    last_ns: int
    kernels: int
    launch_calls: int
    #: How many are not hidden, and the time that those cover.
    shown: int
    start_ns: int
    end_ns: int


class ReadBatch(NamedTuple):
    events: SpilledRows
    #: By end of a link: the lowest and the highest correlation.
    correlations: Integers
    facts: list[Facts]
    #: By process.
    errors: dict[int, MpitraceError]


def check_and_spill(shared: tuple[MergeIndex, SpillFile], tasks: list[RowsToRead]) -> ReadBatch:
    merge_index, spill = shared
    frames, facts, errors = [], [], {}
    for task in tasks:
        try:
            frames.append(_checked_events(task))
            facts.append(_facts_of(merge_index, task.process, frames[-1]))
        except MpitraceError as error:
            errors[task.process] = error
    events = Frame.joined(frames or [Frame.empty(READ_EVENT)])
    correlations = [events["correlation"][is_link_end(events, link_end)] for link_end in LINK_ENDS]
    ranges = np.array([(it.min(), it.max()) if len(it) else (0, -1) for it in correlations])
    return ReadBatch(spill.put(events), ranges, facts, errors)


def is_link_end(events: Frame, link_end: int) -> Mask:
    if link_end == CALL:
        chosen = events["kind"] == int(Kind.API)
    elif link_end == POST:
        chosen = is_operation(events)
    else:
        chosen = is_mpi(events) & (events["variant"] == int(Operation.COMPLETION))
    return chosen & (events["correlation"] != ABSENT)


def is_operation(events: Frame) -> Mask:
    """Which events post a send, a receive or a part in a collective."""
    variants = events["variant"]
    posts = (variants != int(Operation.COMPLETION)) & (variants != int(Operation.PROBE))
    return is_mpi(events) & posts & (variants != int(Operation.NONE))


def _checked_events(task: RowsToRead) -> Frame:
    events = task.events.frame(task.first, task.stop)
    if fault := fault_in_events(events, task.renumbering, task.start_ns, task.end_ns):
        raise damaged(task.path, fault)
    task.renumbering.apply(events)
    events["hidden"] = np.zeros(len(events), np.bool_)
    if task.windows is not None:
        events["hidden"] = is_mpi(events) & ~touch_windows(events, task.windows)
    return events


def _facts_of(merge_index: MergeIndex, process: int, events: Frame) -> Facts:
    starts, kinds = events["start_ns"], events["kind"]
    shown = events.only("start_ns", "duration_ns").compress(~events["hidden"])
    calls = events["name"][kinds == int(Kind.API)]
    return Facts(
        process,
        int(starts[0]),
        int(starts[-1]),
        int(np.count_nonzero(kinds == int(Kind.KERNEL))),
        int(np.count_nonzero(merge_index.named(Does.LAUNCH_KERNEL)[calls])),
        len(shown),
        *((int(shown["start_ns"][0]), int(end_ns(shown).max())) if len(shown) else (0, 0)),
    )
