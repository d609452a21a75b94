"""Runs the two passes over all recordings, until none is damaged or has a GPU's clock off."""

from dataclasses import dataclass
from itertools import pairwise

import msgspec

from mpitrace.errors import MpitraceError
from mpitrace.merging.index import MergeIndex
from mpitrace.merging.match.operations import MEMBER_OPERATION, RECEIVE, SEND
from mpitrace.merging.match.partitioning import OperationSpills
from mpitrace.merging.scan.checks import OUT_OF_ORDER, damaged, fault_in_definitions
from mpitrace.merging.scan.linking import LINK, Linked, Linking, link_shard, move_gpu_work
from mpitrace.merging.scan.reading import READ_EVENT, Facts, Source, check_and_spill
from mpitrace.merging.scan.renumbering import join_definitions
from mpitrace.merging.scan.shard import SpilledBatch
from mpitrace.model.events import RECORDED_EVENT
from mpitrace.model.metadata import Process, Recording
from mpitrace.parallel.batches import offsets_of
from mpitrace.parallel.progress import Step
from mpitrace.parallel.workers import Workers
from mpitrace.readers.seekable import seekable, spilled


class Scan:
    """All recordings' events, checked, renumbered and spilled."""

    def __init__(self, recordings: list[Recording], workers: Workers) -> None:
        self.recordings, self._workers = recordings, workers
        self._spill = workers.spill(READ_EVENT)
        self.definitions, renumberings = join_definitions(recordings)
        events = [seekable(it, self._spill) for it in recordings]
        merge_index = self.merge_index = MergeIndex(
            recordings, [it.rows for it in events], self.definitions
        )

        def source(at: int, first: int, stop: int) -> Source:
            process, offset = recordings[at].process, int(merge_index.offsets[at])
            first, stop = max(first - offset, 0), min(stop - offset, events[at].rows)
            times = process.start_ns, process.end_ns, process.windows
            return Source(
                at, recordings[at].path, events[at], first, stop, renumberings[at], *times
            )

        tasks = [
            [source(at, first, stop) for at in processes if events[at].rows]
            for first, stop, processes in merge_index.batches
        ]
        read = list(workers.map(Step.READ, check_and_spill, (merge_index, self._spill), tasks))
        #: By process.
        self.errors = {at: error for batch in read for at, error in batch.errors.items()}
        self.facts: list[list[Facts]] = [[] for _ in recordings]
        for facts in (facts for batch in read for facts in batch.facts):
            self.facts[facts.process].append(facts)
        for at, own in enumerate(self.facts):
            if any(later.first_ns < earlier.last_ns for earlier, later in pairwise(own)):
                self.errors[at] = damaged(recordings[at].path, OUT_OF_ORDER)

        #: Where, in merged.h5's events, each process and each batch begins.
        self.offsets = offsets_of([sum(it.shown for it in own) for own in self.facts])
        self.first_rows = offsets_of([sum(it.shown for it in batch.facts) for batch in read])[:-1]
        self.batches = [
            SpilledBatch(batch.events, batch.correlations, first_row)
            for batch, first_row in zip(read, self.first_rows.tolist(), strict=True)
        ]
        edges = offsets_of([len(shard) for shard in merge_index.shards]).tolist()
        self._shards = [self.batches[first:stop] for first, stop in pairwise(edges)]
        self.operations = OperationSpills(*map(workers.spill, (SEND, RECEIVE, MEMBER_OPERATION)))
        self._linking = Linking(merge_index, self.offsets, self.operations, workers.spill(LINK))

    def link(self) -> list[Linked]:
        return list(self._workers.map(Step.LINK, link_shard, self._linking, self._shards))

    def move_gpu_work(self, linked: list[Linked]) -> dict[int, tuple[Recording, int]]:
        tasks = [
            (batches, {at: self.recordings[at] for at in shard.off_clock})
            for batches, shard in zip(self._shards, linked, strict=True)
            if shard.off_clock
        ]
        shared = self._linking, self._workers.spill(RECORDED_EVENT)
        moved = self._workers.map(Step.LINK, move_gpu_work, shared, tasks)
        return {at: it for shard in moved for at, it in shard.items()}

    def shown_processes(self) -> list[Process]:
        """Each process that has windows is cut down to the time that stays visible."""
        processes = [recording.process for recording in self.recordings]
        for at, process in enumerate(processes):
            if (windows := process.windows) is not None:
                edges = (windows[0][0], windows[-1][1]) if windows else (process.end_ns,) * 2
                times = [min(max(ns, process.start_ns), process.end_ns) for ns in edges]
                times += [
                    ns for it in self.facts[at] if it.shown for ns in (it.start_ns, it.end_ns)
                ]
                processes[at] = msgspec.structs.replace(
                    process, start_ns=min(times), end_ns=max(times)
                )
        return processes

    def without_kernels(self) -> list[int]:
        """The processes that launched kernels but have none."""
        return [
            at
            for at, own in enumerate(self.facts)
            if any(it.launch_calls for it in own) and not any(it.kernels for it in own)
        ]

    def clear(self) -> None:
        for spill in (self._spill, self._linking.links, *self.operations):
            spill.clear()


@dataclass
class Scanned:
    scan: Scan
    linked: list[Linked]
    left_out: list[MpitraceError]
    #: By process, the most that its GPU work was moved.
    gpu_shifts_ns: dict[int, int]


def scan_all(recordings: list[Recording], workers: Workers) -> Scanned:
    """Numbers depend on which recordings there are, so a pass that finds a fault is done again."""
    spill = workers.spill(RECORDED_EVENT)
    recordings = [spilled(it, spill) for it in recordings]
    recordings.sort(key=lambda it: (it.process.rank, it.process.role != "rank"))
    errors = {
        at: damaged(it.path, fault)
        for at, it in enumerate(recordings)
        if (fault := fault_in_definitions(it))
    }
    left_out: list[MpitraceError] = []
    while True:
        left_out += errors.values()
        recordings = [it for at, it in enumerate(recordings) if at not in errors]
        if not recordings:
            raise left_out[0]
        scan = Scan(recordings, workers)
        if not (errors := scan.errors):
            break
        scan.clear()
    linked = scan.link()
    if moved := scan.move_gpu_work(linked):
        scan.clear()
        scan = Scan([moved.get(at, (it,))[0] for at, it in enumerate(recordings)], workers)
        if scan.errors:
            raise next(iter(scan.errors.values()))
        linked = scan.link()
    return Scanned(scan, linked, left_out, {at: shift_ns for at, (_, shift_ns) in moved.items()})
