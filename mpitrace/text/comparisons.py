"""The columns and words of a comparison of runs, as the terminal and its page show them."""

from typing import Any

from mpitrace.model.metadata import Row
from mpitrace.text.cutting import cut_apart
from mpitrace.text.names import short_names
from mpitrace.text.views import Column

#: The first is the speed-up over the ideal one; the others are POP's.
EFFICIENCIES = (
    Column("efficiency", "of ideal", "share"),
    Column("global", "global", "share"),
    Column("computation", "computation", "share"),
    Column("parallel", "parallel", "share"),
    Column("load_balance", "load balance", "share"),
    Column("communication", "communication", "share"),
    Column("serialisation", "serialisation", "share"),
    Column("transfer", "transfer", "share"),
)


def scaling_title(study: dict[str, Any]) -> str:
    return f"{'Weak' if study['weak'] else 'Strong'} scaling"


def run_labels(count: int) -> list[str]:
    """In the order in which the runs were named."""
    return ["before", "after"] if count == 2 else [f"run {at + 1}" for at in range(count)]


def part_names(rows: list[Row], width: int) -> list[str]:
    short = short_names(row["name"] for row in rows)
    cuts = cut_apart(set(short.values()), width)
    return [cuts[short[row["name"]]] for row in rows]
