"""Writes what the analysis found into an HDF5 file: summaries, waits and the critical path."""

from typing import NamedTuple

import h5py
import numpy as np

from mpitrace.analysis.slices.boundaries import Slice
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.analysis.slices.slicing import Sliced
from mpitrace.columns.frames import Frame
from mpitrace.model.events import STRETCH, WAIT, Integers
from mpitrace.model.layout import ANALYSIS_VERSION, Wait
from mpitrace.model.metadata import Row
from mpitrace.parallel.batches import batches_of
from mpitrace.parallel.progress import Phase
from mpitrace.parallel.spill import Partitioned, SpillFile
from mpitrace.parallel.workers import Workers
from mpitrace.store import hdf5
from mpitrace.store.by_process import Order, write_by_process
from mpitrace.store.chunks import TableWriter


class WaitPartitioner(NamedTuple):
    """Partitions waits by batch of the events, since they are stored in the same order."""

    spill: SpillFile
    #: Where each batch begins, laid out by process.
    batch_starts: Integers

    def partition(self, run_index: RunIndex, waits: Frame, time_slice: Slice) -> Partitioned:
        starts = waits["start_ns"]
        begins_here = (starts >= time_slice.start_ns) & (starts < time_slice.stop_ns)
        rows = np.flatnonzero((waits["kind"] <= int(Wait.GPU)) & begins_here)
        processes = run_index.process_of_track[waits["track"][rows]]
        moments = processes * run_index.span_ns + starts[rows]
        batches = np.searchsorted(self.batch_starts, moments, side="right") - 1
        return self.spill.partition(waits, batches, rows)


class AnalysisWriter:
    def __init__(
        self, file: h5py.File, run_index: RunIndex, sliced: Sliced, workers: Workers
    ) -> None:
        self._file, self._run_index = file, run_index
        self._batches = batches_of(run_index.offsets)
        processes = np.array([batch.processes.start for batch in self._batches])
        # A process's first batch also takes the waits from before its first event.
        starts = sliced.batch_starts * (np.diff(processes, prepend=-1) == 0)
        self.wait_partitioner = WaitPartitioner(
            workers.spill(WAIT), processes * run_index.span_ns + starts
        )
        self._waits: list[Partitioned] = []
        self._path = TableWriter(file, "critical_path", STRETCH)

    def add_earlier_waits(self, waits: Partitioned) -> None:
        self._waits.append(waits)

    def add_path(self, path: Frame) -> None:
        self._path.append(path)

    def finish(self, tables: dict[str, list[Row]], workers: Workers) -> None:
        self._path.finish()
        for name, rows in tables.items():
            hdf5.write_document(self._file, f"summaries/{name}", rows)
        hdf5.write_document(self._file, "summaries/version", ANALYSIS_VERSION)
        order = Order("waits", "track", "start_ns", self._run_index.process_of_track)
        waits = self.wait_partitioner.spill.gather(self._waits[::-1], len(self._batches))
        write_by_process(self._file, workers, Phase.WRITE_WAITS, order, self._batches, waits)
