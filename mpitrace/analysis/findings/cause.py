"""A cause: some ranks, one piece of code, and a change to it. Replay makes a finding of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpitrace.analysis.budget.categories import Category, among
from mpitrace.analysis.budget.naming import codes_of
from mpitrace.analysis.findings.marks.mark import Mark
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.columns.frames import Frame
from mpitrace.model.events import Integers, Mask
from mpitrace.model.layout import ABSENT, Wait
from mpitrace.model.metadata import Row


def _is_one_of(values: Integers, few: Integers) -> Mask:
    return values == few[0] if len(few) == 1 else np.isin(values, few)


class Filter(NamedTuple):
    """Picks the same things from a slice's segments as from the rows of the whole run's path."""

    categories: tuple[Category, ...] = tuple(Category)
    #: A segment must have all of these.
    marks: Mark = Mark.IN_WINDOW
    #: By track; None for all.
    tracks: Mask | None = None
    #: It must have one of these, and none of the next.
    labels: Integers | None = None
    other_labels: Integers | None = None
    codes: Integers | None = None

    def matches(self, run_index: RunIndex, segments: Frame) -> Mask:
        found = among(segments["category"], *self.categories)
        found &= segments["marks"] & int(self.marks) == int(self.marks)
        if self.tracks is not None:
            found &= self.tracks.take(segments["track"])
        if self.labels is not None:
            found &= _is_one_of(segments["label"], self.labels)
        if self.other_labels is not None:
            found &= ~_is_one_of(segments["label"], self.other_labels)
        if self.codes is not None:
            found &= np.isin(codes_of(run_index, segments), self.codes)
        return found


class Shorten(NamedTuple):
    """Takes this share off the matching segments, also where they are not on the path."""

    segments: Filter
    share: float = 1.0


class Spread(NamedTuple):
    """While the cause keeps others waiting, these ranks share the work."""

    ranks: Mask


class StopWaiting(NamedTuple):
    """Removes edges of one kind: those to these tracks, or those of the calls with this name."""

    kind: Wait
    cause_tracks: Mask | None = None
    name: int = ABSENT
    site: int = ABSENT


class OwnGpus(NamedTuple):
    """Processes neither queue behind each other nor are time-sliced."""


Change = Shorten | Spread | StopWaiting | OwnGpus


class Lateness(NamedTuple):
    """The path's segments during which others wait, and the share of them that is this cause's."""

    segments: Filter
    share: float


@dataclass
class Cause:
    kind: str
    #: The path's segments that it owns, and their cost.
    owned: Filter
    cost_ns: float
    #: Whether that matters once the ranks have first met, too.
    is_lasting: bool
    #: None for all ranks that the change touches.
    ranks: list[int] | None
    site: Row | None
    #: What happens, given the words for its ranks and for the waiting that they cause.
    describe: Callable[[str, str], str]
    #: The change, and the same in words, to be followed by "would gain".
    change: Change
    remedy: str
    advice: str
    lateness: Lateness | None = None
    #: The part of `owned` that its sentence names first, if that is not all of it.
    foremost: Filter | None = None
