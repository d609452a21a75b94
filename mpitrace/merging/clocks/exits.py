"""A likely reading for clocks that the constraints leave loose: all leave a collective together.

A rank that is late to every collective proves little about anybody's clock, and the middle of what
remains possible would hide half of its delay. This chooses within the limits and never moves them.
"""

from typing import NamedTuple

import numpy as np

from mpitrace.columns.grouping import rows_by_group
from mpitrace.merging.clocks.brackets import Brackets
from mpitrace.merging.clocks.corrections import Domain
from mpitrace.model.events import Floats, Table

#: Members leave a collective up to about this far apart.
SKEW_NS = 25_000
LEAST_EXITS, EXITS_PER_POINT = 5, 32


class Likely(NamedTuple):
    readings: Floats
    #: How far off they may be.
    doubt_ns: float

    def distance_ns(self, readings: Floats) -> float:
        return float(np.abs(self.readings - readings).mean())


def _likely_readings(reference: Floats, own: Floats, knots: Floats) -> Likely | None:
    """What a clock read at the reference's knots, from the two clocks' times for the same exits."""
    if len(own) < LEAST_EXITS:
        return None
    order = np.argsort(reference)
    times, gaps, half = reference[order], (own - reference)[order], len(own) // 2
    # Medians throughout, since any one rank may be held up on its way out.
    drift = np.median((gaps[half:] - gaps[:-half]) / (times[half:] - times[:-half]).clip(min=1))
    gaps -= drift * times
    points = max(len(gaps) // EXITS_PER_POINT, 1)
    used = slice(len(gaps) // points * points)
    at, rests = (np.median(it[used].reshape(points, -1), axis=1) for it in (times, gaps))
    scatter_ns = np.median(np.abs(gaps - np.interp(times, at, rests)))
    return Likely(
        knots * (1 + drift) + np.interp(knots, at, rests), SKEW_NS + 4 * float(scatter_ns)
    )


def likely_by_domain(domains: list[Domain], exits: Table, brackets: Brackets) -> dict[int, Likely]:
    """For the domains of which the exits tell more than the limits do."""
    found = {}
    for number, rows in enumerate(rows_by_group(exits["after"], len(domains))):
        width_ns = (brackets.latest[number] - brackets.earliest[number]).mean()
        if brackets.proven[number] and width_ns > SKEW_NS:
            reference = (exits["before_ns"][rows] - domains[0].start_ns).astype(np.float64)
            own = (exits["after_ns"][rows] - domains[number].start_ns).astype(np.float64)
            likely = _likely_readings(reference, own, brackets.knots)
            if likely and width_ns > likely.doubt_ns:
                found[number] = likely
    return found


def better_readings(
    brackets: Brackets, likely: dict[int, Likely], simplest: Floats
) -> Floats | None:
    """None if the simplest readings are about as likely."""
    if all(it.distance_ns(simplest[number]) <= it.doubt_ns for number, it in likely.items()):
        return None
    readings = brackets.middle
    for number, it in likely.items():
        readings[number] = it.readings
    return np.maximum.accumulate(readings.clip(brackets.earliest, brackets.latest), axis=1)
