"""Matches all partitions twice: for the constraints on the clocks, and then for the tables."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from mpitrace.merging.assembly import Assembly, Matched, match_partition
from mpitrace.merging.clocks.constraints import (
    CONSTRAINT,
    Constraints,
    exits_of,
    from_collectives,
    from_messages,
    thinned,
)
from mpitrace.merging.index import MergeIndex
from mpitrace.merging.match.matching import Faults, Partition, match_collectives, match_messages
from mpitrace.merging.match.nccl import Group, pair_group
from mpitrace.merging.notices import Tally
from mpitrace.merging.scan.linking import Linked
from mpitrace.merging.scan.scanning import Scan
from mpitrace.model.events import Table, joined
from mpitrace.model.metadata import Communicator
from mpitrace.parallel.batches import offsets_of
from mpitrace.parallel.progress import Step
from mpitrace.parallel.spill import Partitioned, SpilledRows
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
        for shard in linked:
            np.maximum.at(
                self._turns, np.array(list(shard.turns), int), list(shard.turns.values()) or 0
            )
        partitioned = [
            [part for shard in linked for part in shard.partitioned[at]] for at in range(3)
        ]
        partitioned[2] += self._pair_nccl(linked)
        count = len(scan.merge_index.batches)
        gathered = (
            it.gather(parts, count) for it, parts in zip(scan.operations, partitioned, strict=True)
        )
        self._partitions = [
            Partition(*it) for it in zip(*gathered, strict=True) if any(map(len, it))
        ]
        #: By communicator, the number of its first collective.
        self.first_collectives = offsets_of(self._turns)

    def constraints(self) -> Constraints:
        partitions = self._partitions if self._scan.merge_index.domains.any() else []
        shared = self._scan.merge_index, max(KEPT_CONSTRAINTS // max(len(partitions), 1), 256)
        return self._until_sound(
            Step.ALIGN, _constraints_of, shared, partitions, _joined_constraints
        )

    def match(self, assembly: Assembly) -> list[Matched]:
        matched = self._until_sound(Step.MATCH, match_partition, assembly, self._partitions, list)
        self.tally = sum((it.tally for it in matched), self.tally)
        for spill in self._scan.operations:
            spill.clear()
        return matched

    def _until_sound(
        self,
        step: Step,
        function: Callable[[Any, Partition], tuple[Result, Faults]],
        shared: object,
        partitions: list[Partition],
        reduce: Callable[[Iterator[Result]], Total],
    ) -> Total:
        """A mismatch spoils later collectives in every partition, so all are then redone."""

        def results(known: Faults) -> Iterator[Result]:
            for result, faults in self._workers.map(step, function, (shared, known), partitions):
                for communicator, turn in faults.items():
                    self._faults[communicator] = min(self._faults.get(communicator, turn), turn)
                yield result

        while True:
            total = reduce(results(known := dict(self._faults)))
            if known == self._faults:
                return total

    def _pair_nccl(self, linked: list[Linked]) -> list[Partitioned]:
        merge_index, communicators = self._scan.merge_index, self._scan.definitions.communicators
        found: dict[int, dict[int, SpilledRows]] = defaultdict(dict)
        for group, process, kernels in (it for shard in linked for it in shard.nccl):
            found[group][process] = kernels
        groups = []
        for group, members in found.items():
            if len(members) > 1:
                groups.append(Group(len(communicators), list(members.values())))
                ranks = runs_of(merge_index.ranks[list(members)].tolist())
                runs = tuple((first, last - first + 1, 1) for first, last in ranks)
                communicators.append(
                    Communicator(id=f"NCCL {merge_index.nccl_groups[group]}", members=runs)
                )
        shared = self._scan.operations.members, len(merge_index.batches)
        paired = list(self._workers.map(Step.LINK, pair_group, shared, groups))
        self._turns = np.append(self._turns, np.array([turns for _, turns in paired], np.int64))
        partitioned = [part for parts, _ in paired for part in parts]
        self.tally.unpaired_nccl = sum(len(it) for group in groups for it in group.members)
        self.tally.unpaired_nccl -= sum(int(part.segments["rows"].sum()) for part in partitioned)
        return partitioned


def _constraints_of(
    shared: tuple[tuple[MergeIndex, int], Faults], partition: Partition
) -> tuple[Constraints, Faults]:
    (merge_index, most), known = shared
    collectives, faults = match_collectives(partition, known)
    is_mpi = collectives.members["communicator"] < len(merge_index.size_of_communicator) - 1
    of_mpi, of_nccl = collectives.compress(is_mpi), collectives.compress(~is_mpi)
    by_mpi, by_nccl = (
        from_collectives(it, merge_index.domains, merge_index.ranks) for it in (of_mpi, of_nccl)
    )
    exits = exits_of(of_mpi, merge_index.domains)
    messages = from_messages(match_messages(partition, merge_index.ranks), merge_index.domains)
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
