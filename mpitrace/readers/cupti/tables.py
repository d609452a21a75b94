"""Reads CUPTI's kernels, copies and memsets, which nvprof and Nsight Systems store alike."""

from collections.abc import Callable
from functools import cache

from mpitrace.model.layout import ABSENT, Direction, Flag, Kind
from mpitrace.model.metadata import Shape
from mpitrace.readers.building.builder import RecordingBuilder
from mpitrace.readers.cupti.database import Database, known

PREFIX = "CUPTI_ACTIVITY_KIND_"

#: By `copyKind`. A CUDA array is device memory; from 11 on, unified memory is migrated.
DIRECTIONS = {
    **dict.fromkeys((1, 3, 11), Direction.HtoD),
    **dict.fromkeys((2, 4, 12), Direction.DtoH),
    **dict.fromkeys((5, 6, 7, 8, 13), Direction.DtoD),
    9: Direction.HtoH,
    10: Direction.PtoP,
}
FIRST_MIGRATION = 11
#: By `srcKind` and `dstKind`, counted from that of pageable memory.
MEMORY = {0: Flag.PAGEABLE, 1: Flag.PINNED, 4: Flag.MANAGED, 6: Flag.MANAGED}

_WORK = "start end correlationId globalPid deviceId contextId streamId"
_SHAPE = "gridX gridY gridZ blockX blockY blockZ registersPerThread"
_SHAPE += " staticSharedMemory dynamicSharedMemory"

#: From a process, device, context and stream to that process's builder and the stream's track.
Streams = Callable[[int, int, int, int], tuple[RecordingBuilder, int]]


def add_kernels(
    database: Database, table: str, streams: Streams, names: str, name_of: Callable[..., str]
) -> None:
    """`name_of` gets the values of the columns in `names`."""

    @cache
    def shape(builder: RecordingBuilder, figures: tuple[int, ...]) -> int:
        x, y, z, u, v, w, registers, static, dynamic = figures
        found = Shape(
            grid=None if min(x, y, z) < 0 else (x, y, z),
            block=None if min(u, v, w) < 0 else (u, v, w),
            registers=known(registers),
            shared_bytes=None if min(static, dynamic) < 0 else static + dynamic,
            static_shared_bytes=known(static),
            dynamic_shared_bytes=known(dynamic),
        )
        return builder.shapes[found]

    for row in database.rows(PREFIX + table, f"{_WORK} {_SHAPE} {names}"):
        builder, track = streams(*row[3:7])
        name, detail = name_of(*row[16:]), shape(builder, row[7:16])
        builder.add(Kind.KERNEL, name, track, *_times(row), correlation=row[2], detail=detail)


def add_copies(database: Database, table: str, streams: Streams, pageable: int) -> None:
    columns = f"{_WORK} bytes copyKind srcKind dstKind srcDeviceId dstDeviceId"
    for row in database.rows(PREFIX + table, columns):
        builder, track = streams(*row[3:7])
        size, kind, source, target = row[7:11]
        direction = DIRECTIONS.get(kind, Direction.UNKNOWN)
        gpus = row[11:] if direction == Direction.PtoP else (ABSENT, ABSENT)
        from_gpu, to_gpu = (it if 0 <= it < 1 << 31 else ABSENT for it in gpus)
        flags = MEMORY.get(source - pageable, 0) | MEMORY.get(target - pageable, 0)
        builder.add(
            Kind.COPY,
            f"Memcpy {direction.name}" if direction else "Memcpy",
            track,
            *_times(row),
            size=max(size, ABSENT),
            correlation=row[2] or ABSENT,  # No call launches a migration.
            peer=from_gpu,
            tag=to_gpu,
            flags=Flag.MANAGED if kind >= FIRST_MIGRATION else flags,
            variant=direction,
        )


def add_memsets(database: Database, streams: Streams) -> None:
    for row in database.rows(PREFIX + "MEMSET", f"{_WORK} bytes"):
        builder, track = streams(*row[3:7])
        size = max(row[7], ABSENT)
        builder.add(Kind.MEMSET, "Memset", track, *_times(row), size=size, correlation=row[2])


def _times(row: tuple[int, ...]) -> tuple[int, int]:
    """Start and duration; an impossible one where CUPTI gave 0 for work that it could not time."""
    start, end = row[:2]
    return start, end - start if start not in (0, ABSENT) else -1
