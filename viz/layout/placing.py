"""Sorts events into lanes, stacks them there, and sums them up for the overview."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import rows_by_group
from mpitrace.model.events import Integers
from mpitrace.model.kinds import KIND_SLOTS
from mpitrace.model.layout import ABSENT
from mpitrace.viz.layout.lanes import ROLE_OF_KIND, Lane, Role
from mpitrace.viz.layout.stacking import Stacker
from mpitrace.viz.overview.grid import Grid
from mpitrace.viz.overview.overlap import Instants
from mpitrace.viz.overview.strips import Covered, Strip, cover, runs_by_key

#: Levels of nested ranges that the overview shows.
MAX_RANGE_STRIPS = 8
_ROLES = np.array([ROLE_OF_KIND.get(kind, 0) for kind in range(256)], np.uint8)
_ROLE_SLOTS = max(Role) + 1


class _Growing:
    def __init__(self, lane: Lane, bins: int) -> None:
        self.lane, self.stacker, self.strips = lane, Stacker(), [Strip(bins)]


class Placer:
    """Takes the events of consecutive processes, a batch at a time."""

    def __init__(self, grid: Grid) -> None:
        self.instants = Instants(grid.shared_gpus, grid.shared_bins)
        self._grid = grid
        #: By process, and then by role and source.
        self._open: dict[int, dict[tuple[int, int], _Growing]] = {}

    def add(self, events: Frame) -> None:
        """Gives each event its `depth` in its own lane and its `gpu_depth` in its GPU's."""
        roles, tracks = _ROLES.take(events["kind"]), events["track"]
        events["depth"], events["gpu_depth"] = np.zeros((2, len(events)), np.uint8)
        events["content"] = events["name"] * np.uint32(KIND_SLOTS) + events["kind"]
        keys = tracks * np.uint32(_ROLE_SLOTS) + roles
        rows, counts, leaders = runs_by_key(keys, np.flatnonzero(roles != 0))
        lanes = self._lanes(events["process"][leaders], roles[leaders].astype(int), tracks[leaders])
        self._place(events, "depth", lanes, rows, counts)

        work = np.flatnonzero(roles == Role.STREAM.value)
        gpu_of_track = self._grid.gpu_of_track
        work = work[gpu_of_track.take(tracks[work]) != ABSENT]
        if len(work):
            gpus = gpu_of_track.take(tracks[work])
            keys = events["process"][work].astype(np.int64) * (gpus.max() + 1) + gpus
            among, counts, leaders = runs_by_key(keys, np.arange(len(work)))
            processes, gpus = events["process"][work[leaders]], gpus[leaders]
            lanes = self._lanes(processes, np.full(len(gpus), Role.GPU), gpus)
            if covered := self._place(events, "gpu_depth", lanes, work[among], counts):
                self._share(covered, lanes, gpus, counts)

    def finish_before(self, stop_process: int) -> Iterator[list[tuple[Lane, list[Strip]]]]:
        """The lanes of each process that has no more events."""
        for process in sorted(it for it in self._open if it < stop_process):
            lanes = self._open.pop(process)
            for growing in lanes.values():
                growing.lane.rows = growing.stacker.rows
            yield [(lanes[key].lane, lanes[key].strips) for key in sorted(lanes)]

    def _lanes(self, processes: Integers, roles: Integers, sources: Integers) -> list[_Growing]:
        found = []
        for process, role, source in np.array([processes, roles, sources], np.int64).T.tolist():
            lanes = self._open.setdefault(process, {})
            if (role, source) not in lanes:
                lane = Lane(role, process, source)
                lanes[role, source] = _Growing(lane, self._grid.bins[process])
            found.append(lanes[role, source])
        return found

    def _place(
        self, events: Frame, field: str, lanes: list[_Growing], rows: Integers, counts: Integers
    ) -> Covered | None:
        """`rows` has `counts` events for each of the lanes in turn."""
        if not lanes:
            return None
        starts, stops = events["start_ns"].take(rows), counts.cumsum()
        ends = starts + np.maximum(events["duration_ns"].take(rows), 1)
        content = events["content"].take(rows)
        collides = np.append(starts[1:] < ends[:-1], False)
        collides[stops - 1] = False
        firsts = stops - counts
        facts = [firsts, stops, starts[firsts], ends[stops - 1]]
        facts.append(np.logical_or.reduceat(collides, firsts))

        strips: list[Strip] = []
        strip_counts: list[int] = []
        for growing, row in zip(lanes, np.array(facts).T.tolist(), strict=True):
            first, stop, start_ns, end_ns, overlaps = row
            if overlaps or not growing.stacker.place_in_line(start_ns, end_ns):
                own = slice(first, stop)
                depths = growing.stacker.place(starts[own], ends[own])
                events[field][rows[own]] = depths
                if growing.lane.role == Role.RANGE:
                    by_strip = _by_strip(growing, depths)
                    order = np.concatenate([at for _, at in by_strip])
                    for column in starts, ends, content:
                        column[own] = column[own][order]
                    strips += [strip for strip, _ in by_strip]
                    strip_counts += [len(at) for _, at in by_strip]
                    continue
            strips.append(growing.strips[0])
            strip_counts.append(stop - first)
        return cover(strips, np.array(strip_counts), self._grid.period, starts, ends, content)

    def _share(
        self, covered: Covered, lanes: list[_Growing], gpus: Integers, counts: Integers
    ) -> None:
        bins = np.array([len(growing.strips[0].busy) for growing in lanes])
        shared = np.flatnonzero(np.repeat(np.isin(gpus, self._grid.shared_gpus), counts))
        lane = np.repeat(np.arange(len(lanes)), counts)[shared]
        shifts, bins = covered.shifts[lane], bins[lane]
        lefts, rights = ((it[shared] + shifts) / bins for it in (covered.lefts, covered.rights))
        self.instants.add(gpus[lane], lefts, rights)


def _by_strip(ranges: _Growing, depths: NDArray[np.uint8]) -> list[tuple[Strip, Integers]]:
    """Groups nested ranges by depth, one strip each. Those too deep to show get a dummy strip."""
    bins = len(ranges.strips[0].busy)
    while len(ranges.strips) < min(ranges.stacker.rows, MAX_RANGE_STRIPS):
        ranges.strips.append(Strip(bins))
    levels = rows_by_group(np.minimum(depths, MAX_RANGE_STRIPS), MAX_RANGE_STRIPS + 1)
    return [(it, at) for it, at in zip([*ranges.strips, Strip(1)], levels, strict=False) if len(at)]
