"""Spill files give back exactly the rows that they were given."""

import numpy as np
import pytest

from mpitrace.columns.frames import Frame
from mpitrace.parallel import spill

DTYPE = np.dtype([(name, name) for name in ("i8", "u8", "i4", "u4", "i2", "u2", "i1", "u1")])


def random_column(random, name, rows):
    """Level or rising, with noise at the edge of what each width holds. It may wrap round."""
    start = random.choice([0, np.iinfo(np.int64).min, np.iinfo(np.int64).max])
    noise = 1 << random.choice([0, 6, 7, 8, 15, 16, 31, 32, 62])
    values = random.choice([-noise, noise - 1, noise, 0], rows) * random.integers(2)
    values = np.cumsum(values) if random.integers(2) else values
    return (start + values + random.choice([0, 1, -1000]) * np.arange(rows)).astype(name)


@pytest.mark.parametrize("seed", range(40))
def test_each_partition_has_its_rows_in_their_order(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "MOST_SEGMENT_ROWS", 1500)
    random, file = np.random.default_rng(seed), spill.SpillFile(tmp_path, DTYPE)
    rows = random.choice([0, 1, 2, 511, 512, 513, 4000])
    frame = Frame(**{name: random_column(random, name, rows) for name in DTYPE.names})
    table, partitions = frame.table(DTYPE), random.integers(3, size=rows)

    assert file.put(frame).read().table(DTYPE).tolist() == table.tolist()
    for number, spilled in enumerate(file.gather([file.partition(frame, partitions)], 3)):
        assert spilled.read().table(DTYPE).tolist() == table[partitions == number].tolist()
