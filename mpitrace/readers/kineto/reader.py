"""Reads the traces of torch.profiler (Kineto): Chrome's trace JSON, one file per process."""

import re
from collections import defaultdict
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import NamedTuple, TextIO

import msgspec
import numpy as np

from mpitrace.errors import UnrelatedFileError
from mpitrace.model.events import Integers, Table, blank_events
from mpitrace.model.kinds import is_from_call, is_gpu_work
from mpitrace.model.layout import ABSENT, Direction, Flag, Kind, Operation
from mpitrace.model.metadata import Gpu, Process, Recording, Shape, Track
from mpitrace.readers.building.builder import LATEST_NS, RecordingBuilder
from mpitrace.readers.building.demangling import demangled
from mpitrace.readers.cupti.database import known
from mpitrace.readers.cupti.overhead import overhead_kind
from mpitrace.readers.cupti.waits import add_wait
from mpitrace.readers.kineto.document import Arguments, Event, parts

NO_ARGUMENTS = Arguments()
LATEST_US = LATEST_NS // 1000

DESCRIBED = ("track", "bytes", "detail", "peer", "tag", "flags", "variant")
MAX_DESCRIPTIONS = 1 << 16
_encode = msgspec.json.Encoder().encode
#: Our own exports for Perfetto look much alike, and often lie beside the run that they came from.
EXPORT_OPENING = '{"exportedBy":"mpitrace",'

#: By `cat` in lower case, old schema included. Others, as `gpu_user_annotation` and `cuda_sync`,
#: lie on the GPU's lanes without being work.
KINDS = {
    "kernel": Kind.KERNEL,
    "gpu_memcpy": Kind.COPY,
    "memcpy": Kind.COPY,
    "gpu_memset": Kind.MEMSET,
    "memset": Kind.MEMSET,
    "cuda_runtime": Kind.API,
    "cuda_driver": Kind.API,
    "runtime": Kind.API,
    "cpu_op": Kind.RANGE,
    "operator": Kind.RANGE,
    "user_annotation": Kind.RANGE,
    "python_function": Kind.RANGE,
    "overhead": Kind.STALL,
}

ELEMENT_BYTES = {"Byte": 1, "Char": 1, "Bool": 1, "Half": 2, "BFloat16": 2, "Short": 2}
ELEMENT_BYTES |= {"Float": 4, "Int": 4, "Double": 8, "Long": 8}


def is_kineto(head: str) -> bool:
    if head.startswith(EXPORT_OPENING):
        return False
    keys = ("traceEvents", "schemaVersion", "deviceProperties", "distributedInfo")
    return head.lstrip().startswith("{") and any(f'"{key}"' in head for key in keys)


def read_kineto(path: Path, text: TextIO) -> Recording:
    builder, process = RecordingBuilder(), Process(rank=None, sources=["cuda"])
    events = _Events(builder, process)
    device_names: dict[int | None, str | None] = {}
    for part in parts(path, text):
        # These keys can come before or after the events.
        process.host = part.host_name or process.host
        process.wall_offset_ns = part.base_time_nanoseconds or process.wall_offset_ns
        if info := part.distributed_info:
            process.rank, process.world_size = info.rank, info.world_size
        device_names |= {
            gpu.id: gpu.name for gpu in part.device_properties + part.compute_properties
        }
        events.add(part.trace_events)
    events.finish()
    if not builder.names and not builder.impossible_times:
        raise UnrelatedFileError(f"{path} is a JSON trace, but has no events of torch.profiler")
    recording = builder.build(path, process)
    if not any((batch["start_ns"] % 1000).any() for batch in recording.batches()):
        process.resolution_ns = 1000
    recording.definitions.gpus = [
        Gpu(host=process.host, number=gpu.number, name=device_names.get(gpu.number))
        for gpu in builder.gpus
    ]
    return recording


