"""The figures of all slices together, from which the tables and findings are written."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpitrace.analysis.slices.aggregates import Figure, Figures, Measured
from mpitrace.analysis.slices.run_index import Roster
from mpitrace.columns import intervals
from mpitrace.model.events import Integers, Mask
from mpitrace.store.merged_file import MergedFile
from mpitrace.text.views import gpu_labels

#: By slice: `selected_ns`.
SELECTED = Figure("selected time", ("start_ns",))


def measure_lengths(figure: Figure, start_ns: int, **sets: Integers) -> Measured:
    lengths = {name: np.array([intervals.length_ns(it)]) for name, it in sets.items()}
    return figure.of(start_ns=np.array([start_ns]), **lengths)


@dataclass
class Whole:
    merged: MergedFile
    roster: Roster
    figures: Figures
    #: The selected ranks, by position in `Roster.ranks`.
    ranks: Mask
    is_selection: bool

    @cached_property
    def selected_ns(self) -> int:
        return self.total(SELECTED, "selected_ns")

    @cached_property
    def gpu_labels(self) -> list[str]:
        return gpu_labels(self.merged)

    def total(self, figure: Figure, field: str) -> int:
        return int(self.figures[figure][field].sum())
