"""Marks the time of copies between host and GPU that follow a wasteful pattern."""

import numpy as np

from mpitrace.analysis.findings.marks.mark import Mark, Marked, Pattern
from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregate, rounded
from mpitrace.analysis.slices.survey import SMALL_BYTES, Survey, host_copies
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import group_ids
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers, Mask
from mpitrace.model.layout import ABSENT, Direction, Flag, Kind, Operation

MARKS = Mark.STAGED | Mark.ROUND_TRIP | Mark.PAGEABLE | Mark.SMALL_COPY
#: The marked copies. `guessed` are staged for messages whose sizes were not recorded.
COPIES = Aggregate("marked copies", ("mark", "rank", "size"))


def wasteful_copies(activity: Activity, survey: Survey) -> Pattern:
    chosen = host_copies(activity)
    return _Copies(activity, chosen).pattern(survey) if len(chosen) else Pattern({}, {})


class _Copies:
    def __init__(self, activity: Activity, positions: Integers) -> None:
        self._activity, self._positions = activity, positions
        self._rows, self._calls = activity.work[positions], activity.launch[positions]
        self._bytes, self._inward = (
            activity.bytes[self._rows],
            activity.variant[self._rows] == Direction.HtoD,
        )

    def pattern(self, survey: Survey) -> Pattern:
        activity, rows = self._activity, self._rows
        staged, guessed = self._staged()
        spent_ns = (activity.end[rows] - activity.start[rows]).clip(min=1)
        rates = self._bytes / spent_ns
        small, pageable = self._bytes < SMALL_BYTES, activity.flags[rows] & Flag.PAGEABLE != 0
        each = Frame(
            rank=activity.ranks_of(rows),
            size=rounded(self._bytes),
            count=np.ones(len(rows), np.int64),
            inward=self._inward,
            bytes=self._bytes,
            spent_ns=spent_ns,
            guessed=staged & guessed,
        )
        parts, times = [], {}
        for mark, chosen in (
            (Mark.STAGED, staged),
            (Mark.ROUND_TRIP, self._round_trips(~staged)),
            (Mark.PAGEABLE, ~small & pageable & (rates < survey.pinned_rate / 2)),
            (Mark.SMALL_COPY, small & (rates < survey.bus_rate / 2)),
        ):
            times[mark] = Marked(self._times(chosen), activity.run_index.tracks)
            parts.append(each.compress(chosen & activity.owned[rows]))
            parts[-1]["mark"] = np.full(len(parts[-1]), int(mark))
        return Pattern(times, COPIES.of(**Frame.joined(parts).columns))

    def _times(self, chosen: Mask) -> Integers:
        """The copies, their calls, and the delays between."""
        activity, calls = self._activity, self._calls[chosen]
        return intervals.union(
            activity.spans(np.append(self._rows[chosen], calls[calls != ABSENT])),
            activity.delays(self._positions[chosen]),
        )

    def _followed(
        self, rows: Integers, sizes: Integers, first: Mask, second: Mask
    ) -> tuple[Integers, Integers]:
        """Pairs of rows, in one process and of one size, with none of that size between them."""
        activity = self._activity
        ids, _ = group_ids(activity.run_index.process_of_track[activity.track[rows]], sizes)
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
        activity, staged = self._activity, np.zeros(len(self._rows), np.bool_)
        mpi = (activity.kind == Kind.MPI) | (activity.kind == Kind.MPI_PART)
        mpi &= (activity.variant != Operation.NONE) & (activity.variant != Operation.PROBE)
        calls = np.flatnonzero(mpi & (activity.bytes > 0) & ~activity.named(Does.FILE_IO, Kind.MPI))
        calls = calls[np.isin(activity.bytes[calls], np.unique(self._bytes))]
        # A reduced scalar, as in a test for convergence, is needed on the host anyway.
        calls = calls[(activity.variant[calls] < Operation.BARRIER) | (activity.bytes[calls] > 64)]
        guessed = False
        for inward in (False, True):
            skipped = Operation.SEND if inward else Operation.RECEIVE
            messages = calls[activity.variant[calls] != skipped]
            if not inward:
                messages = messages[activity.variant[messages] != Operation.COMPLETION]
            copies = np.flatnonzero(self._inward == inward)
            unsized, guesses = self._unsized_messages(copies, inward)
            sizes = np.concatenate([self._bytes[copies], activity.bytes[messages], guesses])
            messages, guessed = np.append(messages, unsized), guessed or bool(len(unsized))
            rows = np.append(self._rows[copies], messages)
            is_copy = np.arange(len(rows)) < len(copies)
            if len(messages):
                pairs = self._followed(rows, sizes, is_copy != inward, is_copy == inward)
                staged[copies[pairs[inward]]] = True
        return staged, guessed

    def _unsized_messages(self, copies: Integers, inward: bool) -> tuple[Integers, Integers]:
        """Calls that a source records by name only, each with the size of the copy beside it."""
        activity = self._activity
        if not len(copies) or (activity.variant[activity.kind == Kind.MPI] == Operation.SEND).any():
            return copies[:0], copies[:0]
        calls = np.flatnonzero(activity.named(Does.RECEIVE if inward else Does.SEND, Kind.MPI))
        beside = np.searchsorted(self._rows[copies], calls) - (not inward)
        return calls, self._bytes[copies].take(beside, mode="clip")

    def _round_trips(self, among: Mask) -> Mask:
        chosen, rest = np.zeros(len(self._rows), np.bool_), np.flatnonzero(among)
        if len(rest):
            inward = self._inward[rest]
            out, back = self._followed(self._rows[rest], self._bytes[rest], ~inward, inward)
            chosen[rest[out]] = chosen[rest[back]] = True
        return chosen
