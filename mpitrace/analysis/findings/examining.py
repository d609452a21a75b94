"""Examines each cause in one slice: what its change saves, who waits for it, and where it shows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpitrace.analysis.budget.segments import lengths_of, spans_of
from mpitrace.analysis.findings.cause import (
    Cause,
    Change,
    Filter,
    Lateness,
    OwnGpus,
    Shorten,
    Spread,
    StopWaiting,
)
from mpitrace.analysis.findings.evidence import best_instances, waits_for
from mpitrace.analysis.findings.ledger import Ledger
from mpitrace.analysis.findings.marks.marking import Marking
from mpitrace.analysis.replay.balance import balanced
from mpitrace.analysis.replay.graph import Action, Graph
from mpitrace.analysis.replay.walk import Savings, savings_of
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.model.events import Mask
from mpitrace.model.layout import ABSENT, Kind, Wait

#: Libraries follow a blocking copy with a wait for it, which is part of the same statement.
FOLLOW_UP_NS = 200_000

#: By cause: the time that its change touches on each rank; the waits that it is the root of; and
#: its clearest instance for each call that waits, on `track`, with its `waiter` or else itself.
TOUCHED = Aggregate("touched", ("cause", "rank"))
WAITERS = Aggregate("waiters", ("cause", "rank", "name"))
EVIDENCE = Aggregate("evidence", ("cause", "name"), best="merit")


class Question(NamedTuple):
    """What a worker needs of a `Cause`."""

    owned: Filter
    change: Change
    lateness: Lateness | None
    clearest_slice: int


class Examiner:
    def __init__(
        self, marking: Marking, path: Callable[[], Frame], graph: Graph, slice_number: int
    ) -> None:
        """`path` gives the critical path's stretches, which many slices do not need."""
        self._marking, self._segmenter, self._path = marking, marking.segmenter, path
        self._activity, self._run_index = marking.activity, marking.activity.run_index
        self._graph, self._slice_number = graph, slice_number

    def examine(self, number: int, question: Question) -> tuple[Savings, Partials]:
        late = question.lateness and self._matching(self._path(), question.lateness.segments)
        savings, touched = self._apply(question, late)
        ranks = self._run_index.rank_of_track[touched["track"]]
        partials = TOUCHED.of(cause=np.full(len(ranks), number), rank=ranks, ns=touched["ns"])
        waits = None
        if late is not None:
            waits = waits_for(self._segmenter, late)
            partials |= WAITERS.of(
                cause=np.full(len(waits), number),
                rank=self._run_index.rank_of_track[waits["track"]],
                **waits.only("name", "ns").columns,
            )
        if waits is None and self._slice_number != question.clearest_slice:
            return savings, partials
        owned = self._matching(self._path(), question.owned)
        evidence = best_instances(self._activity, owned, waits)
        return savings, partials | EVIDENCE.of(
            cause=np.full(len(evidence), number), **evidence.columns
        )

    def _matching(self, stretches: Frame, wanted: Filter) -> Frame:
        if wanted.tracks is not None:
            stretches = stretches.compress(wanted.tracks.take(stretches["track"]))
        stretches = self._marking.having(stretches, wanted.marks)
        segments = self._segmenter.of(stretches, with_samples=wanted.codes is not None)
        return segments.only("start", "end", "track", "marks").compress(
            wanted.matches(self._run_index, segments)
        )

    def _apply(self, question: Question, late: Frame | None) -> tuple[Savings, Frame]:
        """What the change saves, and the time that it touches by track."""
        change, activity, actions = question.change, self._activity, self._graph.actions
        spans, rates, ignored = intervals.NOTHING, np.zeros(0), np.zeros(len(actions), np.bool_)
        if isinstance(change, Shorten):
            spans = intervals.union(
                spans_of(self._matching(self._segmenter.working, change.segments))
            )
            rates = np.full(spans.shape[1], change.share)
        elif isinstance(change, Spread):
            assert late is not None
            assert question.lateness
            times = intervals.union(activity.times(spans_of(late)))
            work = self._segmenter.of(self._segmenter.working, with_samples=False)
            spans, rates = balanced(self._segmenter, work, change.ranks, times)
            rates *= question.lateness.share
        elif isinstance(change, OwnGpus):
            kernels = self._matching(self._segmenter.working, question.owned)
            spans, rates = spans_of(kernels), self._marking.turns_ns(kernels) / lengths_of(kernels)
            ignored = self._in_window(actions["kind"] == int(Wait.QUEUE))
            processes = self._run_index.process_of_track
            ignored &= processes[actions["track"]] != processes[actions["cause_track"]]
        else:
            ignored = self._in_window(self._edges_of(change))
        touched = Frame(track=activity.lanes(spans[0]), ns=(spans[1] - spans[0]) * rates)
        ended = actions.compress(ignored & (actions["action"] == int(Action.END_WAIT)))
        touched = Frame.joined([touched, Frame(track=ended["track"], ns=ended["value"])])
        return savings_of(activity, spans, rates, ignored), touched

    def _in_window(self, chosen: Mask) -> Mask:
        return chosen & (intervals.contains(self._marking.window, self._graph.actions["time"]) >= 0)

    def _edges_of(self, change: StopWaiting) -> Mask:
        activity, actions = self._activity, self._graph.actions
        chosen = actions["kind"] == int(change.kind)
        if change.cause_tracks is not None:
            chosen &= change.cause_tracks[actions["cause_track"]]
        if change.name != ABSENT:
            calls = np.flatnonzero(activity.of_kind(Kind.API) & (activity.name == change.name))
            sites = self._run_index.code.sites_of(activity.path[calls])
            spans = activity.spans(calls[sites == change.site])
            spans[1] += FOLLOW_UP_NS
            moments = activity.laid_out(actions["track"][chosen], actions["time"][chosen])
            chosen[chosen] = intervals.contains(intervals.union(spans), moments) != ABSENT
        return chosen


def question_of(ledger: Ledger, cause: Cause) -> Question:
    shown = cause.foremost or cause.owned
    return Question(shown, cause.change, cause.lateness, ledger.clearest_slice(shown))
