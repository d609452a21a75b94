"""Works out what made each late rank late.

Others wait during whatever a late rank does last, which need not be what delayed it. So the waiting
that a rank causes is put down to the code in which it spent more time than the other ranks.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpitrace.analysis.budget.categories import WORK, Category
from mpitrace.analysis.budget.naming import NEARLY_ALL, codes_of
from mpitrace.analysis.budget.segments import Segmenter, lengths_of
from mpitrace.analysis.findings.cause import Filter
from mpitrace.analysis.findings.ledger import LEAST_SHARE, Ledger
from mpitrace.analysis.findings.marks.mark import Mark
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.analysis.tables.verdict import WAITED
from mpitrace.analysis.tables.wait_tables import WAITS
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import group_ids, positions_by, positions_of, rows_by_group
from mpitrace.model.events import Floats, Integers, Mask
from mpitrace.model.layout import ABSENT, Wait

#: Each rank's time in each piece of code, on the path or not.
SPENT = Aggregate("spent", ("rank", "code"))
#: An excess that explains this much of a rank's lateness is taken for all of it; one that explains
#: less than the second figure is chance.
MOSTLY, HARDLY = 0.6, 0.25
#: Code in which the others spend less than this share of the late rank's time is not theirs.
NOT_SHARED = 0.1

AWAITED = Filter(
    tuple(it for it in Category if it != Category.COMMUNICATION), Mark.IN_WINDOW | Mark.AWAITED
)


class Blame(NamedTuple):
    """Some of the waiting, with the ranks and the pieces of code that it is put down to."""

    ranks: Integers
    codes: Integers
    #: By code.
    ns: Floats
    #: The ranks have more of this work than the others; and the others have none of it.
    is_excess: bool
    is_extra: bool = False


def measure_spent(segmenter: Segmenter, work: Frame) -> Partials:
    """`work` is that of the findings' window."""
    run_index = segmenter.activity.run_index
    # Other threads are mostly idle outside their calls and ranges.
    always = run_index.is_main_track | (run_index.gpu_of_track != ABSENT)
    counted = always.take(work["track"]) | (work["row"] != ABSENT)
    return SPENT.of(
        rank=run_index.rank_of_track.take(work["track"]),
        code=codes_of(run_index, work),
        ns=lengths_of(work) * counted,
    )


class Loads:
    """How long each rank spent in each piece of code."""

    def __init__(self, ledger: Ledger) -> None:
        self._spent, self.size = ledger.results.aggregates[SPENT], len(ledger.run_index.ranks)
        self.busy_ns = self.in_codes(self._spent["code"][self._spent["code"] >= 0])
        self.waited_ns = ledger.results.aggregates[WAITED]["for_ranks_ns"].astype(np.float64)
        #: All ranks but a master, which is nearly idle and awaits messages from most others.
        self.workers: Mask = np.ones(self.size, np.bool_)
        idlest, waits = int(self.busy_ns.argmin()), ledger.results.aggregates[WAITS]
        senders = waits["cause"][(waits["rank"] == idlest) & (waits["kind"] == Wait.LATE_SENDER)]
        if len(set(senders.tolist())) > max(self.size / 2, 2):
            self.workers[idlest] = self.busy_ns[idlest] >= NOT_SHARED * self.busy_ns.max()

    @cached_property
    def in_common_ns(self) -> Floats:
        """By rank: its work in code that the others have too, up to their usual time there."""
        work = self._spent.compress(self._spent["code"] >= 0)
        common_ns = np.minimum(work["ns"], self.usual_ns(work["code"]))
        return np.bincount(work["rank"], common_ns, self.size).astype(np.float64)

    def in_codes(self, codes: Integers) -> Floats:
        """By rank."""
        spent = self._spent.compress(np.isin(self._spent["code"], codes))
        return np.bincount(spent["rank"], spent["ns"], self.size).astype(np.float64)

    def of(self, ranks: Integers, codes: Integers) -> Floats:
        at = positions_by((ranks, codes), (self._spent["rank"], self._spent["code"]))
        return np.append(self._spent["ns"], 0)[at].astype(np.float64)

    def usual_ns(self, codes: Integers) -> Floats:
        """For each, the mean among the workers that spent no more than the mean in it."""
        spent, count = self._spent.compress(self.workers[self._spent["rank"]]), self.workers.sum()
        known, ids = np.unique(spent["code"], return_inverse=True)
        heavy = spent["ns"] * count > np.bincount(ids, spent["ns"])[ids]
        usual = np.bincount(ids, spent["ns"] * ~heavy) / (count - np.bincount(ids, heavy)).clip(
            min=1
        )
        return np.append(usual, 0)[positions_of(codes, known)]


