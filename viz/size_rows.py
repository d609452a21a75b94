"""What the page needs to find the events behind a row of "Communication by size".

It inverts the naming and scaling of `analysis.tables.sizes`; page/choice/by-size.js applies it.
"""

from mpitrace.model.collectives import ALL_GATHER, ALL_TO_ALL, GATHER, collective_of
from mpitrace.model.metadata import Row, Shape
from mpitrace.store.merged_file import MergedFile


def size_rows(merged: MergedFile) -> list[Row]:
    """Each row, with the kernel shapes that state its collective and how sizes are scaled."""
    shapes: dict[str, list[int]] = {}
    for number, shape in enumerate(merged.definitions.shapes):
        if shape.collective or shape.group:
            shapes.setdefault(_row_name(shape), []).append(number)
    is_imported = not merged.processes[0].token
    return [
        row | {"shapes": shapes.get(row["name"], []), "in_parts": _in_parts(row, is_imported)}
        for row in merged.summary("size")
    ]


def _row_name(shape: Shape) -> str:
    stated = shape.collective or ""
    collective = collective_of(stated)
    return f"nccl{collective.name if collective else stated.title()}"


def _in_parts(row: Row, is_imported: bool) -> dict[str, bool]:
    """For each source of a size, whether the row multiplies that by the collective's ranks."""
    collective = collective_of(row["name"])
    is_in_parts = bool(collective and collective.is_in_parts)
    return {
        "mpi": is_in_parts and not is_imported,
        "nccl": is_in_parts or collective == ALL_TO_ALL,
        "pytorch": collective in (ALL_GATHER, GATHER),
    }
