"""The aggregates of all slices together, from which the tables and findings are written."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpitrace.analysis.slices.aggregates import Aggregate, Aggregates, Partials
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.columns import intervals
from mpitrace.model.events import Integers
from mpitrace.store.merged_file import MergedFile
from mpitrace.text.views import gpu_labels

#: By slice: `selected_ns`.
SELECTED = Aggregate("selected time", ("start_ns",))


def measure_lengths(aggregate: Aggregate, start_ns: int, **sets: Integers) -> Partials:
    lengths = {name: np.array([intervals.length_ns(it)]) for name, it in sets.items()}
    return aggregate.of(start_ns=np.array([start_ns]), **lengths)


@dataclass
class Results:
    merged: MergedFile
    run_index: RunIndex
    aggregates: Aggregates

    @cached_property
    def ranks(self) -> set[int]:
        """The selected ones."""
        return set(self.run_index.ranks[self.run_index.selected_ranks].tolist())

    @cached_property
    def selected_ns(self) -> int:
        return self.total(SELECTED, "selected_ns")

    @cached_property
    def gpu_labels(self) -> list[str]:
        return gpu_labels(self.merged.definitions.gpus)

    def total(self, aggregate: Aggregate, field: str) -> int:
        return int(self.aggregates[aggregate][field].sum())
