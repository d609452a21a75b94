"""Says in words what a thread or stream was doing."""

from typing import NamedTuple

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.model.events import Integers
from mpitrace.model.kinds import KIND_SLOTS, KINDS
from mpitrace.model.layout import ABSENT, Direction, Kind
from mpitrace.text.names import short_name

#: Labels for time in which a track has no event.
HOST_WORK, LAUNCH, UNRECORDED = range(3)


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
    UNRECORDED: Label("unrecorded", "before its first event"),
}


def label_numbers(activity: Activity, rows: Integers, moments: Integers) -> Integers:
    """Equal for events of one kind and name; a row of -1 is a laid-out moment without an event."""
    tracks = activity.lanes(moments)
    run_index = activity.run_index
    numbers = np.where(run_index.gpu_of_track[tracks] == ABSENT, HOST_WORK, LAUNCH) * KIND_SLOTS
    starts = run_index.start_of_process[run_index.process_of_track[tracks]]
    numbers[activity.times(moments) < starts] = UNRECORDED * KIND_SLOTS
    numbers[rows != ABSENT] = event_labels(activity, rows[rows != ABSENT])
    return numbers


def event_labels(activity: Activity, rows: Integers) -> Integers:
    kinds = activity.kind[rows]
    return (
        np.where(kinds == Kind.COPY, activity.variant[rows], activity.name[rows]) * KIND_SLOTS
        + kinds
    )


def kinds_of(labels: Integers) -> Integers:
    """0 for time without an event."""
    return labels % KIND_SLOTS


def label_of(names: list[str], number: int) -> Label:
    key, kind = divmod(number, KIND_SLOTS)
    if not kind:
        return _WITHOUT_EVENT[key]
    if kind == Kind.COPY:
        return Label("copy", Direction(key).name if key else "unknown")
    return Label(KINDS[Kind(kind)].key, names[key])
