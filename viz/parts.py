"""Cuts a trace's tables into parts, one for each task, and draws a part.

Where an event lies in its lane depends on all before it, so one part has all of a process's
events. The other tables are cut anywhere.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mpitrace.frames import Frame
from mpitrace.scope import START_FIELDS, Scope, cut, read_batch
from mpitrace.store.merged_file import TableName
from mpitrace.viz import interim, overlays
from mpitrace.viz.blocks import BlockWriter, Cutoff, Stored
from mpitrace.viz.counters import Counters, Series
from mpitrace.viz.detail import Block, Detail
from mpitrace.viz.grid import Grid
from mpitrace.viz.lanes import Lanes
from mpitrace.viz.placing import Placer
from mpitrace.viz.transfers import CopySizes, Traffic

PART_ROWS = 1 << 20
#: Enough to outweigh the cost of calling numpy, and few enough to stay in the CPU's cache.
BATCH_ROWS = 1 << 16
POOL_ROWS = 4 * PART_ROWS
#: A process costs about as much as this many of its events.
PROCESS_ROWS = 2000
_END_FIELDS = {
    "messages": "receive_ns",
    "collectives": "leave_ns",
    "waits": "end_ns",
    "critical_path": "end_ns",
}
#: What is still read beyond the cutoff, for the overview and the charts.
_OVERVIEW_FIELDS: dict[TableName, tuple[str, ...]] = {
    "events": ("start_ns", "duration_ns", "kind", "name", "track", "bytes", "variant", "flags"),
    "messages": ("send_ns", "receive_ns", "receiver", "bytes"),
    "waits": ("start_ns", "end_ns", "track", "kind"),
}
#: What exact blocks need besides.
_EXACT_FIELDS: dict[TableName, tuple[str, ...]] = {
    "events": ("link", "count", "peer", "tag", "detail"),
    "messages": ("send_row", "send_done_row", "receive_row", "receive_done_row"),
    "collectives": ("enter_ns", "leave_ns", "collective", "row", "done_row"),
    "waits": ("cause_track",),
}


class Part(NamedTuple):
    table: TableName
    rows: range


@dataclass
class Drawn:
    """What one task has drawn, or all of them."""

    lanes: Lanes
    traffic: Traffic
    copy_sizes: CopySizes = field(default_factory=CopySizes)
    counters: list[Series] = field(default_factory=list)
    stored: list[Stored] = field(default_factory=list)
    index: dict[str, list[Block]] = field(default_factory=dict)
    columns: dict[str, list[str]] = field(default_factory=dict)
    #: By name, those of the page's elements that are finished.
    elements: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def blank(cls, scope: Scope, grid: Grid) -> "Drawn":
        return cls(Lanes(grid.base_bins), Traffic(len(scope.processes)))

    def extend(self, later: "Drawn") -> None:
        self.lanes.extend(later.lanes)
        self.traffic.extend(later.traffic)
        self.copy_sizes.extend(later.copy_sizes)
        self.counters += later.counters
        self.stored += later.stored
        self.columns |= later.columns
        self.elements |= later.elements
        for table, entries in later.index.items():
            self.index.setdefault(table, []).extend(entries)


def rows_in_scope(scope: Scope) -> list[Part]:
    runs = [(table, rows) for table in START_FIELDS for rows in scope.row_runs(table)]
    runs.append(("critical_path", range(interim.path_rows(scope.merged))))
    return [Part(table, rows) for table, rows in runs if rows]


def is_worth_a_pool(scope: Scope) -> bool:
    """Whether the work outweighs starting one."""
    rows = sum(len(rows) for _, rows in rows_in_scope(scope))
    return rows + PROCESS_ROWS * int(scope.processes.sum()) > POOL_ROWS


def cut_into_parts(scope: Scope) -> list[Part]:
    """Events come first: theirs are the longest tasks, and the others fill the gaps."""
    parts: list[Part] = []
    offsets = scope.merged.offsets("events")
    work = (offsets + PROCESS_ROWS * np.arange(len(offsets))) // PART_ROWS
    for run in scope.process_runs():
        # A process that crosses a multiple of a part's size ends its part.
        crossing = np.flatnonzero(np.diff(work[run.start : run.stop])) + run.start + 1
        firsts = [run.start, *crossing.tolist()]
        for processes in map(range, firsts, [*firsts[1:], run.stop]):
            parts.append(Part("events", scope.rows_of("events", processes)))
    for table, rows in rows_in_scope(scope):
        if table != "events":
            parts += [Part(table, it) for it in cut(rows, PART_ROWS)]
    return parts


def draw_part(scope: Scope, grid: Grid, blocks: BlockWriter, part: Part) -> Drawn:
    table, rows = part
    detail, drawn = Detail(blocks), Drawn.blank(scope, grid)
    drawn.stored, drawn.index, drawn.columns = blocks.stored, detail.index, detail.columns
    batches = _batches(scope, blocks.cutoff, table, rows)
    if table == "events":
        _draw_events(batches, grid, blocks, detail, drawn)
    elif table == "waits":
        _draw_waits(batches, scope, grid, detail)
    elif table == "critical_path":
        _draw_path(batches, scope, grid, detail)
    else:
        for batch, is_exact in batches:
            if table == "collectives":
                detail.add_members(interim.with_last_process(scope.merged, batch))
                continue
            drawn.traffic.add(batch)
            if is_exact:
                detail.add_messages(batch)
    return drawn


#: Each batch, and whether it was read whole, for exact blocks.
_Batches = Iterator[tuple[Frame, bool]]


def _batches(scope: Scope, cutoff: Cutoff, table: TableName, rows: range) -> _Batches:
    """The rows that overlap the window."""
    if table == "critical_path":
        for some in cut(rows, BATCH_ROWS):
            path = interim.path(scope.merged, some.start, some.stop)
            if len(path := path.compress(scope.overlaps(path["start_ns"], path["end_ns"]))):
                yield path, cutoff.keeps(0, int(path["start_ns"][0]))
        return

    offsets = scope.merged.offsets(table)
    last_process = last_start_ns = -1
    for some in cut(rows, BATCH_ROWS):
        low, high = (np.searchsorted(offsets, [some[0], some[-1]], "right") - 1).tolist()
        from_ns = last_start_ns if low == high == last_process else 0
        is_exact = cutoff.keeps(low, from_ns)
        fields = _OVERVIEW_FIELDS.get(table, ()) + _EXACT_FIELDS[table] * is_exact
        if not fields or from_ns >= scope.before_ns:
            continue
        batch = read_batch(scope.merged, table, some, *fields)
        last_process, last_start_ns = high, int(batch[START_FIELDS[table]][-1])
        if table == "events" and is_exact:
            firsts = offsets[low] if low == high else offsets.take(batch["process"])
            batch["row"] = np.arange(some.start, some.stop) - firsts
        if scope.is_window:
            starts = batch[START_FIELDS[table]]
            ends = starts + batch["duration_ns"] if table == "events" else batch[_END_FIELDS[table]]
            batch = batch.compress(scope.overlaps(starts, ends))
        if len(batch):
            yield batch, is_exact


def _draw_events(
    batches: _Batches, grid: Grid, blocks: BlockWriter, detail: Detail, drawn: Drawn
) -> None:
    placer, counters = Placer(grid), Counters(grid.period, len(grid.gpu_of_track), detail)

    def finish_before(process: int) -> None:
        drawn.lanes.add(placer.finish_before(process), blocks)
        counters.finish_before(process)

    for events, is_exact in batches:
        placer.add(events)
        drawn.copy_sizes.add(events)
        counters.add(events)
        if is_exact:
            detail.add_events(events)
        finish_before(int(events["process"][-1]))
    finish_before(len(grid.bins))
    drawn.lanes.sharing = placer.instants.finish()
    drawn.counters = counters.series


def _draw_waits(batches: _Batches, scope: Scope, grid: Grid, detail: Detail) -> None:
    binned = overlays.BinnedWaits(grid.period, detail)
    has_many = np.diff(scope.merged.offsets("waits")) > overlays.BINS
    for waits, is_exact in batches:
        if is_exact:
            overlays.add_waits(waits, detail)
        binned.add(waits.compress(has_many.take(waits["process"])))
        binned.finish_before(int(waits["process"][-1]))
    binned.finish_before(len(has_many))


def _draw_path(batches: _Batches, scope: Scope, grid: Grid, detail: Detail) -> None:
    binned = overlays.BinnedPath(grid.period)
    for path, is_exact in batches:
        if is_exact:
            overlays.add_path(path, detail)
        binned.add(path)
    if interim.path_rows(scope.merged) > overlays.BINS:
        binned.finish(detail)