class _Events:
    """Adds events a column at a time, and works out what repeats among them only once."""

    def __init__(self, builder: RecordingBuilder, process: Process) -> None:
        self._builder, self._process = builder, process
        self._kind = cache(lambda category: KINDS.get((category or "").lower()))
        self._name = cache(lambda name: builder.names[demangled(str(name or ""))])
        self._thread = cache(lambda tid: builder.tracks[Track(thread=_number(tid))])
        self._descriptions: dict[bytes, tuple[int, ...]] = {}
        self._waits: list[_Wait] = []
        self._recorded_ns: dict[int, int] = {}
        self._streams: dict[tuple[int | None, ...], int] = {}

    def add(self, events: list[Event]) -> None:
        by_category: dict[str | None, list[Event]] = defaultdict(list)
        for event in events:
            if event.ph == "X":
                by_category[event.cat].append(event)
        for category, alike in by_category.items():
            if kind := self._kind(category):
                self._builder.add_table(self._table(kind, alike))
        for event in by_category["cuda_runtime"] + by_category["cuda_driver"]:
            if "EventRecord" in str(event.name):
                self._recorded_ns[_count((event.args or NO_ARGUMENTS).correlation)] = _ns(event.ts)
        self._waits += filter(None, map(_wait, by_category["cuda_sync"]))

    def finish(self) -> None:
        """Marks what calls and streams waited for, on the streams that had any work."""
        for wait in self._waits:
            awaited, waiting = self._streams.get(wait.awaited), self._streams.get(wait.waiting)
            if awaited is None or (wait.waiting and waiting is None):
                continue
            recorded_ns = self._recorded_ns.get(wait.record, -1) if wait.record >= 0 else -1
            times = wait.start_ns, wait.duration_ns
            add_wait(self._builder, awaited, waiting, times, wait.correlation, known(recorded_ns))

    def _table(self, kind: Kind, events: list[Event]) -> Table:
        table = blank_events(len(events))
        table["kind"] = kind
        if kind == Kind.STALL:
            table["kind"] = [overhead_kind(str(event.name)) for event in events]
        table["start_ns"] = _nanoseconds([event.ts for event in events])
        table["duration_ns"] = _nanoseconds([event.dur for event in events])
        table["name"] = list(map(self._name, [event.name for event in events]))
        if kind == Kind.API or kind in is_from_call:
            links = [(event.args or NO_ARGUMENTS).correlation for event in events]
            table["correlation"] = [
                it if type(it) is int and 0 <= it < 1 << 63 else _count(it) for it in links
            ]
        if kind not in is_gpu_work:
            self._process.pid = self._process.pid or _number(events[0].pid)
            table["track"] = list(map(self._thread, [event.tid for event in events]))
            return table
        table["start_ns"][table["start_ns"] == 0] = -1  # CUPTI's time for work it could not time.
        described = np.array([self._described(kind, event) for event in events]).T
        for column, values in zip(DESCRIBED, described, strict=True):
            table[column] = values
        return table

    def _described(self, kind: Kind, event: Event) -> tuple[int, ...]:
        """The fields in DESCRIBED, which a kernel has in common with its other launches."""
        args, builder = event.args or NO_ARGUMENTS, self._builder
        args.correlation = None
        key = _encode((kind, kind == Kind.COPY and event.name, event.pid, event.tid, args))
        if described := self._descriptions.get(key):
            return described
        if len(self._descriptions) > MAX_DESCRIPTIONS:
            self._descriptions.clear()
        device, context, number = stream = _stream(event)
        gpu = builder.gpus[Gpu(number=device)]
        track = builder.tracks[Track(gpu=gpu, context=context, stream=number)]
        self._streams[stream] = track
        size, detail = _count(args.bytes), ABSENT
        peer, tag = _small_count(args.from_device), _small_count(args.to_device)
        variant, flags = _copy_facts(str(event.name)) if kind == Kind.COPY else (0, 0)
        if kind == Kind.KERNEL:
            size, detail = _nccl_bytes(args), builder.shapes[_shape(args)]
            if args.collective is not None:
                variant, flags = _operation(args), Flag.NCCL
                tag = _small_count(args.sequence)
        described = self._descriptions[key] = track, size, detail, peer, tag, flags, variant
        return described


