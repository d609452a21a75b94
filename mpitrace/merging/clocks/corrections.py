"""A clock, and what is added to its readings to bring them onto the reference clock."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mpitrace.model.events import Floats


class Domain(NamedTuple):
    """A clock that one or more processes share."""

    start_ns: int
    end_ns: int
    wall_offset_ns: int
    resolution_ns: int


@dataclass
class Correction:
    """Adds to a domain's times a constant `base_ns`, and a small piecewise linear "rest"."""

    base_ns: int
    origin_ns: int
    #: Readings since `origin_ns`, and the rest at each.
    readings: Floats
    rests: Floats
    bound_ns: int | None = None
    likely_ns: int | None = None
    drift_ppm: float | None = None
    reason: str | None = None
    #: By later domain: a bound between the two, where that is much tighter than their own two.
    pair_bounds_ns: dict[int, int] = field(default_factory=dict)

    def offset_at(self, reference_ns: int) -> int:
        """The correction at a moment given on the reference clock."""
        since_ns = reference_ns - self.base_ns - self.origin_ns
        return self.base_ns + round(np.interp(since_ns, self.readings + self.rests, self.rests))
