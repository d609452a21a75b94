"""Waits between streams, peer copies and overhead in other profilers' traces."""

import gzip
import json

import pytest

from mpitrace.model.layout import ABSENT, Kind
from mpitrace.readers.cupti.database import open_database
from mpitrace.readers.kineto.reader import read_kineto
from mpitrace.readers.nsys.reader import read_nsys
from tests.launch.recorded import Recorded
from tests.readers.samples import write_database


def waits(rank, kind):
    """The correlation, the streams, and how long before the awaited event was recorded."""
    streams = [*(track.stream for track in rank.definitions.tracks), None]
    fields = rank.of(kind)[["correlation", "track", "peer", "bytes"]].tolist()
    return [(call, streams[track], streams[peer], ns) for call, track, peer, ns in fields]


def test_real_kineto_trace_gives_the_waits_that_its_json_states(test_data):
    path = test_data / "kineto/event_sync/event_sync_trace.json.gz"
    with gzip.open(path, "rt") as text:
        rank = Recorded(read_kineto(path, text)[0])
    assert waits(rank, Kind.STREAM_WAIT) == [(1389, 24, 20, (367683 - 367666) * 1000)]
    assert waits(rank, Kind.AWAIT) == [
        (54, 20, None, (349057 - 348706) * 1000),
        (1410, 28, None, (368008 - 349099) * 1000),
    ]


OVERHEAD = {
    "Command Buffer Full": Kind.BACKPRESSURE,
    "Lazy Function Loading": Kind.STARTUP,
    "Runtime Triggered Module Loading": Kind.STARTUP,
    "Driver Compiler": Kind.STARTUP,
    "Buffer Flush": Kind.STALL,
}


def test_kineto_peer_copy_has_both_gpus_and_overhead_its_kind(tmp_path):
    common = {"ph": "X", "pid": 2, "tid": 7, "ts": 5, "dur": 1}
    ends = {"fromDevice": 2, "inDevice": 2, "toDevice": 3, "inContext": 1, "stream": 7}
    events = [common | {"cat": "overhead", "name": name} for name in OVERHEAD]
    events.append(common | {"cat": "gpu_memcpy", "name": "Memcpy PtoP", "args": ends})
    (path := tmp_path / "a.json").write_text(json.dumps({"traceEvents": events}))
    with path.open() as text:
        rank = Recorded(read_kineto(path, text)[0])
    assert rank.of(Kind.COPY)[["peer", "tag"]].tolist() == [(2, 3)]
    assert all(len(rank.of(kind, name)) == 1 for name, kind in OVERHEAD.items())


@pytest.fixture
def nsys_rank(tmp_path):
    process = 40 << 24
    place = {"globalPid": process, "deviceId": 0, "contextId": 1}
    thread = {"globalTid": process + 1}
    peer_copy = {"copyKind": 10, "srcDeviceId": 0, "dstDeviceId": 3, "start": 900, "end": 950}
    tables = {
        "StringIds": [{"id": 1, "value": "call"}, {"id": 2, "value": "Command Buffer Full"}],
        "RUNTIME": [
            thread | {"start": 100 * it, "end": 100 * it + 9, "correlationId": it, "nameId": 1}
            for it in range(1, 7)
        ],
        "MEMCPY": [place | peer_copy | {"streamId": it} for it in (7, 8, 9)],
        # One event is recorded twice.
        "CUDA_EVENT": [
            place | {"eventId": 5, "correlationId": call, "streamId": stream}
            for call, stream in ((1, 7), (4, 9))
        ],
        "SYNCHRONIZATION": [
            place | {"eventId": 5, "correlationId": call, "streamId": 8, "syncType": kind}
            for call, kind in ((3, 2), (5, 1), (6, 3))
        ],
        "OVERHEAD": [thread | {"start": 5, "end": 9, "nameId": 2}],
    }
    named = {
        name if name == "StringIds" else f"CUPTI_ACTIVITY_KIND_{name}": rows
        for name, rows in tables.items()
    }
    path = write_database(tmp_path / "a.sqlite", named)
    with open_database(path, path) as database:
        return Recorded(read_nsys(path, database)[0])


def test_nsys_wait_is_for_the_latest_recording_of_its_event(nsys_rank):
    assert waits(nsys_rank, Kind.STREAM_WAIT) == [(3, 8, 7, 200)]
    assert waits(nsys_rank, Kind.AWAIT) == [(5, 9, None, 100), (6, 8, None, ABSENT)]


def test_nsys_peer_copy_has_both_gpus_and_a_full_queue_is_not_tracing(nsys_rank):
    assert nsys_rank.of(Kind.COPY)[["peer", "tag"]].tolist() == [(0, 3)] * 3
    assert nsys_rank.names(Kind.BACKPRESSURE) == ["Command Buffer Full"]
