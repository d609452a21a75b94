"""Marks the time of copies between host and GPU that follow a wasteful pattern."""

import numpy as np

from mpitrace.analysis.findings.marks import Mark, Marking
from mpitrace.analysis.slices.aggregates import Figure, Measured, rounded
from mpitrace.analysis.slices.survey import SMALL_BYTES, Survey, host_copies
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import group_ids
from mpitrace.model.events import Integers, Mask
from mpitrace.model.layout import ABSENT, Direction, Flag, Kind, Operation

#: The marked copies. `guessed` are staged for messages whose sizes were not recorded.
COPIES = Figure("marked copies", ("mark", "rank", "size"))


def mark_copies(marking: Marking, survey: Survey) -> Measured:
    chosen = host_copies(marking.activity)
    return _Copies(marking, chosen).mark(survey) if len(chosen) else {}


class _Copies:
    def __init__(self, marking: Marking, chosen: Integers) -> None:
        a = self._activity = marking.activity
        self._marking = marking
        self._rows, self._calls = a.work[chosen], a.launch[chosen]
        self._bytes, self._inward = a.bytes[self._rows], a.variant[self._rows] == Direction.HtoD

    def mark(self, survey: Survey) -> Measured:
        a, rows = self._activity, self._rows
        staged, guessed = self._staged()
        spent_ns = (a.end[rows] - a.start[rows]).clip(min=1)
        rates = self._bytes / spent_ns
        small, pageable = self._bytes < SMALL_BYTES, a.flags[rows] & Flag.PAGEABLE != 0
        each = Frame(
            rank=a.ranks_of(rows),
            size=rounded(self._bytes),
            count=np.ones(len(rows), np.int64),
            inward=self._inward,
            bytes=self._bytes,
            spent_ns=spent_ns,
            guessed=staged & guessed,
        )
        parts = []
        for mark, chosen in (
            (Mark.STAGED, staged),
            (Mark.ROUND_TRIP, self._round_trips(~staged)),
            (Mark.PAGEABLE, ~small & pageable & (rates < survey.pinned_rate / 2)),
            (Mark.SMALL_COPY, small & (rates < survey.bus_rate / 2)),
        ):
            if chosen.any():
                self._marking.mark(mark, self._times(chosen))
            parts.append(each.compress(chosen & a.owned[rows]))
            parts[-1]["mark"] = np.full(len(parts[-1]), int(mark))
        return COPIES.of(**Frame.joined(parts).columns)

    def _times(self, chosen: Mask) -> Integers:
        """The copies; and from their calls' start to their end, unless other work was running."""
        a, rows, calls = self._activity, self._rows[chosen], self._calls[chosen]
        spans, known = a.spans(rows), calls != ABSENT
        lead = spans[:, known]
        lead[0] -= (a.start[rows[known]] - a.start[calls[known]]).clip(min=0)
        around = intervals.union(lead, a.spans(calls[known]))
        others = intervals.union(a.spans(np.setdiff1d(a.work, rows), a.roster.process_of_track))
        tracks = a.lanes(around[0])
        by_process = a.laid_out(a.roster.process_of_track[tracks], a.times(around))
        ours, _, alone = intervals.overlaps(by_process, intervals.outside(others))
        return self._marking.times_on(np.hstack([spans, a.laid_out(tracks[ours], a.times(alone))]))

    def _followed(
        self, rows: Integers, sizes: Integers, first: Mask, second: Mask
    ) -> tuple[Integers, Integers]:
        """Pairs of rows, in one process and of one size, with none of that size between them."""
        a = self._activity
        ids, _ = group_ids(a.roster.process_of_track[a.track[rows]], sizes)
        order = np.lexsort((rows, ids))
        ids, first, second = ids[order], first[order], second[order]
        # Halos go in batches: two copies and then two sends are two such pairs.
        opens = np.append(
            True, (ids[1:] != ids[:-1]) | (first[1:] != first[:-1]) | (second[1:] != second[:-1])
        )
        batches, starts = np.cumsum(opens) - 1, np.flatnonzero(opens)
        pairs = first[starts[:-1]] & second[starts[1:]] & (ids[starts[:-1]] == ids[starts[1:]])
        return order[np.append(pairs, False)[batches]], order[np.append(False, pairs)[batches]]

    def _staged(self) -> tuple[Mask, bool]:
        a, staged = self._activity, np.zeros(len(self._rows), np.bool_)
        mpi = (a.kind == Kind.MPI) | (a.kind == Kind.MPI_PART)
        mpi &= (a.variant != Operation.NONE) & (a.variant != Operation.PROBE)
        calls = np.flatnonzero(mpi & (a.bytes > 0))
        calls = calls[np.isin(a.bytes[calls], np.unique(self._bytes))]
        # A reduced scalar, as in a test for convergence, is needed on the host anyway.
        calls = calls[(a.variant[calls] < Operation.BARRIER) | (a.bytes[calls] > 64)]
        guessed = False
        for inward in (False, True):
            skipped = Operation.SEND if inward else Operation.RECEIVE
            messages = calls[a.variant[calls] != skipped]
            if not inward:
                messages = messages[a.variant[messages] != Operation.COMPLETION]
            copies = np.flatnonzero(self._inward == inward)
            unsized, guesses = self._unsized_messages(copies, inward)
            sizes = np.concatenate([self._bytes[copies], a.bytes[messages], guesses])
            messages, guessed = np.append(messages, unsized), guessed or bool(len(unsized))
            rows = np.append(self._rows[copies], messages)
            is_copy = np.arange(len(rows)) < len(copies)
            if len(messages):
                pairs = self._followed(rows, sizes, is_copy != inward, is_copy == inward)
                staged[copies[pairs[inward]]] = True
        return staged, guessed

    def _unsized_messages(self, copies: Integers, inward: bool) -> tuple[Integers, Integers]:
        """Calls that a source records by name only, each with the size of the copy beside it."""
        a = self._activity
        if not len(copies) or (a.variant[a.kind == Kind.MPI] == Operation.SEND).any():
            return copies[:0], copies[:0]
        calls = np.flatnonzero(a.named("(?i)^MPI_.*" + ("recv" if inward else "send"), Kind.MPI))
        beside = np.searchsorted(self._rows[copies], calls) - (not inward)
        return calls, self._bytes[copies].take(beside, mode="clip")

    def _round_trips(self, among: Mask) -> Mask:
        chosen, rest = np.zeros(len(self._rows), np.bool_), np.flatnonzero(among)
        if len(rest):
            inward = self._inward[rest]
            out, back = self._followed(self._rows[rest], self._bytes[rest], ~inward, inward)
            chosen[rest[out]] = chosen[rest[back]] = True
        return chosen
