"""Reads the SQLite export of Nsight Systems, which may hold many processes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from mpitrace.errors import MpitraceError
from mpitrace.model.layout import ABSENT, Kind
from mpitrace.model.metadata import MAX_RANKS, Gpu, Process, Recording, Track
from mpitrace.readers.building.builder import LATEST_NS, LONGEST_NS, RecordingBuilder
from mpitrace.readers.building.demangling import demangled
from mpitrace.readers.cupti import tables as cupti_tables
from mpitrace.readers.cupti.database import Database, known
from mpitrace.readers.cupti.overhead import overhead_kind
from mpitrace.readers.cupti.tables import PREFIX
from mpitrace.readers.cupti.waits import add_wait, read_waits
from mpitrace.readers.nsys import mpi as nsys_mpi
from mpitrace.readers.nsys.communicators import NsysRecording

#: `eventType` of NVTX's push/pop and start/end ranges, live and imported; and of a domain's name.
RANGES, DOMAIN_NAME = (59, 60, 70, 71), 75
#: Not Slurm's: under mpirun every rank inherits the values of the batch script.
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID")
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
GRAPHS_NOTE = (
    "work inside CUDA graphs is missing; record it with `nsys profile --cuda-graph-trace=node`"
)


def is_nsys(database: Database) -> bool:
    return "StringIds" in database.tables


def read_nsys(path: Path, database: Database) -> list[Recording]:
    export = _Export(database)
    export.add_gpu_work()
    export.add_calls()
    mpi_ranks = export.add_mpi()
    export.add_ranges()
    if not export.builders:
        raise MpitraceError(
            f"{path} holds no CUDA, MPI or NVTX events; "
            "record them with `nsys profile --trace=cuda,mpi,nvtx`"
        )
    return list(export.recordings(path, mpi_ranks))


class _Export:
    """Processes are known by their global id, in which the thread's bits are 0."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._strings: dict[int, str] = dict(database.rows("StringIds", "id value:text"))
        self._system = dict(database.rows("TARGET_INFO_SYSTEM_ENV", "name:text value:text"))
        self._host: str | None = self._system.get("Hostname") or None
        # What a process did while the session was starting has negative times.
        self.builders: dict[int, RecordingBuilder] = defaultdict(
            lambda: RecordingBuilder(earliest_ns=-LONGEST_NS)
        )
        self._stream_tracks: dict[tuple[int, int, int], int] = {}
        self._thread_tracks: dict[int, tuple[RecordingBuilder, int]] = {}
        self._mpi: dict[int, nsys_mpi.MpiCalls] = {}
        self._calling_mpi: set[int] = set()

    def add_gpu_work(self) -> None:
        database = self._database
        gpus = {
            gpu: (name or None, f"GPU-{uuid.removeprefix('GPU-')}" if uuid else None)
            for gpu, name, uuid in database.rows("TARGET_INFO_GPU", "id name:text uuid:text")
        }

        @cache
        def streams(
            process: int, device: int, context: int, stream: int
        ) -> tuple[RecordingBuilder, int]:
            builder = self.builders[process]
            name, uuid = gpus.get(device, (None, None))
            gpu = builder.gpus[Gpu(host=self._host, uuid=uuid, number=known(device), name=name)]
            track = builder.tracks[Track(gpu=gpu, context=known(context), stream=known(stream))]
            self._stream_tracks[process, context, stream] = track
            return builder, track

        @cache
        def kernel_name(*names: int) -> str:
            found = filter(None, map(self._strings.get, names))
            return demangled(next(found, "unnamed kernel"))

        names = "demangledName mangledName shortName"
        cupti_tables.add_kernels(database, "KERNEL", streams, names, kernel_name)
        cupti_tables.add_copies(database, "MEMCPY", streams, pageable=0)
        cupti_tables.add_memsets(database, streams)

    def add_calls(self) -> None:
        @cache
        def call_name(name: int) -> str:
            return re.sub(r"(_v\d+|_ptsz|_ptds)+$", "", self._strings.get(name, "unnamed call"))

        columns = "start end globalTid correlationId nameId"
        for start, end, thread, link, name in self._database.rows(PREFIX + "RUNTIME", columns):
            builder, track = self._thread(thread)
            builder.add(Kind.API, call_name(name), track, start, end - start, correlation=link)
        self._add_waits()
        for table in (PREFIX + "OVERHEAD", "PROFILER_OVERHEAD"):
            for start, end, thread, name in self._database.rows(
                table, "start end globalTid nameId"
            ):
                # The profiler's own threads hold nobody up.
                if thread in self._thread_tracks and start <= end:
                    builder, track = self._thread(thread)
                    text = self._strings.get(name, "")
                    builder.add(overhead_kind(text), text, track, start, end - start)

    def _add_waits(self) -> None:
        """Only those among streams that had any work."""
        waits = read_waits(self._database, "syncType")
        wanted = {*waits, *((process, wait.record) for (process, _), wait in waits.items())}
        calls = self._database.rows(PREFIX + "RUNTIME", "start end globalTid correlationId")
        times: dict[tuple[int, int | None], tuple[int, int]] = {
            call: (start, end - start)
            for start, end, thread, link in (calls if waits else ())
            if (call := (_process(thread), link)) in wanted
        }
        for (process, link), wait in waits.items():
            awaited = self._stream_tracks.get((process, *wait.awaited))
            waiting = self._stream_tracks.get((process, *wait.waiting)) if wait.waiting else None
            if (
                (process, link) in times
                and awaited is not None
                and (waiting is not None or not wait.waiting)
            ):
                recorded_ns = times.get((process, wait.record), (None,))[0]
                builder = self.builders[process]
                add_wait(builder, awaited, waiting, times[process, link], link, recorded_ns)

    def add_mpi(self) -> dict[int, int]:
        """Returns the ranks that the file states."""
        ranks = {
            _process(thread): rank
            for thread, rank in self._database.rows("MPI_RANKS", "globalTid rank")
            if 0 <= rank < MAX_RANKS
        }
        creations = nsys_mpi.creations_by_rank(self._database)
        for thread, name, rows in nsys_mpi.calls(self._database):
            process, (builder, track) = _process(thread), self._thread(thread)
            if process not in self._mpi:
                self._mpi[process] = nsys_mpi.MpiCalls(builder, creations[ranks.get(process)])
                self._calling_mpi.add(process)
            self._mpi[process].add(self._strings.get(name, "MPI call"), track, rows)
        return ranks

    def add_ranges(self) -> None:
        columns = "eventType start end globalTid domainId text:text textId"
        mpi_domains = set()
        for kind, start, end, thread, domain, text, text_id in self._database.rows(
            "NVTX_EVENTS", columns, "start"
        ):
            name, process = text or self._strings.get(text_id, ""), _process(thread)
            if kind == DOMAIN_NAME and name == "MPI":
                mpi_domains.add((process, domain))
            if kind not in RANGES:
                continue
            # Old versions write MPI calls as ranges.
            is_mpi = (process, domain) in mpi_domains and name.startswith("MPI_")
            if is_mpi:
                if process in self._mpi:
                    continue
                self._calling_mpi.add(process)
            if " = " in name:  # PyTorch numbers every operator, so that no two names are alike.
                name = re.sub(r", (seq|op_id) = \d+", "", name)
            builder, track = self._thread(thread)
            if end == ABSENT:
                builder.add_unfinished(Kind.MPI if is_mpi else Kind.RANGE, name, track, start)
            else:
                builder.add(Kind.MPI if is_mpi else Kind.RANGE, name, track, start, end - start)

    def recordings(self, path: Path, mpi_ranks: dict[int, int]) -> Iterator[Recording]:
        working = {process for process, builder in self.builders.items() if builder.gpus}
        main = self._calling_mpi or working or set(self.builders)
        if (
            len(main) == 1
            and not mpi_ranks
            and (rank := self._variable(RANK_VARIABLES)) is not None
        ):
            mpi_ranks = dict.fromkeys(main, rank)
        programs = dict(self._database.rows("PROCESSES", "globalPid name:text"))
        with_graphs = {it for (it,) in self._database.rows(PREFIX + "GRAPH_TRACE", "globalPid")}
        wall_offset_ns, world_size = self._wall_offset_ns(), self._variable(SIZE_VARIABLES)
        for key in sorted(self.builders, key=lambda key: (key not in main, key)):
            mpi = self._mpi.get(key)
            process = Process(
                rank=mpi_ranks.get(key),
                world_size=(mpi and mpi.world_size) or (world_size if mpi_ranks else None) or None,
                role="rank" if key in main or key in mpi_ranks else "child",
                host=self._host,
                pid=_pid(key),
                command=[programs[key]] if programs.get(key) else [],
                notes=[GRAPHS_NOTE] if key in with_graphs else [],
                sources=["mpi", "cuda"] if self._calling_mpi else ["cuda"],
                clock_domain=f"nsys {path}",
                wall_offset_ns=wall_offset_ns,
            )
            built = self.builders[key].build(path, process)
            places = list(mpi.places) if mpi else []
            yield NsysRecording(path, process, built.definitions, built.batches, places)

    def _thread(self, thread: int) -> tuple[RecordingBuilder, int]:
        if thread not in self._thread_tracks:
            builder = self.builders[_process(thread)]
            self._thread_tracks[thread] = builder, builder.tracks[Track(thread=thread & 0xFFFFFF)]
        return self._thread_tracks[thread]

    def _variable(self, names: tuple[str, ...]) -> int | None:
        environment = self._system.get("DeviceEnvironment", "")
        for name in names:
            if found := re.search(rf"(?:^|[\0;]){name}=\"?(\d{{1,7}})\"?(?:$|[\0;])", environment):
                return int(found[1])
        return None

    def _wall_offset_ns(self) -> int:
        for table in ("META_DATA_EXPORT", "EXPORT_META_DATA"):
            facts = dict(self._database.rows(table, "name:text value:text"))
            if facts.get("EXPORT_PARAM_TIME_NORMALIZE") == "true":
                return 0
        starts = self._database.rows("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")
        return next((start for (start,) in starts if 0 <= start < LATEST_NS), 0)


def _process(thread: int) -> int:
    return thread >> 24 << 24


def _pid(process: int) -> int:
    return process >> 24 & 0xFFFFFF