class _Wait(NamedTuple):
    #: Streams; the second is empty if it is a thread that waits.
    awaited: tuple[int | None, ...]
    waiting: tuple[int | None, ...]
    start_ns: int
    duration_ns: int
    #: Of the call that waited, and of the one that recorded its event.
    correlation: int
    record: int


def _wait(event: Event) -> _Wait | None:
    args, own = event.args or NO_ARGUMENTS, _stream(event)
    of_event = *own[:2], _number(args.wait_on_stream)
    streams = {
        "Stream Sync": (own, ()),
        "Event Sync": (of_event, ()),
        "Stream Wait Event": (of_event, own),
    }.get(str(event.name))
    times = _ns(event.ts), _ns(event.dur)
    if not streams or min(times) < 0:
        return None
    return _Wait(*streams, *times, _count(args.correlation), _count(args.record_correlation))


def _stream(event: Event) -> tuple[int | None, ...]:
    """Device, context and stream."""
    args = event.args or NO_ARGUMENTS
    device = event.pid if args.device is None else args.device
    stream = event.tid if args.stream is None else args.stream
    context = args.in_context if args.context is None else args.context
    return _number(device), _number(context), _number(stream)


def _nanoseconds(microseconds: list[int | Decimal | None]) -> list[int] | Integers:
    if set(map(type, microseconds)) == {int}:
        with suppress(OverflowError):
            return np.array(microseconds, np.int64).clip(-1, LATEST_US) * 1000
    return list(map(_ns, microseconds))


def _ns(microseconds: int | Decimal | None) -> int:
    """Negative, and so impossible, if it is missing or absurd."""
    try:
        if microseconds is not None and 0 <= microseconds < LATEST_US:
            return round(microseconds * 1000)
    except ArithmeticError:  # Not a number.
        pass
    return -1


def _number(value: object) -> int | None:
    """From 7, "7" or "stream 7"."""
    if isinstance(value, str):
        digits = re.fullmatch(r"(?:[A-Za-z ]*)(-?\d{1,18})", value)
        return int(digits[1]) if digits else None
    return value if isinstance(value, int) and abs(value) < 1 << 63 else None


def _count(value: object) -> int:
    number = _number(value)
    return ABSENT if number is None or number < 0 else number


def _small_count(value: object) -> int:
    return _count(value) if _count(value) < 1 << 31 else ABSENT


def _shape(args: Arguments) -> Shape:
    def triple(value: object) -> tuple[int, int, int] | None:
        match value:
            case [int(x), int(y), int(z)] if max(abs(x), abs(y), abs(z)) < 1 << 32:
                return x, y, z
        return None

    return Shape(
        grid=triple(args.grid),
        block=triple(args.block),
        registers=_number(args.registers),
        shared_bytes=_number(args.shared),
        occupancy=args.occupancy / 100 if isinstance(args.occupancy, int) else None,
        group=None if args.collective is None else f"{args.group} {args.group_ranks}",
    )


def _nccl_bytes(args: Arguments) -> int:
    elements, width = _count(args.elements), ELEMENT_BYTES.get(str(args.dtype))
    return elements * width if width and 0 <= elements < 1 << 56 else ABSENT


def _operation(args: Arguments) -> Operation:
    name = str(args.collective).lower().replace("_", "")
    if re.search("send|recv", name):
        return Operation.NONE
    everyone = re.search("allreduce|allgather|reducescatter|barrier", name)
    return Operation.ALL_TO_ALL if everyone and _count(args.elements) > 0 else Operation.COLLECTIVE


def _copy_facts(name: str) -> tuple[int, int]:
    """Direction and flags from a name such as "Memcpy HtoD (Pinned -> Device)"."""
    sides = re.search(r"\b[HDAP]to[HDAP]\b", name)
    # A CUDA array is device memory.
    direction = Direction.__members__.get(sides[0].replace("A", "D") if sides else "", 0)
    memory = (Flag.PAGEABLE, Flag.PINNED, Flag.MANAGED)
    return direction, sum(flag for flag in memory if flag.name.title() in name)
