"""Charges each moment of the critical path to at most one finding.

Only time on that path can shorten the run, and its moments do not overlap, so no cost is ever
summed over ranks or counted twice.
"""

import numpy as np

from mpitrace.analysis.findings.marks import MOMENTS, STRETCHES, WINDOW, Mark
from mpitrace.analysis.slices.labels import Label, label_of
from mpitrace.analysis.slices.results import Results
from mpitrace.columns.grouping import positions_by, sums
from mpitrace.model.events import Integers, Mask
from mpitrace.model.metadata import Row
from mpitrace.text.units import format_ns

LEAST_SHARE = 0.05

#: Which rows of the ledger's moments a finding lays claim to.
Claim = Mask


class Ledger:
    def __init__(self, results: Results) -> None:
        self.results, self.run_index, self.moments = (
            results,
            results.run_index,
            results.aggregates[MOMENTS],
        )
        self.rank_of_moment = results.run_index.rank_of_track[self.moments["track"]]
        self.findings: list[Row] = []
        #: Patterns that are surely there but cost too little to be findings.
        self.minor: list[Row] = []
        self.window_ns = results.total(WINDOW, "window_ns")
        self._settled_ns = results.total(WINDOW, "settled_ns")
        self._open = np.ones(len(self.moments), np.bool_)
        self._whole = "the selected time" if not results.run_index.selects_everything else "the run"
        if max(self.window_ns, 1) < 0.98 * results.selected_ns:
            self._whole += ", start-up aside"

    def claim(self, mark: Mark) -> Claim:
        """The uncharged moments with any of these marks."""
        return self._open & (self.moments["marks"] & int(mark) != 0)

    def ns(self, claim: Claim, field: str = "ns") -> float:
        return float(self.moments[field][claim].sum())

    def write_off(self, claim: Claim) -> None:
        self._open &= ~claim

    def matters(self, claim: Claim, cost_ns: float) -> bool:
        """Whether the cost is enough to report, also once start-up is left aside."""
        if cost_ns <= 0 or cost_ns < LEAST_SHARE * self.window_ns:
            return False
        settled_ns = cost_ns * self.ns(claim & self.claim(Mark.SETTLED)) / self.ns(claim)
        return settled_ns >= LEAST_SHARE * self._settled_ns

    def cost_text(self, cost_ns: float) -> str:
        share = cost_ns / max(self.window_ns, 1)
        return f"{format_ns(cost_ns)} ({share:.{int(share < LEAST_SHARE)}%} of {self._whole})"

    def charge(
        self,
        kind: str,
        mark: Mark,
        claim: Claim,
        cost_ns: float,
        ranks: list[int],
        text: str,
        advice: str,
    ) -> None:
        """The longest stretch of the mark is the evidence. A minor cost is only noted."""
        matters = self.matters(claim, cost_ns)
        (self.findings if matters else self.minor).append(
            {
                "kind": kind,
                "ranks": ranks,
                "cost_ns": round(cost_ns),
                "share": float(cost_ns / max(self.window_ns, 1)),
                "text": text[0].upper() + text[1:],
                "advice": advice,
                "evidence": self._evidence(mark, claim),
            }
        )
        if matters:
            self.write_off(claim)

    def ns_by_rank(self, claim: Claim) -> Integers:
        return sums(
            self.rank_of_moment[claim], len(self.run_index.ranks), self.moments["ns"][claim]
        )

    def main_ranks(self, claim: Claim) -> list[int]:
        """The ranks that hold a fair part of the claim."""
        shares = self.ns_by_rank(claim)
        return self.run_index.ranks[shares >= 0.2 * shares.max()].tolist()

    def doing(self, claim: Claim) -> list[tuple[Label, float]]:
        """What the path was doing, with its share of the claim."""
        labels, claimed_ns = (
            self.moments.only("label", "ns").compress(claim).folded("label"),
            self.ns(claim),
        )
        return [
            (label_of(self.run_index.names, it["label"]), it["ns"] / claimed_ns)
            for it in labels.take(np.argsort(-labels["ns"], kind="stable")).rows()
        ]

    def _evidence(self, mark: Mark, claim: Claim) -> Row:
        found, claimed = self.results.aggregates[STRETCHES], self.moments.compress(claim)
        at = positions_by((found["marks"], found["track"]), (claimed["marks"], claimed["track"]))
        longest = (found["ns"] * ((found["mark"] == mark) & (at >= 0))).argmax()
        start_ns = int(found["start_ns"][longest])
        return {
            "start_ns": start_ns,
            "end_ns": start_ns + int(found["ns"][longest]),
            "tracks": sorted(
                {int(found[it][longest]) for it in ("track", "first_track", "last_track")}
            ),
        }
