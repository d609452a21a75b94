"""Reads the logs of CUDA's command-line profiler (CUDA_PROFILE=1), in key-value or CSV form."""

import csv
import re
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from typing import TextIO

from mpitrace.errors import MpitraceError
from mpitrace.model.layout import ABSENT, Direction, Flag, Kind
from mpitrace.model.metadata import Gpu, Process, Recording, Shape, Track
from mpitrace.readers.building.builder import RecordingBuilder
from mpitrace.readers.building.demangling import demangled

MAX_LINE_CHARACTERS = 1 << 17
ORDER_ONLY = (
    "order only: the log has no start times, so its work is drawn back to back "
    "(add gpustarttimestamp to CUDA_PROFILE_CONFIG)"
)

#: Other names of a column: those of early versions, and OpenCL's.
SYNONYMS = {
    "blocksize": "threadblocksize",
    "workgroupsize": "threadblocksize",
    "ndrangesize": "gridsize",
    "gridsize3d": "gridsize",
    "ndrangesize3d": "gridsize",
    "registerperthread": "regperthread",
    "regperworkitem": "regperthread",
    "stapmemperworkgroup": "stasmemperblock",
}
#: Every other column of numbers is a hardware counter.
NOT_COUNTERS = re.compile(
    r"|method|[gc]putime|occupancy|streamid|\w*timestamp|(grid|threadblock)size[xyz]?|regperthread"
    r"|(dyn|sta)smemperblock|memtransfer\w+|cacheconfig\w+|local(block|workgroup)size\w*"
)
VERSION_LINE = re.compile(r'^[ "]*#\s*(CUDA|OPENCL)_PROFILE_LOG_VERSION', re.I | re.M)
PAIR = re.compile(r"\b(\w+)=\[ ?(.*?) ?\](?=\s+\w+=|[\s,;]*$)")


def is_cuda_log(head: str) -> bool:
    lines = head.lower().splitlines()[:50]
    return any(VERSION_LINE.match(line) or _columns(line[:4096]) for line in lines)


def read_cuda_log(path: Path, text: TextIO) -> list[Recording]:
    """One recording, or several if logs were joined end to end."""
    logs = [_Log()]
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise MpitraceError(f"{path}: line {number} is over {len(line):,} characters long")
        if logs[-1].columns and VERSION_LINE.match(line):
            logs.append(_Log())
        log, is_whole = logs[-1], line.endswith(("\n", "\r"))
        try:
            if log.read(line.strip(), is_whole) and not is_whole:
                log.process.notes.append(f"{path.name} has no final line end: it may be cut short")
        except (ValueError, csv.Error) as error:
            if is_whole:
                raise MpitraceError(f"{path}: line {number} {error}") from error
            if not log.builder.names:
                raise MpitraceError(f"{path} is cut short: line {number} {error}") from error
            log.process.complete = False
            log.process.notes.append(f"{path.name} is cut short; line {number} was left out")
    if not logs[-1].columns:
        raise MpitraceError(
            f"{path} is damaged or cut short: no line names the columns method and gputime"
        )
    return [log.builder.build(path, log.process) for log in logs]


