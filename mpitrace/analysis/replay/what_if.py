"""The changes that a user can ask about: faster code, even work, and an ideal network."""

import difflib
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mpitrace.analysis.budget.categories import Category
from mpitrace.analysis.budget.naming import quoted
from mpitrace.analysis.budget.segments import Segmenter, as_layer, lengths_of, overlaid, spans_of
from mpitrace.analysis.replay.balance import balanced
from mpitrace.analysis.replay.walk import Savings, savings_of
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.analysis.slices.results import Results
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.analysis.tables.doubts import (
    about_unpaired_time,
    cannot_see_partners,
    helper_thread_work,
)
from mpitrace.analysis.waits.of_threads import handed_over
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.errors import MpitraceError
from mpitrace.model.events import Integers, Mask
from mpitrace.model.kinds import is_activity
from mpitrace.model.layout import ABSENT, Direction, Kind
from mpitrace.model.metadata import Row
from mpitrace.selection.selection import rank_set
from mpitrace.text.names import short_name
from mpitrace.text.units import format_ns, format_ranks

#: For each `Faster`, the time that it applied to; and by track, unsampled time that may be its too.
MATCHED, UNSAMPLED = Aggregate("matched", ("number",)), Aggregate("unsampled", ("number", "track"))
#: A prediction mentions unsampled time from this share of the run on.
NOTABLE_SHARE = 0.02


class Faster(NamedTuple):
    #: As the user wrote it.
    target: str
    #: The same in words.
    subject: str
    #: Which names, call paths and directions of copies it means, each followed by False for ABSENT.
    names: Mask
    paths: Mask
    directions: Mask
    tracks: Mask
    #: What is left of the time.
    factor: float


class WhatIf(NamedTuple):
    faster: list[Faster]
    balance: bool
    ideal_network: bool


def faster_of(run_index: RunIndex, factors: Mapping[str, float]) -> list[Faster]:
    return [_faster(run_index, target, factor) for target, factor in factors.items()]


def _faster(run_index: RunIndex, target: str, factor: float) -> Faster:
    if not isinstance(factor, int | float) or math.isnan(factor) or factor < 1e-6:
        raise MpitraceError(f"{target!r} cannot be {factor!r} times as fast; 2 halves its time")
    name, ranks, where = target, run_index.selected_ranks, ""
    head, _, tail = target.rpartition("@")
    if head and tail[:1].isdecimal() and target not in run_index.names:
        try:
            name, ranks = head, np.isin(run_index.ranks, list(rank_set(tail)))
        except ValueError as error:
            raise MpitraceError(f"{tail!r} in {target!r} is not a list of ranks: {error}") from None
        if not ranks.any():
            has = format_ranks(run_index.ranks.tolist())
            raise MpitraceError(f"{target!r} names none of this trace's {has}")
        where = f" on {format_ranks(run_index.ranks[ranks].tolist())}"
        ranks &= run_index.selected_ranks
    frames = run_index.code.named.frames
    functions = {
        at for at, it in enumerate(frames) if it.function and _is_called(it.function, name)
    }
    paths = [not functions.isdisjoint(it.frames) for it in run_index.code.named.paths]
    names = [_is_called(it, name) for it in run_index.names]
    directions = [it.name.lower() == name.lower() for it in Direction]
    if not any([*names, *paths, *directions]):
        known = {*map(short_name, run_index.names[:20_000]), *(it.function or "" for it in frames)}
        close = " or ".join(map(repr, difflib.get_close_matches(name, known)))
        raise MpitraceError(
            f"this trace has no kernel, range, function, call or copy direction named {name!r}; "
            + (f"did you mean {close}?" if close else "`mpitrace summary --by …` lists them")
        )
    by_name, by_path, by_direction = (np.array([*it, False]) for it in (names, paths, directions))
    tracks = ranks[run_index.rank_of_track]
    return Faster(target, quoted(name) + where, by_name, by_path, by_direction, tracks, 1 / factor)


def _is_called(full_name: str, name: str) -> bool:
    """By its whole name or as the tables shorten it, with or without namespaces and arguments."""
    if name.partition("<")[0] not in full_name and not full_name.startswith("_Z"):
        return False
    short = short_name(full_name)
    return any(
        it == name or it.endswith((f"::{name}", f".{name}"))
        for it in (full_name, full_name.partition("(")[0], short, short.partition("<")[0])
    )


