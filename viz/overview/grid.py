"""The bins of time that the overview has for each process and shared GPU."""

from dataclasses import dataclass

import numpy as np

from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT
from mpitrace.selection.selection import Selection
from mpitrace.viz.overview.levels import base_bins_for, finest_bins
from mpitrace.viz.overview.strips import Period

#: The finest overview has at most one bin per this many events of a track.
EVENTS_PER_BIN = 8
#: Summed over one process's tracks, because all of its overview is in memory at once.
MAX_PROCESS_BINS = 1 << 21
#: At most one bin per this many bytes of the size limit, which leaves most to exact events.
LIMIT_BYTES_PER_BIN = 16
#: Summed over all shared GPUs.
MAX_SHARED_BINS = 1 << 19
#: In choosing the coarsest level, every this many tracks count as one process.
USUAL_TRACKS = 4


@dataclass(frozen=True)
class Grid:
    period: Period
    base_bins: int
    #: For each process, the bins of its finest overview.
    bins: list[int]
    #: The GPUs that several processes use, and the bins of their overlap.
    shared_gpus: Integers
    shared_bins: int
    gpu_of_track: Integers

    @classmethod
    def choose(cls, selection: Selection, max_bytes: int) -> "Grid":
        merged, tracks = selection.merged, selection.merged.definitions.tracks
        gpus = np.array([ABSENT if it.gpu is None else it.gpu for it in tracks], np.int64)
        owners = np.array([it.process for it in tracks], np.int64)
        shown, processes = selection.processes[owners], len(selection.processes)
        base = base_bins_for(max(int(selection.processes.sum()), int(shown.sum()) // USUAL_TRACKS))

        track_counts = np.maximum(np.bincount(owners, minlength=processes), 1)
        window_share = selection.span_ns / max(merged.run.duration_ns, 1)
        events = np.diff(merged.offsets("events")) * selection.processes * window_share
        wanted = np.minimum(events / EVENTS_PER_BIN, MAX_PROCESS_BINS)
        wanted *= min(max_bytes / LIMIT_BYTES_PER_BIN / max(wanted.sum(), 1), 1)
        bins = [finest_bins(base, most) for most in (wanted // track_counts).tolist()]

        users = np.unique((gpus * processes + owners)[shown & (gpus != ABSENT)])
        shared = np.flatnonzero(np.bincount(users // processes) > 1)
        shared_bins = finest_bins(base, min(max(bins), MAX_SHARED_BINS // max(len(shared), 1)))
        period = Period(selection.start_ns, selection.end_ns)
        return cls(period, base, bins, shared, shared_bins, gpus)
