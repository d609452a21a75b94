"""Turns one slice's edges and waits into the list of actions that replay.c walks through."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.waits.detection import find_edges
from mpitrace.analysis.waits.of_mpi import arrivals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import group_ids
from mpitrace.model.events import Integers, Mask
from mpitrace.model.layout import ABSENT, Wait

_KINDS = max(Wait) + 1
#: The types that replay.c takes.
_ACTION = np.dtype(
    [
        *[(field, "<i8") for field in ("time", "value")],
        *[(field, "<i4") for field in ("track", "cause_track", "other")],
        *[("kind", "u1"), ("action", "u1")],
    ]
)


class Action(IntEnum):
    """The two ends of an edge meet in a slot; all members of a collective share one."""

    #: The track gets to the measured time `value`, which the slot's other end needs.
    SIGNAL = 0
    #: The track cannot pass the measured time `value` before the slot's signals.
    AWAIT = 1
    #: The track ends a wait of `value` ns for the track `other`.
    END_WAIT = 2


class Graph(NamedTuple):
    #: In order of `time`: `action`, `track`, `other` and `value`. Each edge's `kind` and
    #: `cause_track` serve to pick those that a change removes.
    actions: Frame
    slots: int
    #: The slots of edges that began in an earlier slice, or end in a later one: `slot`, `key`,
    #: and `last_ns`, after which no slice needs it.
    crossing: Frame

    def for_walk(self) -> "Graph":
        return self._replace(actions=self.actions.only("time", "action", "track", "other", "value"))


class _Builder:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self.actions: list[Frame] = []
        self.crossing = [Frame(slot=_NONE, key=_NONE, last_ns=_NONE)]
        self.slots = 0

    def add(
        self,
        action: Action,
        chosen: Mask,
        edges: Frame,
        others: Integers,
        values: Integers,
        times: Integers | None = None,
    ) -> None:
        found = Frame(
            **edges.only("track", "cause_track", "kind").columns, other=others, value=values
        )
        if action == Action.SIGNAL:
            found["track"] = found["cause_track"]
        found = found.compress(chosen)
        found["time"] = found["value"] if times is None else times[chosen]
        found["action"] = np.full(len(found), action, np.uint8)
        self.actions.append(found.typed(_ACTION))

    def cross(self, kind: int, chosen: Mask, slots: Integers, edges: Frame) -> None:
        keys, last_ns = edges["key"][chosen] * _KINDS + kind, edges["last_ns"][chosen]
        self.crossing.append(Frame(slot=slots[chosen], key=keys, last_ns=last_ns))

    def add_edges(self, edges: Frame) -> None:
        activity, kind = self._activity, int(edges["kind"][0])
        slots = self.slots + np.arange(len(edges))
        self.slots += len(edges)
        cause_ns, passed_ns = edges["cause_ns"], np.maximum(edges["ready_ns"], edges["cause_ns"])
        signals, awaits = activity.within(cause_ns), activity.within(passed_ns)
        keyed = edges["key"] != ABSENT
        self.cross(kind, keyed & (signals != awaits), slots, edges)
        # A cause without a key is a stream's last work. If that ended in an earlier slice, the
        # stream has been idle since, and so still has the gain that it had then.
        signals = np.where(keyed, signals, awaits)
        times = cause_ns.clip(min=activity.start_ns)
        self.add(Action.SIGNAL, signals, edges, slots, cause_ns, times)
        self.add(Action.AWAIT, awaits, edges, slots, passed_ns)

    def add_collectives(self, arrived: Frame, edges: Frame) -> None:
        activity, kind = self._activity, int(Wait.COLLECTIVE)
        slots, count = group_ids(np.append(arrived["key"], edges["key"]))
        slots += self.slots
        self.slots += count
        signalled, awaited = slots[: len(arrived)], slots[len(arrived) :]
        passed_ns = np.maximum(edges["ready_ns"], edges["cause_ns"])
        here = activity.within(arrived["ns"])
        arrived["cause_track"], arrived["kind"] = (
            arrived["track"],
            np.full(len(arrived), kind, np.int32),
        )
        self.add(Action.SIGNAL, here, arrived, signalled, arrived["ns"])
        self.add(Action.AWAIT, activity.within(passed_ns), edges, awaited, passed_ns)
        self.cross(kind, ~here | (arrived["last_ns"] >= activity.stop_ns), signalled, arrived)
        self.cross(kind, ~activity.within(edges["cause_ns"]), awaited, edges)


_NONE = np.empty(0, np.int64)


def graph_of(activity: Activity, dependencies: Frame, waits: Frame) -> Graph:
    """It holds every edge, also those at which nobody waited: after a change, somebody might."""
    builder, collectives = _Builder(activity), []
    for edges in find_edges(activity, dependencies):
        if edges["kind"][0] == Wait.COLLECTIVE:
            collectives.append(edges)
        else:
            builder.add_edges(edges)
    if collectives:
        builder.add_collectives(arrivals(activity, dependencies), Frame.joined(collectives))
    builder.add(
        Action.END_WAIT,
        activity.within(waits["end_ns"]),
        waits,
        waits["cause_track"],
        waits["end_ns"] - waits["start_ns"],
        waits["end_ns"],
    )
    actions = Frame.joined(builder.actions)
    actions = actions.take(np.argsort(actions["time"], kind="stable"))
    return Graph(actions, builder.slots, Frame.joined(builder.crossing))
