"""Limits a report to some ranks, a time window or a stage."""

from collections.abc import Collection
from dataclasses import dataclass

from mpitrace.errors import MpitraceError
from mpitrace.model.metadata import MAX_RANKS
from mpitrace.text.quantities import rank_runs
from mpitrace.text.units import format_ns, format_ranks


@dataclass(frozen=True)
class Selection:
    ranks: Collection[int] | None = None
    #: Since the run's start.
    window_ns: tuple[int, int] | None = None
    #: The name of a stage, or of any range.
    stage: str | None = None

    def check(self, ranks: list[int], run_ns: int) -> None:
        """Refuses ranks or a window of which a run with these ranks and this length has nothing."""
        if self.ranks is not None and not any(rank in self.ranks for rank in ranks):
            has = format_ranks(ranks)
            raise MpitraceError(f"none of the chosen ranks is in this trace, which has {has}")
        if self.window_ns is not None and self.window_ns[0] >= min(self.window_ns[1], run_ns):
            lasts = format_ns(run_ns)
            raise MpitraceError(f"the window holds nothing of this run, which lasts {lasts}")


EVERYTHING = Selection()


def rank_set(text: str) -> frozenset[int]:
    runs = rank_runs(text)
    if any(ranks.stop > MAX_RANKS for ranks in runs):
        raise ValueError("it is out of range")
    return frozenset().union(*runs)
