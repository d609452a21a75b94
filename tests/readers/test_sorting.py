import tracemalloc

import numpy as np
import pytest

from mpitrace.model.events import blank_events
from mpitrace.readers import formats
from mpitrace.readers.building import scratch, sorting
from mpitrace.readers.formats import read_recordings
from mpitrace.readers.kineto import document as kineto_json


@pytest.mark.parametrize("distinct_starts", [1, 30, 10**6])
def test_spilled_events_come_back_in_a_stable_order(distinct_starts, monkeypatch):
    monkeypatch.setattr(sorting, "RUN_ROWS", 500)
    monkeypatch.setattr(sorting, "SEGMENT_ROWS", 16)
    random, events, sorter = np.random.default_rng(1), blank_events(5000), sorting.EventSorter()
    events["start_ns"] = random.integers(0, distinct_starts, len(events))
    events["duration_ns"], events["bytes"] = random.integers(0, 3, len(events)), range(len(events))
    for part in np.array_split(events, 37):
        sorter.add(part)
    rows = events[["start_ns", "duration_ns", "bytes"]].tolist()
    wanted = [row[2] for row in sorted(rows, key=lambda row: (row[0], -row[1]))]
    assert np.concatenate(list(sorter.batches()))["bytes"].tolist() == wanted


def test_memory_does_not_grow_with_a_kineto_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "RUN_ROWS", 2048)
    monkeypatch.setattr(scratch, "RESIDENT_ROWS", 0)
    monkeypatch.setattr(sorting, "SEGMENT_ROWS", 32)
    monkeypatch.setattr(kineto_json, "PART_CHARACTERS", 1 << 15)
    monkeypatch.setattr(formats, "HEAD_CHARACTERS", 100)
    peaks = []
    for count in (20_000, 60_000):
        event = '{"ph":"X","cat":"cpu_op","name":"op","tid":1,"ts":%d,"dur":1}'
        events = ",".join(event % (at * 7919 % count) for at in range(count))
        (tmp_path / "t.json").write_text(f'{{"traceEvents":[{events}]}}')
        tracemalloc.start()
        [recording] = read_recordings(tmp_path / "t.json")
        assert sum(map(len, recording.batches())) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < blank_events(40_000).nbytes / 10
