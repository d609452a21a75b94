import h5py
import numpy as np
import pytest

import mpitrace
from mpitrace.model.events import RECORDED_EVENT
from mpitrace.store import chunks, hdf5
from mpitrace.store.chunks import TableReader, TableWriter
from tests.synthetic import Rank, write_run


@pytest.mark.parametrize("sizes", [[], [1], [65_536], [10, 70_000, 0, 65_536, 3]])
def test_plain_h5py_reads_back_what_was_appended(sizes, tmp_path):
    random = np.random.default_rng(0)
    rows = np.frombuffer(random.bytes(sum(sizes) * RECORDED_EVENT.itemsize), RECORDED_EVENT)
    with hdf5.create(tmp_path / "t.h5", "mpitrace rank") as file:
        writer = TableWriter(file, "events", RECORDED_EVENT)
        for part in np.split(rows, np.cumsum(sizes, dtype=int)):
            writer.append(part)
        writer.finish()
    with h5py.File(tmp_path / "t.h5") as file:
        assert file["events"][:].tobytes() == rows.tobytes()


@pytest.mark.parametrize(
    "storage",
    [{}, {"chunks": (1000,), "shuffle": True, "compression": "gzip"}, {"compression": "lzf"}],
)
def test_table_that_plain_h5py_stored_in_any_way_reads_back(storage, tmp_path):
    rows = np.frombuffer(
        np.random.default_rng(0).bytes(70_500 * RECORDED_EVENT.itemsize), RECORDED_EVENT
    )
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.create_dataset("events", data=rows, **storage)
    with h5py.File(tmp_path / "t.h5") as file:
        reader = TableReader.open(file.id, "events", RECORDED_EVENT)
        assert reader.read(999, 80_000).tobytes() == rows[999:].tobytes()
        assert (reader.frame(5, 66_000, "tag")["tag"] == rows["tag"][5:66_000]).all()


@pytest.mark.parametrize("error", [KeyError, TypeError, ValueError])
def test_our_own_mistake_is_not_blamed_on_the_file(error, tmp_path, monkeypatch):
    def mistake(*_):
        raise error("ours")

    rank = Rank(0, 1)
    rank.range("work", 0, 10)
    monkeypatch.setattr(chunks, "fill", mistake)
    with pytest.raises(error, match="ours"):
        mpitrace.load(write_run(tmp_path, [rank]))
