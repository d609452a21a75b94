"""Grouping, against plain Python."""

from collections import defaultdict

import numpy as np
import pytest

from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import HASH_BITS, expanded, group_ids, ordinals


@pytest.mark.parametrize("distinct", [1, 50, 1 << HASH_BITS - 1, 1 << HASH_BITS + 1])
def test_far_apart_keys_are_numbered_in_their_order(distinct):
    random = np.random.default_rng(distinct)
    keys = random.permutation(np.repeat(random.integers(-(1 << 60), 1 << 60, distinct), 3))
    numbers = {key: at for at, key in enumerate(sorted(set(keys.tolist())))}
    ids, count = group_ids(keys)
    assert (ids.tolist(), count) == ([numbers[it] for it in keys.tolist()], distinct)


def test_rows_are_listed_once_for_each_of_their_numbers():
    rows, numbers = expanded(np.array([3, 9, -1, 5]), np.array([5, 2, -1, 4]))
    assert (rows.tolist(), numbers.tolist()) == ([0, 0, 0, 2], [3, 4, 5, -1])


def random_keys(random, rows):
    """Columns of every integer type: constant, with few values, or over its whole range."""
    columns = []
    for name in random.choice(
        ["?", "u1", "i1", "u2", "i2", "u4", "i4", "i8"], random.integers(1, 6)
    ):
        low, high = (0, 1) if name == "?" else (np.iinfo(name).min, np.iinfo(name).max)
        low = random.choice([low, 0, high - 1])
        high = random.choice([low + 1, high])
        values = random.integers(low, high, random.choice([1, 3, 900]), endpoint=True)
        columns.append(random.choice(values, rows).astype(name))
    return columns


@pytest.mark.parametrize("seed", range(60))
def test_rows_are_grouped_and_folded_by_keys_of_any_types(seed):
    random = np.random.default_rng(seed)
    rows = random.choice([0, 1, 7, 1300])
    columns, values = random_keys(random, rows), random.integers(-99, 99, rows)
    keys, groups = list(zip(*(it.tolist() for it in columns), strict=True)), defaultdict(list)
    for key, value in zip(keys, values.tolist(), strict=True):
        groups[key].append(value)
    numbers = {key: at for at, key in enumerate(sorted(groups))}

    ids, count = group_ids(*columns)
    assert (ids.tolist(), count) == ([numbers[it] for it in keys], len(groups))
    assert ordinals(ids, count).tolist() == [keys[:at].count(it) for at, it in enumerate(keys)]
    named = {f"key{at}": it for at, it in enumerate(columns)}
    frame = Frame(**named, total=values, high=values, low=values)
    folded = frame.folded(*named, most=["high"], least=["low"])
    assert [tuple(it.values()) for it in folded.rows()] == [
        (*key, sum(own), max(own), min(own)) for key, own in sorted(groups.items())
    ]
