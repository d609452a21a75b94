"""Findings about ranks that keep other ranks waiting."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpitrace.analysis.findings.ledger import Claim, Ledger
from mpitrace.analysis.findings.marks import Mark
from mpitrace.analysis.findings.wait_marks import (
    BY_RANK,
    CHARGED,
    DECIDING,
    PAIRS,
    SPENT,
    WAITED,
    few_of,
)
from mpitrace.analysis.slices.labels import label_of
from mpitrace.analysis.tables.wait_tables import IN_MPI
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import group_ids, positions_by
from mpitrace.model.events import Floats, Integers, Mask
from mpitrace.model.layout import ABSENT, Wait
from mpitrace.text.names import short_name
from mpitrace.text.units import counted, format_ns, format_ranks

#: Unless about half of the others wait too, a faster partner would not shorten the run.
LEAST_WAITING = 0.45
#: How much of the lost time must fit a pattern for the pattern to name the finding.
MOSTLY = 0.6
#: With this many ranks, one that holds up most of them is a straggler, even if through one partner.
LARGE_JOB = 16
REORDERING = {
    Wait.LATE_SENDER: "Send before that work, or give the receiver other work between MPI_Irecv "
    "and its wait.",
    Wait.LATE_RECEIVER: "Post the receive early with MPI_Irecv, or send with MPI_Isend and wait "
    "later.",
}


class WaitFindings:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._run_index, self._aggregates = (
            ledger,
            ledger.run_index,
            ledger.results.aggregates,
        )
        self._charged = self._aggregates[CHARGED]

    def find(self) -> None:
        self._pairs(Wait.LATE_SENDER)
        self._pairs(Wait.LATE_RECEIVER)
        self._stragglers_or_imbalance()

    def longest_wait_ns(self, ranks: Mask) -> int:
        """The most that one of these ranks waited for others."""
        return int(self._aggregates[BY_RANK]["waited_ns"][ranks].max())

    def _claimed_ns(self, claim: Claim, aggregate: Frame, *keys: str) -> Floats:
        """The `ns` of each row, by how much the claim has of the moments with its keys."""
        moments = self._ledger.moments
        shares = Frame(marks=moments["marks"] & DECIDING, rank=self._ledger.rank_of_moment)
        shares = Frame(
            **shares.only(*keys).columns, ns=moments["ns"], claimed=moments["ns"] * claim
        )
        shares = shares.folded(*keys)
        at = positions_by([aggregate[it] for it in keys], [shares[it] for it in keys])
        return aggregate["ns"] * (shares["claimed"] / shares["ns"])[at]

    def _waited_ns(self, claim: Claim) -> NDArray[Any]:
        """By rank: how much of the claim it spent waiting for another."""
        waited = self._aggregates[WAITED]
        return np.bincount(
            waited["rank"], self._claimed_ns(claim, waited, "marks"), len(self._run_index.ranks)
        )

    def _charged_ns(self, claim: Claim) -> Floats:
        """By kind of wait: how much is in the claim, with the path on the rank it waits for."""
        return self._claimed_ns(claim, self._charged, "marks", "rank")

    def _call(self, charged_ns: Floats) -> str:
        by_name = np.bincount(self._charged["name"], charged_ns)
        name = short_name(self._run_index.names[by_name.argmax()])
        return name if by_name.max() >= 0.9 * by_name.sum() else f"{name} and other calls"

    def _busy_ns(self) -> Integers:
        """By rank. Time in MPI is no work, whether or not it is known what it waited for."""
        waited_ns = self._aggregates[BY_RANK]["waited_ns"]
        return self._ledger.window_ns - np.maximum(self._aggregates[IN_MPI]["window_ns"], waited_ns)

    def _meanwhile(self, claim: Claim) -> str:
        (label, share), *others = self._ledger.doing(claim)
        if label.kind == "unrecorded":
            return "had not yet reached its first recorded event"
        if share < 0.25 and label.kind != "host":
            return f"ran many short things, most of all {label} ({share:.0%})"
        text = "ran its own host code" if label.kind == "host" else f"ran {label}"
        if label.kind in ("api", "mpi", "range"):
            text = f"was in {label}"
        if others and others[0][1] >= 0.25:
            text += f" ({share:.0%}) and {others[0][0]} ({others[0][1]:.0%})"
        return text

    def _excess(self, claim: Claim, late: list[int]) -> str:
        """What the late ranks did more of than the others, which may have come before the wait."""
        spent, is_late = self._aggregates[SPENT], np.isin(self._run_index.ranks, late)
        if not len(spent) or is_late.all():
            return ""
        labels, ids = np.unique(spent["label"], return_inverse=True)
        own = is_late[spent["rank"]]
        late_ns = np.bincount(ids, spent["ns"] * own) / is_late.sum()
        excess_ns = late_ns - np.bincount(ids, spent["ns"] * ~own) / (~is_late).sum()
        fitting = np.flatnonzero(excess_ns >= self._ledger.ns(claim) / 2)
        if not len(fitting):
            return ""
        best = fitting[late_ns[fitting].argmin()]  # The innermost of nested ranges.
        label = label_of(self._run_index.names, int(labels[best]))
        if label == self._ledger.doing(claim)[0][0]:
            return ""
        return f". What sets it apart is {format_ns(excess_ns[best])} more in {label}"

    def _pairs(self, kind: Wait) -> None:
        ledger, charged, mark = self._ledger, self._charged, Mark[kind.name]
        # A rank that several wait for at once is a straggler.
        is_late = ledger.claim(Mark.LATE_SENDER | Mark.LATE_RECEIVER)
        several = Mark.BY_SEVERAL
        if len(self._run_index.ranks) >= LARGE_JOB:
            several |= Mark.MOST_WAIT
        by_several, by_any = map(ledger.ns_by_rank, (is_late & ledger.claim(several), is_late))
        claim = ledger.claim(mark) & (2 * by_several <= by_any)[ledger.rank_of_moment]
        if not ledger.matters(claim, cost_ns := ledger.ns(claim)):
            return
        if (
            ledger.ns(claim, "waiting_ns")
            < LEAST_WAITING * (len(self._run_index.ranks) - 1) * cost_ns
        ):
            return
        charged_ns = (
            self._charged_ns(claim) * (charged["kind"] == kind) * (charged["waiter"] != ABSENT)
        )
        pairs, _ = group_ids(charged["rank"], charged["waiter"])
        by_pair = np.bincount(pairs, charged_ns)
        worst = pairs == by_pair.argmax()
        cause, held = charged["rank"][worst][0], charged["waiter"][worst][0]
        late, waiter = self._run_index.ranks[[cause, held]]
        others = int((by_pair >= 0.1 * by_pair.max()).sum()) - 1
        verb = "sent late" if kind == Wait.LATE_SENDER else "posted its receives late"
        where, known = self._call(charged_ns * worst), self._aggregates[PAIRS]
        around = known["range"][
            (known["rank"] == cause) & (known["waiter"] == held) & (known["kind"] == kind)
        ]
        if len(around) and around[0] != ABSENT:
            where += f" (range `{self._run_index.names[around[0]][:80]}`)"
        own = claim & (ledger.rank_of_moment == cause)
        text = f"rank {late} {verb} and kept rank {waiter} waiting"
        if others:
            text += f" in {where}; with {counted(others, 'more such pair')} that cost "
            text += f"{ledger.cost_text(cost_ns)}. Meanwhile rank {late} {self._meanwhile(own)}"
        else:
            text += f" for {ledger.cost_text(cost_ns)} in {where}; "
            text += f"meanwhile it {self._meanwhile(own)}"
        advice, (late_ns, waiter_ns) = REORDERING[kind], self._busy_ns()[[cause, held]]
        # No order of calls makes up for one rank's having more to do.
        if late_ns - waiter_ns >= MOSTLY * cost_ns:
            advice = (
                f"Rank {late} is busy for {format_ns(late_ns)} and rank {waiter} for "
                f"{format_ns(waiter_ns)}: move work from the one to the other."
            )
        ranks = ledger.main_ranks(claim)
        ledger.charge(kind.name.lower(), mark, claim, cost_ns, ranks, text, advice)

    def _stragglers_or_imbalance(self) -> None:
        ledger, ranks = self._ledger, self._run_index.ranks
        claim = ledger.claim(Mark.AWAITED)
        if not ledger.matters(claim, cost_ns := ledger.ns(claim)):
            return
        waited_ns = self._aggregates[BY_RANK]["waited_ns"]
        order = np.argsort(waited_ns, kind="stable")
        steps, spread_ns = np.diff(waited_ns[order])[: few_of(len(ranks))], int(np.ptp(waited_ns))
        always = steps.max() >= MOSTLY * spread_ns >= MOSTLY * cost_ns / 2
        most_wait = ledger.ns(claim & ledger.claim(Mark.MOST_WAIT)) >= MOSTLY * cost_ns
        if always or most_wait or self._computes_evenly(claim):
            if most_wait:
                claim = claim & ledger.claim(Mark.HALF_WAIT)
            late = sorted(ranks[order[: steps.argmax() + 1]].tolist()) if always else None
            self._stragglers(claim, late)
        else:
            self._imbalance(claim)

    def _imbalance(self, claim: Claim) -> None:
        ledger, busy_ns = self._ledger, self._busy_ns()
        workers = ~self._coordinates(busy_ns)
        ranks, busy_ns = self._run_index.ranks[workers], busy_ns[workers]
        cost_ns = min(self._waited_ns(claim)[workers].mean(), busy_ns.max() - busy_ns.mean())
        if ledger.matters(claim, cost_ns):
            heavy = ranks[busy_ns > busy_ns.mean()].tolist()
            text = (
                f"work is uneven, which costs {ledger.cost_text(cost_ns)}: rank "
                f"{ranks[busy_ns.argmax()]} is busy for {format_ns(busy_ns.max())} and rank "
                f"{ranks[busy_ns.argmin()]} for {format_ns(busy_ns.min())}. While others waited in "
                f"{self._call(self._charged_ns(claim))}, the slowest {self._meanwhile(claim)}"
            )
            advice = f"Move work from {format_ranks(heavy)} to the others."
            ledger.charge("imbalance", Mark.AWAITED, claim, cost_ns, heavy, text, advice)

    def _coordinates(self, busy_ns: Integers) -> Mask:
        """Which rank, if any, is a master: nearly idle, and awaiting messages from most others."""
        idlest, is_master = int(busy_ns.argmin()), np.zeros(len(busy_ns), np.bool_)
        pairs = self._aggregates[PAIRS]
        senders = np.count_nonzero(
            (pairs["waiter"] == idlest) & (pairs["kind"] == Wait.LATE_SENDER)
        )
        is_master[idlest] = busy_ns[idlest] < 0.1 * busy_ns.max() and senders >= max(
            len(busy_ns) / 2, 2 + (len(busy_ns) > 3)
        )
        return is_master

    def _computes_evenly(self, claim: Claim) -> bool:
        """Where GPUs wait for each other, the work that could be uneven is their kernels'."""
        charged_ns = self._charged_ns(claim)
        if 2 * charged_ns[self._charged["on_gpu"]].sum() < charged_ns.sum():
            return False
        return bool(2 * np.ptp(self._aggregates[BY_RANK]["work_ns"]) < self._ledger.ns(claim))

    def _stragglers(self, claim: Claim, always: list[int] | None) -> None:
        ledger = self._ledger
        if not ledger.matters(claim, cost_ns := ledger.ns(claim)):
            return
        late = always or ledger.main_ranks(claim)
        kept = int((self._waited_ns(claim) >= 0.25 * cost_ns).sum())
        what = f"waiting for {ledger.cost_text(cost_ns)} in {self._call(self._charged_ns(claim))}"
        if always or len(late) == 1:
            who = "it" if len(late) == 1 else "they"
            text = f"{format_ranks(late)} kept {counted(max(kept, 1), 'rank')} {what}; "
            text += f"meanwhile {who} {self._meanwhile(claim)}{self._excess(claim, late)}"
            advice = "Find out why that takes longer there, or move some of it to the other ranks."
            if ledger.doing(claim)[0][0].kind == "unrecorded":
                advice = "Record from earlier on, or several steps, to see what held it up."
        else:
            text = f"a different rank was last from step to step ({format_ranks(late)}) and kept "
            text += f"the others {what}; meanwhile it {self._meanwhile(claim)}"
            advice = "Synchronise less often, or look for noise: other jobs, I/O, unbound ranks."
        ledger.charge("straggler", Mark.AWAITED, claim, cost_ns, late, text, advice)
