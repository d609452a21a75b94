"""Estimates how much exact detail will fit a page, so that no task packs the rest."""

import io
from dataclasses import replace

import numpy as np

from mpitrace.selection.selection import Selection
from mpitrace.viz.detail.exact import BINNED_TABLES
from mpitrace.viz.overview.grid import Grid
from mpitrace.viz.payload.blocks import INDEX_BYTES, BlockWriter, Cutoff
from mpitrace.viz.tasks.cutting import DrawTask, selected_rows
from mpitrace.viz.tasks.drawing import draw_task

#: With less room than this per process, a page keeps whole ranks and not the start of every rank.
MIN_BYTES_PER_PROCESS = 1 << 18
#: Real traces take 4 to 10 bytes for each row. Tables that fit at this rate are not sampled.
AMPLE_ROW_BYTES = 16
#: Tasks pack this multiple of the limit, since the estimate may be too high.
MARGIN = 1.2
SAMPLE_ROWS = 2048
#: The number of samples wanted before the cutoff, if rows took AMPLE_ROW_BYTES.
SAMPLES_PER_LIMIT = 12
MAX_SAMPLES = 512
#: A sample costs about half as much as drawing this many rows.
ROWS_PER_SAMPLE = 1 << 15
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def estimate_cutoff(selection: Selection, grid: Grid, max_bytes: int) -> Cutoff:
    """Packs evenly spread samples of the tables, and extrapolates from their sizes."""
    processes = int(selection.processes.sum())
    is_roomy = processes == 1 or max_bytes >= processes * MIN_BYTES_PER_PROCESS
    cutoff = Cutoff("time" if is_roomy else "process")
    runs = selected_rows(selection)
    edges = np.cumsum([0, *(len(rows) for _, rows in runs)])
    total_rows = int(edges[-1])
    excess = total_rows * AMPLE_ROW_BYTES / max(max_bytes, 1)
    if excess <= MARGIN:
        return cutoff

    affordable = SAMPLES_PER_LIMIT + total_rows // ROWS_PER_SAMPLE
    count = int(min(excess * SAMPLES_PER_LIMIT, affordable, MAX_SAMPLES))
    coarse = replace(grid, bins=[grid.base_bins] * len(grid.bins), shared_bins=1)
    # A fixed stride could sample the same time in every process; golden-ratio steps cannot.
    places = np.arange(1, count + 1) * _GOLDEN_RATIO % 1 * total_rows
    costs = []
    for place in places.astype(np.int64).tolist():
        at = int(np.searchsorted(edges, place, "right")) - 1
        table, rows = runs[at]
        sample = rows[place - int(edges[at]) :][:SAMPLE_ROWS]
        blocks = BlockWriter(io.BytesIO(), cutoff)
        index = draw_task(selection, coarse, blocks, DrawTask(table, sample)).index
        ids = {it.id for name in index if name not in BINNED_TABLES for it in index[name]}
        share = total_rows / count / len(sample)
        costs += [
            (it.priority, (it.size + INDEX_BYTES) * share)
            for it in blocks.locations
            if it.id in ids
        ]

    room = max_bytes * MARGIN
    for priority, size in sorted(costs):
        if room < 0:
            return replace(cutoff, at=priority + 1)
        room -= size
    return cutoff
