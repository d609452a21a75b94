"""The keys of a Kineto trace that we use, and how its JSON is parsed a part at a time."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, TextIO

import msgspec
from msgspec import Meta, Struct, field

from mpitrace.errors import MpitraceError
from mpitrace.model.metadata import Rank, Size
from mpitrace.readers.building.builder import LATEST_NS

#: The file is parsed in parts of about this many characters, each cut between two events.
PART_CHARACTERS = 1 << 20
MAX_EVENT_CHARACTERS = 64 << 20


class Arguments(Struct, gc=False, omit_defaults=True):
    """Any type is accepted, since events that we pass over use these keys in their own ways."""

    device: Any = None
    context: Any = None
    stream: Any = None
    correlation: Any = None
    bytes: Any = None
    grid: Any = None
    block: Any = None
    registers: Any = field(default=None, name="registers per thread")
    shared: Any = field(default=None, name="shared memory")
    occupancy: Any = field(default=None, name="est. achieved occupancy %")
    collective: Any = field(default=None, name="Collective name")
    elements: Any = field(default=None, name="In msg nelems")
    dtype: Any = None
    group: Any = field(default=None, name="Process Group Name")
    group_ranks: Any = field(default=None, name="Process Group Ranks")
    sequence: Any = field(default=None, name="Seq")
    #: Of a peer copy, which has no `context`.
    from_device: Any = field(default=None, name="fromDevice")
    to_device: Any = field(default=None, name="toDevice")
    in_context: Any = field(default=None, name="inContext")
    #: Of a wait for an event.
    wait_on_stream: Any = None
    record_correlation: Any = field(default=None, name="wait_on_cuda_event_record_corr_id")


class Event(Struct, gc=False):
    ph: str = ""
    cat: str | None = None
    name: str | int | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    #: Microseconds, with more digits than a float holds.
    ts: int | Decimal | None = None
    dur: int | Decimal | None = None
    args: Arguments | None = None


class Device(Struct):
    id: int | None = None
    name: str | None = None


class Distributed(Struct):
    rank: Rank | None = None
    world_size: Size | None = None


class Document(Struct, rename="camel"):
    trace_events: list[Event] = []
    distributed_info: Distributed | None = None
    device_properties: list[Device] = []
    compute_properties: list[Device] = []
    base_time_nanoseconds: Annotated[int, Meta(ge=0, lt=LATEST_NS)] = 0
    host_name: str | None = field(default=None, name="host_name")


def parts(path: Path, text: TextIO) -> Iterator[Document]:
    """Parses the file as a series of smaller documents, so that memory does not grow with it."""
    decode = msgspec.json.Decoder(Document).decode
    unparsed = text.read(PART_CHARACTERS)
    try:
        while more := text.read(max(PART_CHARACTERS, len(unparsed))):
            if len(unparsed) > MAX_EVENT_CHARACTERS:
                limit = f"{MAX_EVENT_CHARACTERS:,} characters"
                raise MpitraceError(f"{path} is damaged, or has an event of over {limit}")
            for cut in _likely_cuts(unparsed):
                try:
                    part = decode(unparsed[: cut.start() + 1] + "]}")
                except msgspec.ValidationError:
                    raise
                except msgspec.DecodeError:
                    continue  # The cut fell inside an event or a string.
                yield part
                unparsed = '{"traceEvents":[{' + unparsed[cut.end() :]
                break
            unparsed += more
        yield decode(unparsed)
    except msgspec.ValidationError as error:
        raise MpitraceError(f"{path} is not a valid Kineto trace ({error})") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise MpitraceError(f"{path} is damaged or cut short ({error})") from error


def _likely_cuts(text: str) -> list[re.Match[str]]:
    """The last few places where one object of a list ends and another begins, latest first."""
    events = text.find('"traceEvents"')
    if events < 0:
        return []
    between = re.compile(r"\}\s*,\s*\{")
    cuts = list(between.finditer(text, max(events, len(text) - (1 << 13))))
    cuts = cuts if len(text) < 1 << 21 and cuts else list(between.finditer(text, events))
    return [cuts[-back] for back in (1, 2, 3, 5, 9, 33, 257) if back <= len(cuts)]
