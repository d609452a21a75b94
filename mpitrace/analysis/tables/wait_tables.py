"""Waits and efficiency as tables."""

from functools import cache

import numpy as np

from mpitrace.analysis.budget.naming import function_text, site_keys
from mpitrace.analysis.budget.segments import Segmenter
from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.analysis.slices.labels import label_of
from mpitrace.analysis.slices.results import Results, measure_lengths
from mpitrace.analysis.slices.selecting import SliceSelection
from mpitrace.analysis.waits.roots import find_roots
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import a_row_of_each, group_ids, maxima, positions_by, sums
from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT, Kind, Wait
from mpitrace.model.metadata import Row

#: Only so many waits of a slice, the longest, are followed to their roots.
MOST_FOLLOWED = 5_000

_GROUP = ("rank", "cause", "kind", "name")
WAITS = Aggregate("waits", _GROUP, lump=("cause", "total_ns"))
ROOTS = Aggregate("roots", (*_GROUP, "root_rank", "label"), lump=("cause", "ns"))
#: The lines of the calls that waited, and those of their roots.
WAIT_SITES = Aggregate("sites of waits", (*_GROUP, "site"), lump=("cause", "ns"))
ROOT_SITES = Aggregate("sites of roots", (*ROOTS.keys, "function", "site"), lump=("cause", "ns"))
WORKING = Aggregate("working time", ("start_ns",))
IN_MPI = Aggregate("time in MPI", ("rank",))


def measure_waits(segmenter: Segmenter, selected: SliceSelection) -> Partials:
    activity, waits = segmenter.activity, segmenter.waits
    from_ns, _ = activity.run_index.window_ns or (0, 0)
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
    doing = segmenter.at(moments)
    sampled = Frame(
        **doing.only("label", "function").columns,
        site=segmenter.sites(doing),
        group=owners[part],
        root_rank=ranks[doing["track"]],
        ns=(parts_ns / samples)[part],
    )
    # The followed waits stand for all of their group.
    scales = totals / np.bincount(sampled["group"], sampled["ns"], count).clip(min=1)
    sampled["ns"] *= scales[sampled["group"]]

    def largest_parts(aggregate: Aggregate, rows: Frame) -> Partials:
        keys = aggregate.keys[len(_GROUP) :]
        rows = rows.only("group", *keys, "ns").folded("group", *keys)
        rows = rows.compress(
            rows["ns"] >= maxima(rows["group"], count, rows["ns"])[rows["group"]] / 4
        )
        return aggregate.of(**groups.take(rows["group"]).columns, **rows.only(*keys, "ns").columns)

    waiting = segmenter.at(
        activity.laid_out(
            own["track"][followed], own["start_ns"][followed].clip(min=activity.start_ns)
        )
    )
    calls = Frame(
        group=ids[followed],
        site=segmenter.sites(waiting),
        ns=lengths[followed] * scales[ids[followed]],
    )
    return {
        **WAITS.of(**groups.columns, count=sums(ids, count, begins_here), total_ns=totals),
        **largest_parts(ROOTS, sampled),
        **largest_parts(ROOT_SITES, sampled.compress(sampled["site"] != ABSENT)),
        **largest_parts(WAIT_SITES, calls.compress(calls["site"] != ABSENT)),
    }


def wait_rows(results: Results) -> list[Row]:
    """How long each rank waited for each other in each call, and the main root of that."""
    run_index, waits = results.run_index, results.aggregates[WAITS]
    waits = waits.take(np.argsort(-waits["total_ns"], kind="stable"))
    for aggregate, keys, fields in (
        (ROOTS, _GROUP, {"root_rank": "root_rank", "label": "label"}),
        (ROOT_SITES, ROOTS.keys, {"function": "function", "root_site": "site"}),
        (WAIT_SITES, _GROUP, {"site": "site"}),
    ):
        best = results.aggregates[aggregate].best("ns", *keys)
        at = positions_by([waits[it] for it in keys], [best[it] for it in keys])
        for field, source in fields.items():
            waits[field] = np.append(best[source], ABSENT)[at]

    @cache
    def root_keys(label: int, function: int, site: int) -> Row:
        found = dict.fromkeys(("root_kind", "root_name", "root"))
        place = site_keys(run_index, site)
        if label != ABSENT:
            named = label_of(run_index.names, label)
            text = str(named) if function == ABSENT else function_text(run_index, function, place)
            found = {"root_kind": named.kind, "root_name": named.name, "root": text}
        return found | {f"root_{key}": value for key, value in place.items()}

    ranks, kinds = [*run_index.ranks.tolist(), None], {it.value: it.name.lower() for it in Wait}
    return [
        {
            "rank": ranks[it["rank"]],
            "kind": kinds[it["kind"]],
            "name": run_index.names[it["name"]],
            "for_rank": ranks[it["cause"]],
            "count": max(it["count"], 1),
            "total_ns": it["total_ns"],
            **site_keys(run_index, it["site"]),
            "root_rank": ranks[it["root_rank"]],
            **root_keys(it["label"], it["function"], it["root_site"]),
        }
        for it in waits.rows()
    ]


def measure_efficiency(activity: Activity, working: Integers) -> Partials:
    """By rank, the time inside MPI in the working time."""
    count = len(activity.run_index.ranks)
    calls = intervals.union(
        activity.spans(np.flatnonzero(activity.of_kind(Kind.MPI)), activity.run_index.rank_of_track)
    )
    working_ns = sums(
        activity.lanes(calls[0]), count, intervals.overlap_ns(activity.times(calls), working)
    )
    return IN_MPI.of(rank=np.arange(count), working_ns=working_ns) | measure_lengths(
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


def split_communication(efficiency: Row, gain_ns: int) -> Row:
    """POP's two factors of communication efficiency, given what an ideal network would gain."""
    if efficiency["communication"] is None:
        return {"serialisation": None, "transfer": None}
    transfer = max(1 - gain_ns / efficiency["working_ns"], efficiency["communication"])
    return {"serialisation": efficiency["communication"] / transfer, "transfer": transfer}
