"""Reads nvprof's output (.nvvp, .nvprof, .prof): an SQLite file for each process."""

import uuid
from functools import cache
from pathlib import Path

from mpitrace.errors import MpitraceError
from mpitrace.model.layout import ABSENT, Kind
from mpitrace.model.metadata import Gpu, Process, Recording, Track
from mpitrace.readers.building.builder import RecordingBuilder
from mpitrace.readers.building.demangling import demangled
from mpitrace.readers.cupti import tables as cupti_tables
from mpitrace.readers.cupti.database import Database, known
from mpitrace.readers.cupti.tables import PREFIX
from mpitrace.readers.cupti.waits import add_wait, read_waits
from mpitrace.readers.nvprof.callbacks import DRIVER_CALLS, RUNTIME_CALLS

RANGE_START, RANGE_END = 2, 4


def is_nvprof(database: Database) -> bool:
    return {"StringTable", "Version"} <= database.tables


def read_nvprof(path: Path, database: Database) -> Recording:
    builder, process = RecordingBuilder(earliest_ns=1), Process(rank=None, sources=["cuda"])
    strings = dict(database.rows("StringTable", "_id_ value:text"))
    gpus = {
        number: Gpu(
            number=number,
            name=strings.get(name),
            uuid=f"GPU-{uuid.UUID(bytes=raw)}" if len(raw) == 16 and any(raw) else None,
        )
        for number, name, raw in database.rows(PREFIX + "DEVICE", "id name uuid:blob")
    }
    stream_tracks: dict[tuple[int, int], int] = {}

    @cache
    def streams(_: int, device: int, context: int, stream: int) -> tuple[RecordingBuilder, int]:
        gpu = builder.gpus[gpus.get(device, Gpu(number=known(device)))]
        track = builder.tracks[Track(gpu=gpu, context=known(context), stream=known(stream))]
        stream_tracks[context, stream] = track
        return builder, track

    @cache
    def kernel_name(name: int) -> str:
        return demangled(strings.get(name, "unnamed kernel"))

    for table in ("CONCURRENT_KERNEL", "KERNEL", "CDP_KERNEL"):
        cupti_tables.add_kernels(database, table, streams, "name", kernel_name)
    for table in ("MEMCPY", "MEMCPY2"):
        cupti_tables.add_copies(database, table, streams, pageable=1)
    cupti_tables.add_memsets(database, streams)
    _add_calls(database, builder, process, stream_tracks)
    _add_ranges(database, builder, strings)
    if not builder.tracks:
        raise MpitraceError(f"{path} is from nvprof, but holds no kernel, copy or call")
    return builder.build(path, process)


def _add_calls(
    database: Database,
    builder: RecordingBuilder,
    process: Process,
    stream_tracks: dict[tuple[int, int], int],
) -> None:
    waits = read_waits(database, "type")
    columns = "cbid start end processId threadId correlationId"
    for table, names in (("RUNTIME", RUNTIME_CALLS), ("DRIVER", DRIVER_CALLS)):
        for callback, start, end, pid, thread, link in database.rows(PREFIX + table, columns):
            name = names.get(callback) or f"CUDA {table.lower()} call {callback}"
            process.pid = known(pid)
            track = builder.tracks[Track(thread=thread & 0xFFFFFFFF)]
            builder.add(Kind.API, name, track, start, end - start, correlation=link)
            wait = waits.get((ABSENT, link))
            if wait and wait.record is None and wait.awaited in stream_tracks:
                add_wait(
                    builder, stream_tracks[wait.awaited], None, (start, end - start), link, None
                )


def _add_ranges(database: Database, builder: RecordingBuilder, strings: dict[int, str]) -> None:
    begun: dict[int, tuple[str, int, int]] = {}
    columns = "flags timestamp id name objectId:blob"
    for flags, time, marker, name, owner in database.rows(PREFIX + "MARKER", columns, "timestamp"):
        if flags & RANGE_START:
            track = builder.tracks[Track(thread=int.from_bytes(owner[4:8], "little"))]
            begun[marker] = strings.get(name, ""), track, time
        elif flags & RANGE_END and marker in begun:
            text, track, start = begun.pop(marker)
            builder.add(Kind.RANGE, text, track, start, time - start)
    for text, track, start in begun.values():
        builder.add_unfinished(Kind.RANGE, text, track, start)
