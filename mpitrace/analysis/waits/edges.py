"""An edge of the run's graph: one track cannot go on until another has got to some moment."""

from enum import IntEnum

import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.model.events import WAIT, Integers
from mpitrace.model.layout import ABSENT, Wait

#: A wait as the passes hand it on.
FOUND_WAIT = np.dtype([*WAIT.descr, ("drain", "u1")])
#: Had a call not drained its device's queue, the host's work could have run beside the device's.
#: That is held against the call for this many times as long as it waited; beyond that, the host is
#: simply the slower of the two.
DRAIN_REACH = 2


class Drain(IntEnum):
    """Whether a wait for a device let its queue run empty."""

    NONE = 0
    SYNCHRONISE = 1
    #: In a call that does not look like a synchronise, such as a copy.
    HIDDEN = 2


def edges(
    kind: Wait,
    *,
    rows: Integers,
    tracks: Integers,
    ready_ns: Integers,
    cause_tracks: Integers,
    cause_ns: Integers,
    keys: Integers | None = None,
    last_ns: Integers | None = None,
) -> Frame:
    """From `ready_ns`, each of `tracks` needed only its cause. If that came later, it waited.

    `rows` are the calls or the work that would wait, or -1. An edge whose ends may lie in different
    slices has a key, unique within its kind, and a time after which it is no longer needed.
    """
    return Frame(
        kind=np.full(len(rows), kind, np.int32),
        row=rows,
        track=tracks,
        ready_ns=ready_ns,
        cause_track=cause_tracks,
        cause_ns=cause_ns,
        key=np.full(len(rows), ABSENT) if keys is None else keys,
        last_ns=cause_ns if last_ns is None else last_ns,
    )
