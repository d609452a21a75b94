"""Grouping, against plain Python."""

import numpy as np
import pytest

from mpitrace.columns.grouping import HASH_BITS, expanded, group_ids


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
