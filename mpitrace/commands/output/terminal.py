"""Prints tables as text, JSON or CSV. Users' names stay text: no escape code or formula acts."""

import csv
import json
import shutil
import sys
import textwrap
from collections.abc import Callable
from typing import Any

from rich.cells import cell_len, set_cell_size

from mpitrace.model.metadata import Row
from mpitrace.text.cutting import cut_apart
from mpitrace.text.escaping import printable
from mpitrace.text.names import short_name, short_names
from mpitrace.text.units import format_bytes, format_change, format_ns, format_runs, runs_of
from mpitrace.text.views import VIEWS, Column, Unit, View
from mpitrace.writers.spreadsheets import csv_cell

WIDTH = 100
#: A table whose names would get less room than this goes on in a second table.
LEAST_NAME_WIDTH = 22

FORMATS: dict[Unit, Callable[[Any], str]] = {
    "text": str,
    "name": short_name,
    "count": "{:,}".format,
    "ns": format_ns,
    "bytes": format_bytes,
    "share": "{:.1%}".format,
    "change": format_change,
    "ratio": "{:,.2f}".format,
    "ranks": lambda ranks: format_runs(runs_of(ranks), most=3),
    "flag": lambda flag: "yes" if flag else "NO",
    "bytes_per_s": lambda rate: f"{format_bytes(rate)}/s",
    "rate": lambda rate: format_bytes(rate).removesuffix("B").strip(),
    "ppm": "{:.2f} ppm".format,
}


def print_rows(view: View, rows: list[Row], output_format: str) -> None:
    if output_format == "json":
        print_json(rows)
    elif output_format == "csv":
        print_csv(list(rows[0]) if rows else [column.key for column in view.columns], rows)
    elif rows:
        print_table(view, rows)
        _print_counters(rows)
    else:
        print(f"{view.title}: none")


def print_json(document: object) -> None:
    print(json.dumps(document, indent=1))


def print_csv(keys: list[str], rows: list[Row]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([keys, *([csv_cell(row[key]) for key in keys] for row in rows)])


def print_table(view: View, rows: list[Row]) -> None:
    """Leaves out columns that have no figure. Figures keep their room, and texts give way."""
    width = max(shutil.get_terminal_size().columns, WIDTH) if sys.stdout.isatty() else WIDTH
    columns = []
    for key, heading, unit in view.columns:
        values = [row[key] for row in rows]
        if any(value is not None for value in values) or key in ("max_over_min", "bound_ns"):
            shown = _shortening(rows, key) if unit == "name" else FORMATS[unit]
            cells = ["–" if it is None else printable(shown(it)) for it in values]
            columns.append(_Column([heading, *cells], any(isinstance(it, str) for it in values)))
    first, *rest = columns
    parts = [[first]]
    for column in rest:
        if sum(it.least_width + 2 for it in [*parts[-1], column]) - 2 > width:
            parts.append([first])
        parts[-1].append(column)
    for number, part in enumerate(parts):
        widths = [column.width for column in part]
        while sum(widths) + 2 * len(part) - 2 > width:
            widths[max(range(len(part)), key=lambda at: widths[at] * part[at].is_text)] -= 1
        fitted = [column.fitted(room) for column, room in zip(part, widths, strict=True)]
        heading, *lines = ("  ".join(cells).rstrip() for cells in zip(*fitted, strict=True))
        print(
            "\n" * bool(number) + heading, "-" * (sum(widths) + 2 * len(part) - 2), *lines, sep="\n"
        )


def _shortening(rows: list[Row], key: str) -> Callable[[str], str]:
    """A kernel's own short name also differs from those of kernels that are not shown."""
    short = short_names(row[key] for row in rows if row[key] is not None)
    short |= {row[key]: row["short_name"] for row in rows if key == "name" and "short_name" in row}
    return short.__getitem__


class _Column:
    def __init__(self, cells: list[str], is_text: bool) -> None:
        self.cells, self.is_text = cells, is_text
        self.width = min(max(map(cell_len, cells)), 1000)
        self.least_width = min(self.width, LEAST_NAME_WIDTH) if is_text else self.width

    def fitted(self, width: int) -> list[str]:
        if self.is_text:
            cuts = cut_apart(set(self.cells), width)
            return [set_cell_size(cuts[cell], width) for cell in self.cells]
        return [cell.rjust(width) for cell in self.cells]


def _print_counters(rows: list[Row]) -> None:
    """Hardware counters that an imported trace has, summed by kernel."""
    counting = [row for row in rows if row.get("counters")]
    names = dict.fromkeys(name for row in counting for name in row["counters"])
    if names:
        columns = [Column(f"counter {name}", printable(name), "rate") for name in names]
        table = [
            {"name": row["name"]} | {f"counter {it}": row["counters"].get(it) for it in names}
            for row in counting
        ]
        print()
        print_table(View("Counters", (VIEWS["kernel"].columns[0], *columns)), table)


def print_wrapped(lead: str, text: str) -> None:
    indent = " " * len(lead)
    print(textwrap.fill(printable(text), WIDTH, initial_indent=lead, subsequent_indent=indent))
