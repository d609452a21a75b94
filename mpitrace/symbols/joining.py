"""Joins the stacks of many processes, so that each frame and path stands once."""

import numpy as np

from mpitrace.columns.grouping import Numbering, a_row_of_each, group_ids
from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT
from mpitrace.model.stacks import Stacks, Text


def join_stacks(of_processes: list[Stacks]) -> tuple[Stacks, list[Integers]]:
    """Also each process's paths as rows of the result. A caller still precedes its callees."""
    whole = Stacks().followed_by(*of_processes)
    frames, paths = whole.frames, whole.paths
    texts: Numbering[Text] = Numbering()
    text_numbers = np.array([*(texts[it] for it in whole.texts), ABSENT])
    for column in ("file", "function"):
        frames[column] = text_numbers[frames[column]]
    places, _ = group_ids(*(frames[it] for it in ("file", "function", "position", "marks")))

    # Level by level from the outermost: two frames are one if their places and their callers are.
    callers, numbers = frames["caller"].copy(), np.full(len(frames) + 1, ABSENT)
    waiting, kept, total = np.arange(len(frames)), [np.empty(0, np.int64)], 0
    while len(waiting):
        is_ready = (callers[waiting] == ABSENT) | (numbers[callers[waiting]] != ABSENT)
        level, waiting = waiting[is_ready], waiting[~is_ready]
        ids, count = group_ids(numbers[callers[level]], places[level])
        numbers[level] = total + ids
        kept.append(level[a_row_of_each(ids, count)])
        total += count
    frames = frames[np.concatenate(kept)]
    frames["caller"] = numbers[frames["caller"]]

    for column in ("native", "python"):
        paths[column] = numbers[paths[column]]
    ids, count = group_ids(paths["native"], paths["python"], paths["sampled"])
    ends = np.cumsum([len(it.paths) for it in of_processes], dtype=np.int64)
    return Stacks(list(texts), frames, paths[a_row_of_each(ids, count)]), np.split(ids, ends)[:-1]
