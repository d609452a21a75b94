"""The merge: recordings in, merged.h5 out."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import msgspec
import numpy as np

from mpitrace.analysis.pipeline import write_report
from mpitrace.errors import MpitraceError
from mpitrace.merging import notices as about
from mpitrace.merging.assembly import Assembly, merged_events
from mpitrace.merging.clocks.alignment import align
from mpitrace.merging.pairing import Pairing
from mpitrace.merging.scan.scanning import Scanned, scan_all
from mpitrace.model.events import MEMBER, MESSAGE, Integers
from mpitrace.model.metadata import Clock, Notice, Process, Run
from mpitrace.parallel.progress import Step
from mpitrace.parallel.workers import Workers, working
from mpitrace.readers.discovery.inputs import left_out, read_inputs
from mpitrace.readers.discovery.listing import fingerprint
from mpitrace.readers.discovery.ranks import RankOf
from mpitrace.status.job import about_unfinished_job
from mpitrace.store import hdf5
from mpitrace.store.by_process import Order, write_by_process
from mpitrace.store.merged_file import PackedBatch, write_table


def write_merged(
    paths: list[Path],
    run: int | None,
    rank_of: RankOf,
    destination: Path,
    count: int | None,
    beside_inputs: bool,
) -> None:
    """With `count` workers. Scratch files lie beside the result, where all machines see them."""
    inputs_were = fingerprint(paths, run, rank_of)
    with working(count, destination.parent) as workers:
        inputs = read_inputs(paths, run, rank_of, workers)
        homes = {recording.path.parent for recording in inputs.recordings}
        if beside_inputs and inputs.runs > 1 and destination.parent not in homes:
            raise MpitraceError(
                f"the chosen run lies in {min(homes)}, and its results would replace another's in "
                f"{destination.parent}; merge each run by itself, or choose a directory with -o"
            )
        scanned = scan_all(inputs.recordings, workers)
        notices = [*map(left_out, scanned.left_out), *inputs.notices]
        with hdf5.create(destination, "mpitrace merged") as file:
            _write_aligned(file, scanned, notices, inputs_were, workers)
        del inputs, scanned
        write_report(destination, workers)


def _write_aligned(
    file: h5py.File, scanned: Scanned, notices: list[Notice], inputs_were: str, workers: Workers
) -> None:
    scan, merge_index = scanned.scan, scanned.scan.merge_index
    processes, pairing = scan.shown_processes(), Pairing(scan, scanned.linked, workers)
    alignment = align(processes, pairing.constraints())
    spills = workers.spill(MESSAGE), workers.spill(MEMBER)
    places = scan.offsets, scan.first_rows, pairing.first_collectives
    assembly = Assembly(merge_index, alignment, *places, *spills)
    matched = pairing.match(assembly)
    last_ns = _write_events(file, scanned, assembly, workers)
    scan.clear()
    for step, order, spill, parts in (
        (Step.WRITE_MESSAGES, Order("messages", "sender", "send_row"), assembly.messages, 0),
        (Step.WRITE_COLLECTIVES, Order("collectives", "process", "row"), assembly.members, 1),
    ):
        rows = spill.gather((it.partitioned[parts] for it in matched), len(merge_index.batches))
        write_by_process(file, workers, step, order, merge_index.batches, rows)

    numbers = np.arange(len(processes))
    starts = alignment.apply(numbers, np.array([it.start_ns for it in processes]))
    ends = np.maximum(alignment.apply(numbers, np.array([it.end_ns for it in processes])), last_ns)
    aligned = [
        msgspec.structs.replace(process, start_ns=start_ns, end_ns=end_ns)
        for process, start_ns, end_ns in zip(processes, starts.tolist(), ends.tolist(), strict=True)
    ]
    clocks = [alignment.clock(at, scanned.gpu_shifts_ns.get(at, 0)) for at in numbers.tolist()]
    notices += [*about_unfinished_job(scan.recordings), *about.about_ranks(processes)]
    notices += about.about_hiding(processes, int(merge_index.offsets[-1] - scan.offsets[-1]))
    notices += about.about_gpus(processes, scan.without_kernels(), bool(scan.definitions.gpus))
    notices += about.about_matching(pairing.tally)
    notices += about.about_gpu_links(processes, clocks, pairing.tally)
    start_unix_ns = alignment.origin_ns + processes[0].wall_offset_ns
    events = int(scan.offsets[-1])
    run = _run_of(aligned, clocks, pairing.tally, notices, start_unix_ns, events, inputs_were)
    documents = {"run": run, "processes": aligned, "clocks": clocks}
    for name, document in (documents | {"definitions": scan.definitions}).items():
        hdf5.write_document(file, name, document)


def _write_events(
    file: h5py.File, scanned: Scanned, assembly: Assembly, workers: Workers
) -> Integers:
    """Returns when each process's last event ends."""
    merge_index, links = (
        assembly.merge_index,
        [it for shard in scanned.linked for it in shard.links],
    )
    tasks = list(zip(merge_index.batches, scanned.scan.batches, links, strict=True))
    last_ns, landmarks = np.zeros(len(merge_index.ranks), np.int64), []

    def parts() -> Iterator[PackedBatch]:
        for batch in workers.map(Step.WRITE, merged_events, assembly, tasks):
            own = last_ns[batch.part.processes.start : batch.part.processes.stop]
            np.maximum(own, batch.end_ns, out=own)
            landmarks.append(batch.landmarks)
            yield batch.part

    write_table(file, "events", len(merge_index.ranks), parts())
    hdf5.write_array(file, "landmarks", np.sort(np.concatenate(landmarks)))
    return last_ns


def _run_of(
    processes: list[Process],
    clocks: list[Clock],
    tally: about.Tally,
    notices: list[Notice],
    start_unix_ns: int,
    events: int,
    inputs_were: str,
) -> Run:
    bound_ns, clock_text = about.about_clocks(processes, clocks)
    has_mpi = any("mpi" in process.sources for process in processes)
    return Run(
        start_unix_ns=start_unix_ns,
        duration_ns=max(process.end_ns for process in processes),
        command=processes[0].command,
        hosts=list(dict.fromkeys(process.host for process in processes if process.host)),
        ranks=len({process.rank for process in processes}),
        world_size=max(process.world_size or 0 for process in processes) or None,
        events=events,
        sends=tally.sends if has_mpi else None,
        receives=tally.receives if has_mpi else None,
        messages=tally.messages if has_mpi else None,
        collectives=tally.collectives if has_mpi or tally.collectives else None,
        clock_bound_ns=bound_ns,
        clock_text=clock_text,
        complete=all(notice.level != "warning" for notice in notices),
        notices=sorted(notices, key=lambda notice: notice.level != "warning"),
        fingerprint=inputs_were,
    )