def find_blame(ledger: Ledger, loads: Loads) -> Iterator[Blame]:
    late, path = ledger.rows(AWAITED), _by_rank_and_code(ledger, ledger.rows(Filter()))
    awaited_ns = np.bincount(late["rank"], late["ns"], loads.size)
    path["usual_ns"], spent_ns = loads.usual_ns(path["code"]), loads.of(path["rank"], path["code"])
    path["spent_ns"] = spent_ns
    # Only what lies on the path can have delayed anybody.
    excess_ns = (
        (spent_ns - path["usual_ns"]).clip(min=0) * path["ns"] / np.maximum(spent_ns, path["ns"])
    )
    explained = np.bincount(path["rank"], excess_ns, loads.size) / awaited_ns.clip(min=1)
    # A rank that is nearly the only late one has no turns to take with others.
    enough = np.where(awaited_ns >= NEARLY_ALL * awaited_ns.sum(), HARDLY, MOSTLY)
    scales = np.where(explained >= enough, 1 / explained.clip(min=HARDLY), explained >= HARDLY)
    path["blame_ns"] = np.minimum(excess_ns * scales[path["rank"]], path["ns"])
    path["blame_ns"] *= awaited_ns[path["rank"]] > 0
    yield from _by_excess(
        ledger, loads, path.compress((path["blame_ns"] > 0) & (path["code"] >= 0))
    )
    left_ns = (awaited_ns - np.bincount(path["rank"], path["blame_ns"], loads.size)).clip(min=0)
    if ledger.matters(left_ns.sum()):
        yield from _by_turns(ledger, loads, path, left_ns)


def _by_rank_and_code(ledger: Ledger, rows: Frame) -> Frame:
    codes = codes_of(ledger.run_index, rows)
    return Frame(rank=rows["rank"], code=codes, ns=rows["ns"]).folded("rank", "code")


def _by_excess(ledger: Ledger, loads: Loads, path: Frame) -> Iterator[Blame]:
    """A rank with a larger share of the problem is slower in all its code, which is one cause.
    Each large job that it alone has is another. Ranks that are late for one reason go together."""
    alone = path["usual_ns"] < NOT_SHARED * path["spent_ns"]
    # Where the ranks do quite different things, as in a coupled model, each one's is its main job.
    usual_busy_ns = loads.busy_ns[loads.workers].min()
    alone &= loads.in_common_ns[path["rank"]] >= HARDLY * usual_busy_ns
    alone &= usual_busy_ns >= NOT_SHARED * loads.busy_ns[path["rank"]]
    path["is_extra"] = alone
    apart = alone & (path["blame_ns"] >= LEAST_SHARE / 2 * ledger.window_ns)
    # The code that leads a row's cause: its own, or else the largest of its rank's rest.
    rest_ns = np.bincount(path["rank"], path["blame_ns"] * ~apart, loads.size)
    all_ns = np.bincount(path["rank"], path["blame_ns"], loads.size)
    may_lead = ~apart | (rest_ns < HARDLY / 2 * all_ns)[path["rank"]]
    leaders = path.compress(may_lead).best("blame_ns", "rank")
    leader = positions_of(path["rank"], leaders["rank"])
    reasons = np.where(apart, path["code"], leaders["code"][leader])
    extras = np.where(apart, True, leaders["is_extra"][leader])
    for rows in rows_by_group(*group_ids(reasons)):
        own = path.take(rows)
        if ledger.matters(own["blame_ns"].sum()):
            by_code = own.only("code", "blame_ns").folded("code")
            by_rank = np.bincount(own["rank"], own["blame_ns"])
            is_extra = 2 * own["blame_ns"][extras[rows]].sum() > by_rank.sum()
            yield Blame(
                np.flatnonzero(by_rank), by_code["code"], by_code["blame_ns"], True, is_extra
            )


def _by_turns(ledger: Ledger, loads: Loads, path: Frame, left_ns: Floats) -> Iterator[Blame]:
    """Ranks can be late in turn, with equal work in all. Then the path, which always follows the
    late one, spends more time in the code that delays them than any one rank does."""
    by_code = path.only("code", "ns", "blame_ns", "usual_ns").folded("code", most=["usual_ns"])
    size = max(int(loads.workers.sum()), 2)
    excess_ns = (by_code["ns"] - by_code["blame_ns"] - by_code["usual_ns"]).clip(min=0)
    excess_ns *= min(size / (size - 1), left_ns.sum() / max(excess_ns.sum(), 1))
    ranks = np.flatnonzero(left_ns)
    if excess_ns.sum() >= HARDLY * left_ns.sum():
        blamed = (by_code["code"] >= 0) & (excess_ns > 0)
        yield Blame(ranks, by_code["code"][blamed], excess_ns[blamed], False)
        return
    # Other causes may explain it, as when they queued for a GPU.
    if ledger.charged_ns + path["blame_ns"].sum() >= HARDLY * left_ns.sum():
        return
    # Nothing sets them apart: they were already behind when the recording began, say.
    late = _by_rank_and_code(ledger, ledger.rows(AWAITED._replace(categories=WORK)))
    late["ns"] *= (left_ns / np.bincount(late["rank"], late["ns"], loads.size).clip(min=1)).clip(
        max=1
    )[late["rank"]]
    late = late.folded("code")
    yield Blame(ranks, late["code"], late["ns"], False)
