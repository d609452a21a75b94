"""Says in words what a thread or stream was doing."""

from typing import Any, NamedTuple

from mpitrace.model.kinds import KIND_SLOTS, KINDS
from mpitrace.model.layout import Direction, Kind
from mpitrace.text.names import short_name

#: Labels for time in which a track has no event.
HOST_WORK, LAUNCH, NOT_BEGUN, OVERDUE = (it * KIND_SLOTS for it in range(4))


class Label(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        if self.kind in ("kernel", "range"):
            shown = short_name(self.name) if self.kind == "kernel" else self.name
            return f"{self.kind} `{shown[:80]}`"
        return f"{self.name} copies" if self.kind == "copy" else self.name


_WITHOUT_EVENT = {
    HOST_WORK: Label("host", "host work"),
    LAUNCH: Label("launch", "launch latency"),
    NOT_BEGUN: Label("unrecorded", "before its first event"),
    OVERDUE: Label("unrecorded", "unrecorded device work"),
}


def kinds_of(labels: Any) -> Any:
    """Of one label or many; 0 for time without an event."""
    return labels % KIND_SLOTS


def label_of(names: list[str], number: int) -> Label:
    key, kind = divmod(number, KIND_SLOTS)
    if not kind:
        return _WITHOUT_EVENT[number]
    if kind == Kind.COPY:
        return Label("copy", Direction(key).name if key else "unknown")
    return Label(KINDS[Kind(kind)].key, names[key])
