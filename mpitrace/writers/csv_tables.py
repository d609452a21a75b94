"""Writes one CSV file per table, with the columns of the Python API's tables."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from mpitrace.columns.frames import Frame
from mpitrace.model.code import Code, Site
from mpitrace.model.events import MESSAGE, Table
from mpitrace.model.kinds import KINDS
from mpitrace.parallel.progress import Phase
from mpitrace.parallel.workers import working
from mpitrace.selection.rows import START_FIELDS, read_batch
from mpitrace.selection.selection import Selection
from mpitrace.store.merged_file import TableName
from mpitrace.store.replacing import writing
from mpitrace.writers.event_tables import Naming, no_events, with_launches
from mpitrace.writers.spreadsheets import csv_cell

TABLES = {kind: traits.table for kind, traits in KINDS.items() if traits.table}
#: Rows that are Python objects at once.
BATCH_ROWS = 1 << 15
#: With fewer batches, a pool takes longer to start than it saves.
POOL_BATCHES = 16
_SOURCES: tuple[TableName, ...] = "events", "messages"


def write_csv(selection: Selection, directory: Path, workers: int | None = None) -> list[Path]:
    naming = Naming(selection.merged)
    blanks = {name: naming.events(kind, no_events()) for kind, name in TABLES.items()}
    blanks["messages"] = naming.messages(Frame.empty(MESSAGE))
    paths = {name: directory / f"{name}.csv" for name in (*blanks, "call_paths")}
    tasks = [
        (table, rows)
        for table in _SOURCES
        for rows in selection.batches(table, BATCH_ROWS, from_start=False)
    ]
    # No earlier table is replaced until all the new ones are written.
    with ExitStack() as stack:
        files = {name: stack.enter_context(writing(it)).file for name, it in paths.items()}
        for name, blank in blanks.items():
            files[name].write(_lines([blank.dtype.names or ()]))
        files["call_paths"].write(_lines(_call_paths(selection.merged.code)))
        pool = stack.enter_context(working(workers if len(tasks) >= POOL_BATCHES else 1, directory))
        for texts in pool.map(Phase.EXPORT, _format_batch, (selection, naming), tasks):
            for name, text in texts.items():
                files[name].write(text)
        for file in files.values():
            file.flush()
    return list(paths.values())


def _call_paths(code: Code) -> Iterator[Iterable[object]]:
    """One row for each frame, from depth 0 for the innermost."""
    yield "path", "depth", *Site._fields
    for path in range(len(code.site_of_path)):
        for depth, frame in enumerate(code.frames(path)):
            yield path, depth, *map(csv_cell, frame)


def _format_batch(
    shared: tuple[Selection, Naming], task: tuple[TableName, range]
) -> dict[str, bytes]:
    (selection, naming), (table, rows) = shared, task
    batch = read_batch(selection.merged, table, rows)
    inside = selection.contains(batch[START_FIELDS[table]])
    if table == "messages":
        return {"messages": _format(naming.messages(batch.compress(inside)))}
    events = with_launches(selection.merged, rows, batch, inside)
    return {
        name: _format(naming.events(kind, events.compress(events["kind"] == kind)))
        for kind, name in TABLES.items()
    }


def _format(table: Table) -> bytes:
    columns = [_cells(name, table[name]) for name in table.dtype.names or ()]
    return _lines(zip(*columns, strict=True))


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO(newline="")
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _cells(name: str, column: NDArray[Any]) -> list[object]:
    values = column.tolist()
    if column.dtype.kind == "f":  # Integers, of which some are absent.
        return [int(value) if value == value else None for value in values]
    if column.dtype.kind != "O":
        return values
    cells = {}
    for value in set(values):
        if isinstance(value, tuple):
            cells[value] = csv_cell((dict(value) if name == "counters" else list(value)) or None)
        else:
            cells[value] = csv_cell(value)
    return [cells[value] for value in values]
