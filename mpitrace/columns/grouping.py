"""Groups rows by integer keys, without sorting where the keys allow it."""

from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from mpitrace.columns.loops import integers, run
from mpitrace.model.events import Integers

#: A hash table of this size stays in the CPU's cache.
HASH_BITS = 14

Key = TypeVar("Key", bound=Hashable)


def group_ids(*columns: NDArray[Any]) -> tuple[Integers, int]:
    """A number for each row, from 0 in the order of the distinct keys; and how many there are."""
    if not len(columns[0]):
        return np.zeros(0, np.int64), 0
    return _without_gaps(*_sparse_ids(columns))


def _sparse_ids(columns: Sequence[NDArray[Any]]) -> tuple[Integers, int]:
    keys, span = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        lowest = int(column.min())
        width = int(column.max()) - lowest + 1
        if width == 1:
            continue
        values = np.subtract(column, lowest, dtype=np.int64)
        if span * width >= 1 << 62:
            (keys, span), (values, width) = _without_gaps(keys, span), _without_gaps(values, width)
        if span > 1:
            keys *= width
            values += keys
        keys, span = values, span * width
    return keys, span


def _without_gaps(keys: Integers, span: int) -> tuple[Integers, int]:
    if span > 4 * len(keys):
        return _hashed(keys)
    present = np.zeros(span, np.bool_)
    present[keys] = True
    if present.all():
        return keys, span
    numbers = np.cumsum(present) - 1
    return numbers.take(keys), int(numbers[-1]) + 1


def _hashed(keys: Integers) -> tuple[Integers, int]:
    """Only the distinct keys are sorted, and they are mostly few."""
    distinct, ids = np.empty((2, len(keys)), np.int64)
    slots = np.zeros(1 << HASH_BITS, np.int64)
    count = run("number_keys", integers(keys), len(keys), slots, HASH_BITS, distinct, ids)
    if count < 0:
        # Asked for indices, numpy sorts by merging, which profits from keys that come in runs.
        distinct, _, ids = np.unique(keys, return_index=True, return_inverse=True)
        return ids, len(distinct)
    numbers = np.empty(count, np.int64)
    numbers[np.argsort(distinct[:count])] = np.arange(count)
    return numbers.take(ids), count


def group_order(ids: Integers, groups: int) -> Integers:
    """The rows group by group, each group in its original order."""
    # numpy sorts keys of 8 and 16 bits in linear time.
    return np.argsort(ids.astype(np.min_scalar_type(max(groups - 1, 0))), kind="stable")


def rows_by_group(ids: Integers, groups: int) -> list[Integers]:
    ends = np.cumsum(np.bincount(ids, minlength=groups))
    return np.split(group_order(ids, groups), ends)[:groups]


def ordinals(ids: Integers, groups: int) -> Integers:
    """For each row, how many earlier rows are in its group."""
    order, sizes = group_order(ids, groups), np.bincount(ids, minlength=groups)
    numbers = np.empty(len(ids), np.int64)
    numbers[order] = np.arange(len(ids)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return numbers


def a_row_of_each(ids: Integers, groups: int) -> Integers:
    rows = np.zeros(groups, np.int64)
    rows[ids] = np.arange(len(ids))
    return rows


def reduce_into(totals: NDArray[Any], by: np.ufunc, ids: Integers, values: NDArray[Any]) -> None:
    # `at` is many times as slow unless both have numpy's own dtype, and not a pickled copy of it.
    plain = totals.dtype.type
    by.at(totals.view(plain), ids, values.astype(plain, copy=False).view(plain))


def sums(ids: Integers, groups: int, values: NDArray[Any]) -> Integers:
    totals = np.zeros(groups, np.int64)
    reduce_into(totals, np.add, ids, values)
    return totals


def maxima(ids: Integers, groups: int, values: NDArray[Any]) -> Integers:
    largest = np.full(groups, np.iinfo(np.int64).min + 1)
    reduce_into(largest, np.maximum, ids, values)
    return largest


def minima(ids: Integers, groups: int, values: NDArray[Any]) -> Integers:
    return -maxima(ids, groups, -values.astype(np.int64, copy=False))


def positions_of(wanted: Integers, keys: Integers) -> Integers:
    """Where each wanted value first stands among the keys, or -1."""
    return positions_by((wanted,), (keys,))


def positions_by(wanted: Sequence[NDArray[Any]], keys: Sequence[NDArray[Any]]) -> Integers:
    """Likewise for keys of several columns."""
    asked, known = len(wanted[0]), len(keys[0])
    if not asked or not known:
        return np.full(asked, -1)
    ids, count = _sparse_ids([np.concatenate(pair) for pair in zip(wanted, keys, strict=True)])
    if count > 8 * len(ids):
        ids, count = _without_gaps(ids, count)
    positions = np.full(count, -1)
    positions[ids[asked:][::-1]] = np.arange(known)[::-1]
    return positions[ids[:asked]]


def expanded(firsts: Integers, lasts: Integers) -> tuple[Integers, Integers]:
    """For each number from a row's first to its last: the row, and the number."""
    counts = (lasts - firsts + 1).clip(min=0)
    rows, numbers = np.empty((2, counts.sum()), np.int64)
    run("expand", integers(firsts), integers(counts), len(counts), rows, numbers)
    return rows, numbers


class Numbering(dict[Key, int], Generic[Key]):
    """Gives each key the next number when it is first looked up."""

    def __missing__(self, key: Key) -> int:
        number = self[key] = len(self)
        return number
