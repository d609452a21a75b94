"""Turns CUPTI's synchronisations into events: what a call or a stream waited for."""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from mpitrace.model.layout import ABSENT, Kind
from mpitrace.readers.building.builder import RecordingBuilder
from mpitrace.readers.cupti.database import Database
from mpitrace.readers.cupti.tables import PREFIX

EVENT_SYNCHRONISE, STREAM_WAITS_FOR_EVENT, STREAM_SYNCHRONISE = 1, 2, 3


class Wait(NamedTuple):
    #: Each a context and a stream; `waiting` is None if it is a thread that waits.
    awaited: tuple[int, int]
    waiting: tuple[int, int] | None
    #: The correlation of the call that recorded the awaited event.
    record: int | None


def read_waits(database: Database, type_column: str) -> dict[tuple[int, int], Wait]:
    """By the process and correlation of the call that made each."""
    records: dict[tuple[int, int], list[tuple[int, int, int]]] = defaultdict(list)
    columns = "globalPid eventId correlationId contextId streamId"
    for process, event, *record in database.rows(PREFIX + "CUDA_EVENT", columns, "correlationId"):
        records[process, event].append((record[0], record[1], record[2]))
    waits = {}
    for kind, process, event, call, context, stream in database.rows(
        PREFIX + "SYNCHRONIZATION", f"{type_column} {columns}"
    ):
        if kind == STREAM_SYNCHRONISE:
            waits[process, call] = Wait((context, stream), None, None)
        elif kind in (EVENT_SYNCHRONISE, STREAM_WAITS_FOR_EVENT):
            # An event can be recorded many times; the last one before the wait counts.
            own = records.get((process, event), [])
            if earlier := bisect_left(own, (call,)):
                waiting = (context, stream) if kind == STREAM_WAITS_FOR_EVENT else None
                waits[process, call] = Wait(own[earlier - 1][1:], waiting, own[earlier - 1][0])
    return waits


def add_wait(
    builder: RecordingBuilder,
    awaited: int,
    waiting: int | None,
    times: tuple[int, int],
    correlation: int,
    recorded_ns: int | None,
) -> None:
    """`awaited` and `waiting` are tracks, and `times` the call's start and duration."""
    start_ns = times[0]
    size = ABSENT if recorded_ns is None else max(start_ns - recorded_ns, ABSENT)
    if waiting is None:
        builder.add(Kind.AWAIT, "awaited", awaited, *times, size=size, correlation=correlation)
    elif waiting != awaited:
        where = waiting, start_ns, 0
        builder.add(
            Kind.STREAM_WAIT,
            "stream wait",
            *where,
            size=size,
            correlation=correlation,
            peer=awaited,
        )