def savings_if(
    segmenter: Segmenter, what_if: WhatIf, times: Integers, actions: int
) -> tuple[Savings, Partials]:
    """The changes apply within the selected `times` and ranks."""
    activity, run_index = segmenter.activity, segmenter.activity.run_index
    work = segmenter.of(segmenter.working)
    work["factor"] = np.ones(len(work))
    work, selected = overlaid(work, as_layer(times), -work["track"] * run_index.span_ns)
    work, matched_ns = work.compress(selected != ABSENT), []
    unsampled = [_unsampled(0, work.cut(0, 0))]  # No rows, but the columns even without `faster`.
    for number, faster in enumerate(what_if.faster):
        work, inside = overlaid(work, as_layer(_times_of(segmenter, faster)))
        sampled = np.append(activity.path, ABSENT)[work["sample"]]
        chosen = (inside != ABSENT) | faster.names[work["function"]] | faster.paths[sampled]
        chosen &= faster.tracks[work["track"]]
        work["factor"][chosen] *= faster.factor
        matched_ns.append(lengths_of(work)[chosen].sum())
        asleep = (work["category"] == int(Category.BLOCKED)) & (work["sample"] == ABSENT)
        unknown = work.compress(asleep & ~chosen & faster.tracks[work["track"]])
        unsampled.append(
            _unsampled(number, unknown.compress(faster.paths[segmenter.next_paths(unknown)]))
        )
    if what_if.ideal_network:
        chosen = run_index.selected_ranks[run_index.rank_of_track[work["track"]]]
        work["factor"][chosen & (work["category"] == int(Category.COMMUNICATION))] = 0
    spans, rates = spans_of(work), 1 - work["factor"]
    if what_if.balance:
        window = intervals.intersection(times, intervals.between(*segmenter.survey.working_ns))
        spans, rates = balanced(segmenter, work, run_index.selected_ranks, window)
    matched = MATCHED.of(number=np.arange(len(matched_ns)), ns=np.array(matched_ns, np.int64))
    matched |= UNSAMPLED.of(**Frame.joined(unsampled).columns)
    return savings_of(activity, spans, rates, np.zeros(actions, np.bool_)), matched


def _unsampled(number: int, segments: Frame) -> Frame:
    numbers = np.full(len(segments), number)
    return Frame(number=numbers, track=segments["track"], ns=lengths_of(segments))


def prediction_row(results: Results, what_if: WhatIf, gain_ns: int) -> Row:
    changes, helpers = [], helper_thread_work(results)
    for faster, matched_ns in zip(what_if.faster, results.aggregates[MATCHED]["ns"], strict=True):
        if not matched_ns and faster.names[helpers["name"]].any():
            raise MpitraceError(
                f"only threads that make no recorded calls run {faster.target!r}, and the trace "
                "cannot tell when those were waited for"
            )
        if not matched_ns:
            raise MpitraceError(
                f"the chosen ranks and time spend nothing in {faster.target!r}, except to wait"
            )
        speed = "took no time" if not faster.factor else f"were {1 / faster.factor:g} times as fast"
        changes.append(f"{faster.subject} {speed}")
    changes += ["every rank had the mean work between each two synchronisations"] * what_if.balance
    changes += ["transfers took no time"] * what_if.ideal_network
    run_ns = results.run_index.run_ns
    text = f"If {' and '.join(changes) or 'nothing changed'}, the run would take "
    if abs(gain_ns) <= 0.0005 * run_ns:
        text += f"just as long, {format_ns(run_ns)}"
    else:
        text += f"{format_ns(run_ns - gain_ns)} instead of {format_ns(run_ns)}"
        text += f": {abs(gain_ns) / run_ns:.1%} {'less' if gain_ns > 0 else 'more'}"
    for it in results.aggregates[UNSAMPLED].best("ns", "number").rows():
        if it["ns"] >= NOTABLE_SHARE * run_ns:
            subject = what_if.faster[it["number"]].subject
            text += (
                f". Up to {format_ns(it['ns'])} asleep or blocked on one rank may belong to "
                f"{subject} too, but has no samples and was left as it is"
            )
    if (what_if.ideal_network or what_if.balance) and cannot_see_partners(results):
        text += ". But this trace cannot tell waiting for a partner from a transfer"
    elif changes:
        text += about_unpaired_time(results)
    most_on_helpers_ns = helpers.only("rank", "ns").folded("rank")["ns"].max(initial=0)
    if what_if.faster and 4 * most_on_helpers_ns > run_ns:
        text += ". Threads that make no recorded calls, such as OpenMP's, are taken to keep up"
    return {
        "measured_ns": run_ns,
        "predicted_ns": run_ns - gain_ns,
        "gain_ns": gain_ns,
        "text": text,
    }


def _times_of(segmenter: Segmenter, faster: Faster) -> Integers:
    """Its events, laid out by track. A range or function also has the calls that it makes, the
    device work that those launch, and the work that it hands to other threads."""
    activity = segmenter.activity
    is_copy = activity.of_kind(Kind.COPY)
    chosen = faster.names[activity.name] | faster.paths[activity.path]
    chosen |= is_copy & faster.directions[activity.variant * is_copy]
    rows = np.flatnonzero(chosen & is_activity.among(activity.kind))
    ranges = intervals.union(activity.spans(rows[activity.kind[rows] == Kind.RANGE]))
    handovers = handed_over(activity, segmenter.waits)
    waiting, _, parts = intervals.overlaps(handovers.waiting, ranges)
    ranges = intervals.union(
        ranges, activity.laid_out(handovers.workers[waiting], activity.times(parts))
    )
    launched = activity.work[intervals.contains(ranges, activity.launched) != ABSENT]
    return intervals.union(ranges, activity.spans(np.append(rows, launched)))
