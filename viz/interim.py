"""The critical path in order of time, and who entered each collective last."""

from functools import lru_cache

import numpy as np

from mpitrace.events import Integers
from mpitrace.frames import Frame
from mpitrace.store.merged_file import MergedFile


def path_rows(merged: MergedFile) -> int:
    if hasattr(merged, "rows"):
        return int(merged.rows("critical_path"))
    return int(merged.offsets("critical_path")[-1])


def path(merged: MergedFile, first: int, stop: int) -> Frame:
    if hasattr(merged, "rows"):
        return merged.frame("critical_path", first, stop)
    return _sorted_path(merged).cut(first, stop)


def with_last_process(merged: MergedFile, members: Frame) -> Frame:
    if "last_process" not in members.columns:
        members["last_process"] = _last_to_enter(merged)[members["collective"]]
    return members


@lru_cache(maxsize=1)
def _sorted_path(merged: MergedFile) -> Frame:
    whole = merged.frame("critical_path", 0, path_rows(merged))
    return whole.take(np.argsort(whole["start_ns"]))


@lru_cache(maxsize=1)
def _last_to_enter(merged: MergedFile) -> Integers:
    rows = int(merged.offsets("collectives")[-1])
    members = merged.frame("collectives", 0, rows, "collective", "enter_ns", "process")
    last = members.best("enter_ns", "collective")
    processes = np.zeros(int(last["collective"].max()) + 1, np.int32)
    processes[last["collective"]] = last["process"]
    return processes
