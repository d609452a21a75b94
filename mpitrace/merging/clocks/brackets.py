"""The latest and the earliest that every clock can have read at chosen moments of the reference.

A constraint from A to B limits how late B's clock can be, given A's, and how early A's can be,
given B's. Following these limits from the reference, as in a shortest-path search, brackets every
clock that traffic reaches in both directions.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mpitrace.merging.clocks.envelope import Envelope, Points
from mpitrace.model.events import Floats

#: Improvements smaller than this end the search.
SETTLED_NS = 0.25


class Edge(NamedTuple):
    """The tightest constraints from one domain to another, in time since each one's start."""

    before: Floats
    after: Floats

    @property
    def gaps(self) -> Floats:
        return self.after - self.before


Edges = dict[tuple[int, int], Edge]
#: By domain: its neighbours, each with the most by which their readings can differ at a reading.
Limits = dict[int, list[tuple[int, Callable[[Floats], Floats | float]]]]


class ContradictionError(Exception):
    """No clocks satisfy all the constraints."""


@dataclass
class Network:
    later: Limits = field(default_factory=lambda: defaultdict(list))
    earlier: Limits = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def drifting(cls, edges: Edges, slack_ns: float) -> "Network":
        def points(times: Floats, gaps: Floats) -> Points:
            order = np.argsort(times, kind="stable")
            return times[order], gaps[order]

        network, nothing = cls(), Edge(np.empty(0), np.empty(0))
        for (source, target), edge in edges.items():
            back = edges.get((target, source), nothing)
            gaps, floors = edge.gaps + slack_ns, -back.gaps - slack_ns
            by_source = Envelope(points(edge.before, gaps), points(back.after, floors))
            by_target = Envelope(points(edge.after, gaps), points(back.before, floors))
            network.later[source].append((target, by_source))
            network.earlier[target].append((source, by_target))
        return network

    @classmethod
    def steady(cls, gaps: dict[tuple[int, int], float]) -> "Network":
        """As if no clock drifted."""
        network = cls()
        for (source, target), gap in gaps.items():

            def limit(_: Floats, gap: float = gap) -> float:
                return gap

            network.later[source].append((target, limit))
            network.earlier[target].append((source, limit))
        return network


class Brackets:
    """`by_wall` is what each domain reads, going by wall clocks, when the reference reads 0."""

    def __init__(
        self, network: Network, knots: Floats, by_wall: Floats, rough: bool = False
    ) -> None:
        """If `rough`, the search keeps the first limit that it finds, and not the tightest."""
        self.network, self.knots, self._rough = network, knots, rough
        self.latest = np.full((len(by_wall), len(knots)), np.inf)
        self.earliest = -self.latest
        #: Whether traffic alone ties a domain to the reference.
        self.proven = np.zeros(len(by_wall), np.bool_)
        for anchor, offset in enumerate(by_wall):
            if np.isfinite(self.latest[anchor, 0] - self.earliest[anchor, 0]):
                continue
            # Where traffic leaves a clock free, its wall clock decides, as far as traffic allows.
            readings = (knots + offset).clip(self.earliest[anchor] + 4, self.latest[anchor] - 4)
            self.latest[anchor] = self.earliest[anchor] = readings
            self._spread(anchor, network.later, self.latest, 1)
            self._spread(anchor, network.earlier, self.earliest, -1)
            if anchor == 0:
                self.proven = np.isfinite(self.latest[:, 0] - self.earliest[:, 0])

    @property
    def middle(self) -> Floats:
        return (self.latest + self.earliest) / 2

    def _spread(self, anchor: int, edges: Limits, limits: Floats, sign: int) -> None:
        waiting, queued, visits = deque([anchor]), {anchor}, Counter[int]()
        while waiting:
            domain = waiting.popleft()
            queued.remove(domain)
            visits[domain] += 1
            crossed = (self.earliest[domain] > self.latest[domain] + SETTLED_NS).any()
            if crossed or visits[domain] > len(limits) + 8:
                raise ContradictionError
            for neighbour, most in edges.get(domain, ()):
                if self._rough and np.isfinite(limits[neighbour, 0]):
                    continue
                implied = limits[domain] + sign * most(limits[domain])
                tighter = sign * (limits[neighbour] - implied) > SETTLED_NS
                if tighter.any():
                    np.copyto(limits[neighbour], implied, where=tighter)
                    if neighbour not in queued:
                        waiting.append(neighbour)
                        queued.add(neighbour)
