"""Runs the matching over all buckets: once for the clocks' constraints, and once for the tables."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from mpitrace.merging.assembly import Assembly, Matched, match_bucket
from mpitrace.merging.clocks.constraints import (
    CONSTRAINT,
    Constraints,
    exits_of,
    from_collectives,
    from_messages,
    thinned,
)
from mpitrace.merging.index import Plan
from mpitrace.merging.match.matching import Bucket, Faults, match_collectives, match_messages
from mpitrace.merging.match.nccl import Group, pair_group
from mpitrace.merging.notices import Tally
from mpitrace.merging.scan.linking import Linked
from mpitrace.merging.scan.scanning import Scan
from mpitrace.model.events import Table, joined
from mpitrace.model.metadata import Communicator
from mpitrace.parallel.batches import offsets_of
from mpitrace.parallel.progress import Step
from mpitrace.parallel.spill import Scattered, Stored
from mpitrace.parallel.workers import Workers
from mpitrace.text.units import runs_of

Result = TypeVar("Result")
Total = TypeVar("Total")

#: Beyond about so many, constraints that others imply are dropped before the clocks are fitted.
KEPT_CONSTRAINTS = 1 << 18


class Pairing:
    def __init__(self, scan: Scan, linked: list[Linked], workers: Workers) -> None:
        """Adds NCCL's groups to the scan's communicators."""
        self._scan, self._workers = scan, workers
        self._faults: Faults = {}
        self.tally = Tally(sum(it.sends for it in linked), sum(it.receives for it in linked))
        self._turns = np.zeros(len(scan.definitions.communicators), np.int64)
        for lot in linked:
            np.maximum.at(
                self._turns, np.array(list(lot.turns), int), list(lot.turns.values()) or 0
            )
        filed = [[part for lot in linked for part in lot.filed[at]] for at in range(3)]
        filed[2] += self._pair_nccl(linked)
        count = len(scan.plan.pieces)
        gathered = (
            it.gather(parts, count) for it, parts in zip(scan.operations, filed, strict=True)
        )
        self._buckets = [Bucket(*it) for it in zip(*gathered, strict=True) if any(map(len, it))]
        #: By communicator, the number of its first collective.
        self.first_collectives = offsets_of(self._turns)

    def constraints(self) -> Constraints:
        buckets = self._buckets if self._scan.plan.domains.any() else []
        shared = self._scan.plan, max(KEPT_CONSTRAINTS // max(len(buckets), 1), 256)
        return self._until_sound(Step.ALIGN, _constraints_of, shared, buckets, _joined_constraints)

    def match(self, assembly: Assembly) -> list[Matched]:
        matched = self._until_sound(Step.MATCH, match_bucket, assembly, self._buckets, list)
        self.tally = sum((it.tally for it in matched), self.tally)
        for shelf in self._scan.operations:
            shelf.clear()
        return matched

    def _until_sound(
        self,
        step: Step,
        function: Callable[[Any, Bucket], tuple[Result, Faults]],
        shared: object,
        buckets: list[Bucket],
        reduce: Callable[[Iterator[Result]], Total],
    ) -> Total:
        """A fault spoils a communicator's later collectives in all buckets, so they are redone."""

        def results(known: Faults) -> Iterator[Result]:
            for result, faults in self._workers.map(step, function, (shared, known), buckets):
                for communicator, turn in faults.items():
                    self._faults[communicator] = min(self._faults.get(communicator, turn), turn)
                yield result

        while True:
            total = reduce(results(known := dict(self._faults)))
            if known == self._faults:
                return total

    def _pair_nccl(self, linked: list[Linked]) -> list[Scattered]:
        plan, communicators = self._scan.plan, self._scan.definitions.communicators
        found: dict[int, dict[int, Stored]] = defaultdict(dict)
        for group, process, kernels in (it for lot in linked for it in lot.nccl):
            found[group][process] = kernels
        groups = []
        for group, members in found.items():
            if len(members) > 1:
                groups.append(Group(len(communicators), list(members.values())))
                ranks = runs_of(plan.ranks[list(members)].tolist())
                runs = tuple((first, last - first + 1, 1) for first, last in ranks)
                communicators.append(
                    Communicator(id=f"NCCL {plan.nccl_groups[group]}", members=runs)
                )
        shared = self._scan.operations.members, len(plan.pieces)
        paired = list(self._workers.map(Step.LINK, pair_group, shared, groups))
        self._turns = np.append(self._turns, np.array([turns for _, turns in paired], np.int64))
        filed = [part for parts, _ in paired for part in parts]
        self.tally.unpaired_nccl = sum(len(it) for group in groups for it in group.members)
        self.tally.unpaired_nccl -= sum(int(part.segments["rows"].sum()) for part in filed)
        return filed


def _constraints_of(
    shared: tuple[tuple[Plan, int], Faults], bucket: Bucket
) -> tuple[Constraints, Faults]:
    (plan, most), known = shared
    collectives, faults = match_collectives(bucket, known)
    is_mpi = collectives.members["communicator"] < len(plan.size_of_communicator) - 1
    of_mpi, of_nccl = collectives.compress(is_mpi), collectives.compress(~is_mpi)
    by_mpi, by_nccl = (from_collectives(it, plan.domains, plan.ranks) for it in (of_mpi, of_nccl))
    exits = exits_of(of_mpi, plan.domains)
    messages = from_messages(match_messages(bucket, plan.ranks), plan.domains)
    by_mpi = joined([messages, by_mpi], CONSTRAINT)
    return Constraints(thinned(by_mpi, most), thinned(by_nccl, most), exits), faults


def _joined_constraints(parts: Iterator[Constraints]) -> Constraints:
    held: tuple[list[Table], ...] = ([], [])
    limits = [4 * KEPT_CONSTRAINTS] * 2
    exits: list[Table] = []
    stride = 1
    for number, part in enumerate(parts):
        if number % stride == 0 and len(part.exits):
            exits.append(part.exits)
        if len(exits) > 64:
            exits, stride = exits[::2], 2 * stride
        for at, tables in enumerate(held):
            tables.append(part[at])
            if sum(map(len, tables)) > limits[at]:
                tables[:] = [thinned(joined(tables, CONSTRAINT), KEPT_CONSTRAINTS)]
                limits[at] = max(limits[at], 2 * len(tables[0]))
    return Constraints(*(joined(tables, CONSTRAINT) for tables in (*held, exits)))
