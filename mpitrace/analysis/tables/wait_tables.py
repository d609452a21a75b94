"""Waits, the critical path and efficiency as tables."""

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.analysis.slices.labels import label_numbers, label_of
from mpitrace.analysis.slices.results import Results, measure_lengths
from mpitrace.analysis.slices.selecting import SliceSelection
from mpitrace.analysis.waits.critical_path import PathSegments
from mpitrace.analysis.waits.roots import find_roots
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import a_row_of_each, group_ids, positions_by, sums
from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT, Kind, Wait
from mpitrace.model.metadata import Row

#: Only so many waits of a slice, the longest, are followed to their roots.
MOST_FOLLOWED = 5_000

_GROUP = ("rank", "cause", "kind", "name")
WAITS = Aggregate("waits", _GROUP, lump=("cause", "total_ns"))
ROOTS = Aggregate("roots", (*_GROUP, "root_rank", "label"), lump=("cause", "ns"))
PATH = Aggregate("path", ("rank", "label"))
WORKING = Aggregate("working time", ("start_ns",))
IN_MPI = Aggregate("time in MPI", ("rank",))


def measure_waits(
    activity: Activity, waits: Frame, selected: SliceSelection, from_ns: int
) -> Partials:
    """`from_ns` is where the selected window begins."""
    ranks = activity.run_index.rank_of_track
    lengths = intervals.overlap_ns(np.stack([waits["start_ns"], waits["end_ns"]]), selected.times)
    rows = np.flatnonzero(
        (waits["kind"] <= int(Wait.GPU)) & selected.ranks[ranks][waits["track"]] & (lengths > 0)
    )
    own, lengths = waits.take(rows), lengths[rows]
    keys = Frame(
        rank=ranks[own["track"]],
        cause=ranks[own["cause_track"]],
        kind=own["kind"],
        name=own["name"],
    )
    ids, count = group_ids(*keys.columns.values())
    examples, totals = a_row_of_each(ids, count), sums(ids, count, lengths)
    groups, begins_here = (
        keys.take(examples),
        own["start_ns"].clip(min=from_ns) >= activity.start_ns,
    )

    followed = np.arange(len(rows))
    if len(rows) > MOST_FOLLOWED:
        followed = np.union1d(np.argpartition(-lengths, MOST_FOLLOWED)[:MOST_FOLLOWED], examples)
    roots = find_roots(activity, waits, rows[followed])
    owners = ids[np.searchsorted(rows, roots.waits)]
    # What a root was doing is sampled at evenly spread moments, more of them in longer parts.
    parts_ns = roots.spans[1] - roots.spans[0]
    each = max(min(16, 4 * MOST_FOLLOWED // max(count, 1)), 2)
    samples = (each * parts_ns // totals[owners].clip(min=1)).clip(max=each) + 1
    part = np.repeat(np.arange(len(samples)), samples)
    place = (np.arange(len(part)) - (np.cumsum(samples) - samples)[part] + 0.5) / samples[part]
    moments = roots.spans[0, part] + (place * parts_ns[part]).astype(np.int64)
    found = Frame(
        group=owners[part],
        root_rank=ranks[activity.lanes(moments)],
        label=label_numbers(activity, activity.doing(moments), moments),
        ns=(parts_ns / samples)[part],
    ).folded("group", "root_rank", "label")
    # The followed waits stand for all of their group.
    scale = totals / np.bincount(found["group"], found["ns"], count).clip(min=1)
    found["ns"] *= scale[found["group"]]
    found = found.compress(found["ns"] >= found.best("ns", "group")["ns"][found["group"]] / 4)
    return {
        **WAITS.of(**groups.columns, count=sums(ids, count, begins_here), total_ns=totals),
        **ROOTS.of(
            **groups.take(found["group"]).columns, **found.only("root_rank", "label", "ns").columns
        ),
    }


def wait_rows(results: Results) -> list[Row]:
    """How long each rank waited for each other in each call, and the main root of that."""
    names, ranks = results.run_index.names, [*results.run_index.ranks.tolist(), None]
    waits, roots = results.aggregates[WAITS], results.aggregates[ROOTS].best("ns", *_GROUP)
    waits = waits.take(np.argsort(-waits["total_ns"], kind="stable"))
    at = positions_by([waits[it] for it in _GROUP], [roots[it] for it in _GROUP])
    waits["root_rank"], waits["label"] = (
        np.append(roots[it], ABSENT)[at] for it in ("root_rank", "label")
    )
    kinds = {kind.value: kind.name.lower() for kind in Wait}
    described = {ABSENT: dict.fromkeys(("root_kind", "root_name", "root"))}
    for number in np.unique(roots["label"]).tolist():
        label = label_of(names, number)
        described[number] = {"root_kind": label.kind, "root_name": label.name, "root": str(label)}
    return [
        {
            "rank": ranks[it["rank"]],
            "kind": kinds[it["kind"]],
            "name": names[it["name"]],
            "for_rank": ranks[it["cause"]],
            "count": max(it["count"], 1),
            "total_ns": it["total_ns"],
            "root_rank": ranks[it["root_rank"]],
            **described[it["label"]],
        }
        for it in waits.rows()
    ]


def measure_path(activity: Activity, segments: PathSegments, selected: SliceSelection) -> Partials:
    lengths = intervals.overlap_ns(segments.times, selected.times)
    ranks = activity.run_index.rank_of_track[segments.tracks]
    chosen = selected.ranks[ranks] & (lengths > 0)
    return PATH.of(rank=ranks[chosen], label=segments.labels[chosen], total_ns=lengths[chosen])


def path_rows(results: Results) -> list[Row]:
    """The critical path's time by rank and by what it did; together, the length of the run."""
    path = results.aggregates[PATH]
    return [
        {
            "rank": int(results.run_index.ranks[it["rank"]]),
            **label_of(results.run_index.names, it["label"])._asdict(),
            "total_ns": it["total_ns"],
            "share": it["total_ns"] / max(results.selected_ns, 1),
        }
        for it in path.take(np.argsort(-path["total_ns"], kind="stable")).rows()
    ]


def measure_efficiency(activity: Activity, working: Integers, window: Integers) -> Partials:
    """By rank, the time inside MPI: in the working time, and in the findings' window."""
    count = len(activity.run_index.ranks)
    calls = intervals.union(
        activity.spans(np.flatnonzero(activity.of_kind(Kind.MPI)), activity.run_index.rank_of_track)
    )
    ranks, times = activity.lanes(calls[0]), activity.times(calls)
    working_ns = window_ns = sums(ranks, count, intervals.overlap_ns(times, working))
    if not np.array_equal(working, window):
        window_ns = sums(ranks, count, intervals.overlap_ns(times, window))
    partials = IN_MPI.of(rank=np.arange(count), working_ns=working_ns, window_ns=window_ns)
    return partials | measure_lengths(
        WORKING, activity.start_ns, working_ns=working, calls_ns=calls
    )


def efficiency_rows(results: Results) -> list[Row]:
    """POP's figures, in one row: useful time is time outside MPI, start-up and shutdown aside."""
    working_ns = results.total(WORKING, "working_ns")
    if not results.aggregates[WORKING]["calls_ns"].any() or not working_ns:
        return [
            {"working_ns": working_ns}
            | dict.fromkeys(("parallel", "load_balance", "communication"))
        ]
    useful_ns = (working_ns - results.aggregates[IN_MPI]["working_ns"])[
        results.run_index.selected_ranks
    ]
    mean_ns, most_ns = float(useful_ns.mean()), max(int(useful_ns.max()), 1)
    return [
        {
            "working_ns": working_ns,
            "parallel": mean_ns / working_ns,
            "load_balance": mean_ns / most_ns,
            "communication": most_ns / working_ns,
        }
    ]
