"""The marks that a segment can have."""

from enum import IntFlag, auto
from typing import NamedTuple

from mpitrace.analysis.slices.aggregates import Partials
from mpitrace.model.events import Integers


class Mark(IntFlag):
    #: Between MPI_Init and MPI_Finalize; and also after the ranks first met.
    IN_WINDOW = auto()
    SETTLED = auto()
    THROTTLED = auto()
    CONTENDED = auto()
    STAGED = auto()
    ROUND_TRIP = auto()
    PAGEABLE = auto()
    SMALL_COPY = auto()
    LAUNCH_BOUND = auto()
    #: The process's devices have no work; and that for a long gap.
    DEVICE_IDLE = auto()
    LONG_GAP = auto()
    #: Host work that could have overlapped with the device work that a call has just waited for.
    #: The call is a plain synchronise, or one that does not look like it, such as a copy.
    AFTER_SYNC = auto()
    AFTER_HIDDEN_SYNC = auto()
    #: Another rank waits for this one: in any call, or for its send, or for its receive.
    AWAITED = auto()
    LATE_SENDER = auto()
    LATE_RECEIVER = auto()
    #: Several wait for its messages at once.
    BY_SEVERAL = auto()
    #: Three quarters of the ranks are waiting.
    MOST_WAIT = auto()


class Marked(NamedTuple):
    """A set of time, and the lane in which each track lies in it."""

    spans: Integers
    lane_of_track: Integers


class Pattern(NamedTuple):
    times: dict[Mark, Marked]
    partials: Partials
