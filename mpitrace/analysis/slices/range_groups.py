"""Sums ranges such as "step 17" under one name, so that a table does not get a row for each."""

import re
from typing import NamedTuple

import numpy as np

from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT

#: A trace with no more names than this keeps them all apart.
MOST_NAMES = 20_000
#: Fewer names of one pattern, such as a network's layers, stay apart.
LEAST_GROUP = 1_000
OTHERS = "other ranges"

_NUMBER = re.compile(r"\b(?=[a-f]*\d)[\da-f]{4,}\b|\d+")


class RangeGroups(NamedTuple):
    #: The trace's names, and after them the groups'.
    names: list[str]
    #: For each of the trace's names, the one under which a range counts; None for its own.
    counted_as: Integers | None


def group_ranges(names: list[str], kept: str | None) -> RangeGroups:
    """Names that differ only in numbers form a group. `kept` is in none."""
    if len(names) <= MOST_NAMES:
        return RangeGroups(names, None)
    # Hashes, since a million different patterns would take as much memory as the names.
    hashes = np.fromiter((hash(_NUMBER.sub("#", it)) for it in names), np.int64, len(names))
    _, firsts, patterns = np.unique(hashes, return_index=True, return_inverse=True)
    groups = np.where(np.bincount(patterns)[patterns] >= LEAST_GROUP, firsts[patterns], ABSENT)
    # A program's set-up and wind-down are likely to have names of their own.
    rest = len(names)
    groups[np.flatnonzero(groups == ABSENT)[MOST_NAMES // 2 : -MOST_NAMES // 2]] = rest
    if kept in names:
        groups[names.index(kept)] = ABSENT

    grouped = np.flatnonzero(groups != ABSENT)
    keys, numbers, sizes = np.unique(groups[grouped], return_inverse=True, return_counts=True)
    titles = [OTHERS if key == rest else _NUMBER.sub("#", names[key]) for key in keys.tolist()]
    counted_as = np.arange(len(names), dtype=np.int32)
    counted_as[grouped] = len(names) + numbers
    group_names = [f"{title} ({size:,} names)" for title, size in zip(titles, sizes, strict=True)]
    return RangeGroups(names + group_names, counted_as)