class _Log:
    def __init__(self) -> None:
        self.builder, self.process = RecordingBuilder(), Process(rank=None, sources=["cuda"])
        self.columns: list[str] = []
        self._delimiter = ","
        self._gpu = Gpu()
        self._context: int | None = None
        self._drawn_ns = 0

    def read(self, line: str, is_whole: bool) -> bool:
        """Tells whether the line was a record."""
        bare = line.strip(',;|\t" ')
        if bare.startswith("#"):
            if found := re.match(r"#\s*(?:CUDA|OPENCL)_DEVICE\s+(\d{1,9})\b\s*(.*)", bare, re.I):
                self._gpu = Gpu(number=int(found[1]), name=found[2] or None)
            elif found := re.match(r"#\s*(?:CUDA|OPENCL)_CONTEXT\s+(\d{1,9})\b", bare, re.I):
                self._context = int(found[1])
        elif header := _columns(line):
            self._start(*header)
        elif self.columns and bare and not bare.lower().startswith(("nv_warning", "sep=")):
            self._add(self._pairs(bare) if "=[" in line else self._cells(line, is_whole))
            return True
        return False

    def _start(self, delimiter: str, columns: list[str]) -> None:
        if not self.columns and "gpustarttimestamp" not in columns:
            self.process.timed = False
            self.process.notes.append(ORDER_ONLY)
        self._delimiter, self.columns = delimiter, columns

    def _pairs(self, line: str) -> dict[str, str]:
        if not line.endswith("]") or line.count("=[") > 4 * len(self.columns) + 16:
            raise ValueError("is not a series of name=[ value ]")
        return {_column(name): value.strip() for name, value in PAIR.findall(line)}

    def _cells(self, line: str, is_whole: bool) -> dict[str, str]:
        cells = next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True))
        if any(cell.strip() for cell in cells[len(self.columns) :]):
            raise ValueError(f"has {len(cells)} cells for {len(self.columns)} columns")
        record = {
            name: it
            for name, cell in zip(self.columns, cells, strict=False)
            if (it := cell.strip())
        }
        if not is_whole and "cputime" in self.columns and "cputime" not in record:
            raise ValueError("has no cputime")
        return record

    def _add(self, record: dict[str, str]) -> None:
        for needed in ("method", "gputime", "gpustarttimestamp")[: 2 + self.process.timed]:
            if not record.get(needed):
                raise ValueError(f"has no {needed}")
        builder, (kind, name, direction) = self.builder, _method(record["method"])
        duration_ns = round(self._number("gputime", record["gputime"]) * 1000)
        start_ns = self._drawn_ns
        if self.process.timed:
            start_ns = _timestamp(record["gpustarttimestamp"]) or -1
        flags = 0
        if kind == Kind.COPY:
            if record["method"].lower() == "memcopy":
                sides = {0: Direction.HtoD, 1: Direction.DtoH, None: direction}
                direction = sides.get(self._count(record, "memtransferdir"), direction)
            if direction in (Direction.HtoD, Direction.DtoH):
                memory = {0: Flag.PAGEABLE, 1: Flag.PINNED, None: 0}
                flags = memory.get(self._count(record, "memtransferhostmemtype"), 0)
            name = f"Memcpy {direction.name}" if direction else "Memcpy"
        size = None if kind == Kind.KERNEL else self._count(record, "memtransfersize")
        stream = self._count(record, "streamid")
        track = Track(gpu=builder.gpus[self._gpu], context=self._context, stream=stream)
        detail = builder.shapes[self._shape(record)] if kind == Kind.KERNEL else ABSENT
        impossible = builder.impossible_times
        builder.add(
            kind,
            name,
            builder.tracks[track],
            start_ns,
            duration_ns,
            size=ABSENT if size is None else size,
            detail=detail,
            flags=flags,
            variant=direction,
        )
        if builder.impossible_times == impossible:
            self._drawn_ns += duration_ns

    def _shape(self, record: dict[str, str]) -> Shape:
        static, dynamic = (self._count(record, f"{it}smemperblock") for it in ("sta", "dyn"))
        occupancy = record.get("occupancy")
        return Shape(
            grid=self._triple(record, "gridsize"),
            block=self._triple(record, "threadblocksize"),
            registers=self._count(record, "regperthread"),
            shared_bytes=None if static is None or dynamic is None else static + dynamic,
            static_shared_bytes=static,
            dynamic_shared_bytes=dynamic,
            occupancy=float(self._number("occupancy", occupancy)) if occupancy else None,
            counters=tuple(
                (name, float(self._number(name, value)))
                for name, value in record.items()
                if value[:1].isdecimal() and not NOT_COUNTERS.fullmatch(name)
            ),
        )

    def _triple(self, record: dict[str, str], name: str) -> tuple[int, int, int] | None:
        axes = [name + axis for axis in "xyz"]
        if name in record:
            record = dict(zip(axes, map(str.strip, re.split("[,;]", record[name])), strict=False))
        x, y, z = (self._count(record, axis) for axis in axes)
        return None if x is None else (x, y or 1, z or 1)

    def _count(self, record: dict[str, str], name: str) -> int | None:
        if not record.get(name):
            return None
        text = record[name]
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text) or (number := self._number(name, text)) % 1:
            raise ValueError(f"has {name} {text[:40]!r}, which is not a plain whole number")
        return int(number) if number >= 0 else None

    def _number(self, name: str, text: str) -> Decimal:
        # Spreadsheets that separate cells by semicolons write a decimal comma.
        plain = text.replace(",", ".") if self._delimiter != "," else text
        if not re.fullmatch(
            r"[-+]?(\d{1,18}\.?|\d{0,18}\.\d{1,18}|\d(\.\d+)?[eE][-+]?[01]?\d)", plain
        ):
            raise ValueError(
                f"has {name} {text[:40]!r}, which is not a plain number such as 84.512"
            )
        return Decimal(plain)


def _timestamp(text: str) -> int:
    if not re.fullmatch(r"(0x)?[0-9a-f]{1,16}", text, re.I):
        raise ValueError(
            f"has gpustarttimestamp {text[:40]!r}, which is not hexadecimal; "
            "a spreadsheet must keep that column as text"
        )
    return int(text, 16)


def _columns(line: str) -> tuple[str, list[str]] | None:
    """The delimiter and the names, if this is the line that names the columns."""
    if "=[" in line or not re.search("gpu[ _-]?time", line, re.I):
        return None
    for delimiter in ",;\t|":
        names = [_column(name) for name in line.split(delimiter)]
        if {"method", "gputime"} <= set(names):
            return delimiter, names
    return None


@cache
def _column(written: str) -> str:
    """The profiler's own name for a column, as for "Grid Size X"; a counter keeps its name."""
    written = written.strip('" ').lower()
    name = re.sub("[ _-]", "", written)
    stem, axis = (name[:-1], name[-1]) if name.endswith(("sizex", "sizey", "sizez")) else (name, "")
    name = SYNONYMS.get(stem, stem) + axis
    return name if NOT_COUNTERS.fullmatch(name) else written.replace(" ", "_")


@cache
def _method(method: str) -> tuple[Kind, str, Direction]:
    copy = r"memcopy|memcpy(?:[23]D)?(?:([HDAP])to([HDAP])\w*|Peer\w*|async)?"
    if found := re.fullmatch(copy, method, re.I):
        sides = "to".join(side.upper().replace("A", "D") for side in found.groups(""))
        sides = "PtoP" if "peer" in method.lower() else sides
        return Kind.COPY, method, Direction.__members__.get(sides, Direction.UNKNOWN)
    if re.fullmatch(r"memset(\d+\w*|async)?", method, re.I):
        return Kind.MEMSET, method, Direction.UNKNOWN
    return Kind.KERNEL, demangled(method), Direction.UNKNOWN
