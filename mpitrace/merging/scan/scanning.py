"""Reads and links all recordings; again if one has to be left out, or its GPU times moved."""

from dataclasses import dataclass, field
from itertools import pairwise

import msgspec

from mpitrace.errors import MpitraceError
from mpitrace.merging.index import MergeIndex
from mpitrace.merging.match.operations import MEMBER_OPERATION, RECEIVE, SEND
from mpitrace.merging.match.partitioning import OperationSpills
from mpitrace.merging.scan.checks import OUT_OF_ORDER, damaged, fault_in_definitions
from mpitrace.merging.scan.linking import LINK, LinkedShard, Linking, link_shard, move_gpu_work
from mpitrace.merging.scan.reading import READ_EVENT, Facts, RowsToRead, check_and_spill
from mpitrace.merging.scan.renumbering import Renumbering, join_definitions
from mpitrace.merging.scan.shard import SpilledBatch
from mpitrace.model.events import RECORDED_EVENT, Integers
from mpitrace.model.metadata import Definitions, Process, Recording
from mpitrace.parallel.batches import Batch, offsets_of
from mpitrace.parallel.progress import Phase
from mpitrace.parallel.workers import Workers
from mpitrace.readers.seekable import Seekable, events_of, spilled
from mpitrace.symbols.naming import Naming, name_paths


@dataclass
class Scan:
    """All recordings' events: checked, renumbered and spilled."""

    recordings: list[Recording]
    definitions: Definitions
    naming: Naming
    merge_index: MergeIndex
    batches: list[SpilledBatch]
    #: By process: what each batch found among its events, and what is wrong with them.
    facts: list[list[Facts]]
    errors: dict[int, MpitraceError]
    #: Where each process begins in merged.h5's events.
    offsets: Integers

    def shards(self) -> list[list[SpilledBatch]]:
        edges = offsets_of([len(shard) for shard in self.merge_index.shards]).tolist()
        return [self.batches[first:stop] for first, stop in pairwise(edges)]


@dataclass
class LinkedScan:
    scan: Scan
    linking: Linking
    shards: list[LinkedShard]
    #: Why recordings were left out.
    left_out: list[MpitraceError] = field(default_factory=list)
    #: By process, the most that its GPU work was moved.
    gpu_shifts_ns: dict[int, int] = field(default_factory=dict)

    def free_disk(self) -> None:
        for spill in (
            self.scan.batches[0].events.spill,
            self.linking.links,
            *self.linking.operations,
        ):
            spill.clear()


def scan_recordings(recordings: list[Recording], workers: Workers) -> LinkedScan:
    scan, left_out = _read_sound_recordings(recordings, workers)
    linked = _link(scan, workers)
    if moved := _correct_gpu_clocks(linked, workers):
        # Moved work has another place in the order of events, so every row and link is made anew.
        linked.free_disk()
        corrected = [moved[at][0] if at in moved else it for at, it in enumerate(scan.recordings)]
        scan = _read(corrected, workers)
        if scan.errors:
            raise next(iter(scan.errors.values()))
        linked = _link(scan, workers)
        linked.gpu_shifts_ns = {at: shift_ns for at, (_, shift_ns) in moved.items()}
    linked.left_out = left_out
    return linked


def _read_sound_recordings(
    recordings: list[Recording], workers: Workers
) -> tuple[Scan, list[MpitraceError]]:
    """Names and tracks are numbered over all recordings, so leaving one out means reading again."""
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
        scan = _read(recordings, workers)
        if not (errors := scan.errors):
            return scan, left_out
        scan.batches[0].events.spill.clear()


def _read(recordings: list[Recording], workers: Workers) -> Scan:
    naming = name_paths([it.stacks for it in recordings])
    definitions, renumberings = join_definitions(recordings, naming)
    events = [events_of(it) for it in recordings]
    merge_index = MergeIndex(recordings, [it.rows for it in events], definitions)
    tasks = [
        [
            _rows_to_read(merge_index, batch, at, recordings[at], events[at], renumberings[at])
            for at in batch.processes
            if events[at].rows
        ]
        for batch in merge_index.batches
    ]
    shared = merge_index, workers.spill(READ_EVENT)
    read = list(workers.map(Phase.READ, check_and_spill, shared, tasks))

    errors = {at: error for batch in read for at, error in batch.errors.items()}
    facts: list[list[Facts]] = [[] for _ in recordings]
    for found in (it for batch in read for it in batch.facts):
        facts[found.process].append(found)
    for at, of_process in enumerate(facts):
        if any(later.first_ns < earlier.last_ns for earlier, later in pairwise(of_process)):
            errors[at] = damaged(recordings[at].path, OUT_OF_ORDER)

    first_rows = offsets_of([sum(it.shown for it in batch.facts) for batch in read]).tolist()
    batches = [
        SpilledBatch(batch.events, batch.correlations, first_row)
        for batch, first_row in zip(read, first_rows, strict=False)
    ]
    offsets = offsets_of([sum(it.shown for it in of_process) for of_process in facts])
    return Scan(recordings, definitions, naming, merge_index, batches, facts, errors, offsets)


def _rows_to_read(
    merge_index: MergeIndex,
    batch: Batch,
    process: int,
    recording: Recording,
    events: Seekable,
    renumbering: Renumbering,
) -> RowsToRead:
    offset = int(merge_index.offsets[process])
    return RowsToRead(
        process=process,
        path=recording.path,
        events=events,
        first=max(batch.first - offset, 0),
        stop=min(batch.stop - offset, events.rows),
        renumbering=renumbering,
        start_ns=recording.process.start_ns,
        end_ns=recording.process.end_ns,
        windows=recording.process.windows,
    )


def _link(scan: Scan, workers: Workers) -> LinkedScan:
    operations = OperationSpills(*map(workers.spill, (SEND, RECEIVE, MEMBER_OPERATION)))
    linking = Linking(scan.merge_index, scan.offsets, operations, workers.spill(LINK))
    return LinkedScan(
        scan, linking, list(workers.map(Phase.LINK, link_shard, linking, scan.shards()))
    )


def _correct_gpu_clocks(linked: LinkedScan, workers: Workers) -> dict[int, tuple[Recording, int]]:
    """By process: its recording with the GPU work moved, and the largest shift."""
    tasks = [
        (batches, {at: linked.scan.recordings[at] for at in shard.off_clock})
        for batches, shard in zip(linked.scan.shards(), linked.shards, strict=True)
        if shard.off_clock
    ]
    shared = linked.linking, workers.spill(RECORDED_EVENT)
    moved = workers.map(Phase.LINK, move_gpu_work, shared, tasks)
    return {at: it for of_shard in moved for at, it in of_shard.items()}


def shown_processes(scan: Scan) -> list[Process]:
    """Each process that was recorded in windows is cut down to the time that stays visible."""
    processes = [recording.process for recording in scan.recordings]
    for at, process in enumerate(processes):
        if (windows := process.windows) is not None:
            edges = (windows[0][0], windows[-1][1]) if windows else (process.end_ns,) * 2
            times = [min(max(ns, process.start_ns), process.end_ns) for ns in edges]
            times += [ns for it in scan.facts[at] if it.shown for ns in (it.start_ns, it.end_ns)]
            processes[at] = msgspec.structs.replace(process, start_ns=min(times), end_ns=max(times))
    return processes


def processes_without_kernels(scan: Scan) -> list[int]:
    """Those that launched kernels but have none."""
    return [
        at
        for at, facts in enumerate(scan.facts)
        if any(it.launch_calls for it in facts) and not any(it.kernels for it in facts)
    ]
