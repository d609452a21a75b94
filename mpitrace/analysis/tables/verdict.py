"""One sentence on what bounds the run, and one on how long its ranks waited."""

from collections import Counter

import numpy as np

from mpitrace.analysis.budget.categories import Category
from mpitrace.analysis.budget.naming import (
    MOST,
    call_site_text,
    largest,
    name_code,
    quoted,
    shares_text,
)
from mpitrace.analysis.budget.path import ON_PATH, budget_rows
from mpitrace.analysis.budget.segments import Segmenter
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.analysis.slices.labels import NOT_BEGUN, OVERDUE, kinds_of, label_of
from mpitrace.analysis.slices.results import Results
from mpitrace.analysis.tables import summary
from mpitrace.analysis.tables.doubts import (
    about_other_threads,
    about_unpaired_time,
    cannot_see_partners,
    shows_partners,
)
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import sums
from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT, Kind, Wait
from mpitrace.model.metadata import Row
from mpitrace.text.units import counted, format_bytes, format_ns

#: By rank, the time in which any of its tracks waited for another rank, or for its own device.
WAITED = Aggregate("time waited", ("rank",))

_BOUND_BY = {
    Category.KERNELS: "kernels",
    Category.COPIES: "copies",
    Category.COMMUNICATION: "communication",
    Category.LAUNCHING: "launching and other device calls",
    Category.HOST: "host code",
    Category.BLOCKED: "time asleep or blocked",
    Category.DESCHEDULED: "lack of CPUs",
    Category.STARTUP: "start-up and shutdown",
    Category.UNRECORDED: "something that the trace lacks",
    Category.TRACING: "tracing",
}
_DIRECTIONS = {
    "HtoD": "from host to device",
    "DtoH": "from device to host",
    "DtoD": "within the device",
    "HtoH": "within the host",
    "PtoP": "between devices",
}


def measure_waiting(segmenter: Segmenter, times: Integers) -> Partials:
    activity, waits = segmenter.activity, segmenter.waits
    ranks, count = activity.run_index.rank_of_track, len(activity.run_index.ranks)

    def by_rank(rows: Integers) -> Integers:
        spans = np.stack([waits["start_ns"][rows], waits["end_ns"][rows]])
        spans = intervals.union(activity.laid_out(ranks[waits["track"][rows]], spans))
        lengths = intervals.overlap_ns(activity.times(spans), times)
        return sums(activity.lanes(spans[0]), count, lengths)

    return WAITED.of(
        rank=np.arange(count),
        for_ranks_ns=by_rank(segmenter.for_ranks),
        for_devices_ns=by_rank(np.flatnonzero(waits["kind"] == int(Wait.GPU))),
    )


def verdict_rows(results: Results) -> list[Row]:
    """One row."""
    first, second, *_ = budget_rows(results)
    category = Category[first["category"].upper()]
    if not len(results.aggregates[ON_PATH]):
        text = _without_path(results)
    else:
        text = f"Bound by {_explained(results, category, first['share'])}"
        # Start-up is paid once, and the user's real run may be much longer than this one.
        if category == Category.STARTUP and second["share"] >= 0.05:
            then = Category[second["category"].upper()]
            text += f". Next comes {_explained(results, then, second['share'])}"
        text += about_other_threads(results)
    return [
        {"category": first["category"], "share": first["share"], "text": text} | _waiting(results)
    ]


def _explained(results: Results, category: Category, share: float) -> str:
    path = results.aggregates[ON_PATH]
    rows = path.compress(path["category"] == category)
    return f"{_BOUND_BY[category]} ({share:.0%}): {_what_fills(results, category, rows)}"


def _what_fills(results: Results, category: Category, rows: Frame) -> str:
    run_index, time = results.run_index, format_ns(rows["ns"].sum())
    label, share = largest(rows, "label")
    if category == Category.COPIES and kinds_of(label) == Kind.COPY and share >= MOST:
        return copies_text(results, rows)
    if category == Category.DESCHEDULED:
        return f"for {time} the thread that everything waited for was ready to run, but had no CPU"
    if category == Category.UNRECORDED and label == OVERDUE:
        return f"for {time} launched work did not start, though the device shows no other work"
    if category == Category.UNRECORDED and label == NOT_BEGUN:
        return f"for {time} a rank that others needed had not yet begun to record"
    if category == Category.UNRECORDED:
        return f"{time} in {shares_text(run_index, rows)}, after all recorded work had ended"
    if category in (Category.STARTUP, Category.TRACING):
        return f"{time} in {shares_text(run_index, rows)}"
    text = f"{time}{name_code(run_index, rows).after_time}"
    if category == Category.COMMUNICATION and cannot_see_partners(results):
        text += ". This trace cannot tell how much of that is waiting for partners"
    return text


def copies_text(results: Results, rows: Frame) -> str:
    """The main direction of these copies on the path, with its figures from the table of copies."""
    label, _ = largest(rows, "label")
    direction = label_of(results.run_index.names, label).name
    row = next((it for it in summary.copy_rows(results) if it["direction"] == direction), None)
    if not row:  # They began before the selection.
        return f"{direction} copies"
    amount = format_bytes(row["bytes"]) if row["bytes"] else f"{row['count']:,} copies"
    text = f"{amount} {_DIRECTIONS.get(direction, 'in an unknown direction')}"
    if row["bytes_per_s"]:
        text += f" at {format_bytes(row['bytes_per_s'])}/s"
    own = rows.compress(rows["label"] == label)
    site = name_code(results.run_index, own).site
    if site and site["line"]:
        return f"{text}, most of all from {call_site_text(site)}"
    # PyTorch puts the layer after a range's name, in brackets.
    by_range: Counter[str] = Counter()
    for it in own.only("scope", "ns").compress(own["scope"] != ABSENT).folded("scope").rows():
        by_range[results.run_index.names[it["scope"]].partition(" (")[0]] += it["ns"]
    for name, ns in by_range.most_common(1):
        if ns >= max(MOST * by_range.total(), 0.25 * own["ns"].sum()):
            text += f", most of all in range {quoted(name)}"
    return text


def _without_path(results: Results) -> str:
    if results.run_index.timed:
        return "Nothing was recorded that could tell what bounds the run"
    kernel_ns, copy_ns = (
        sum(row["total_ns"] for row in rows(results))
        for rows in (summary.kernel_rows, summary.copy_rows)
    )
    return (
        "This trace has no start times, so it cannot tell what bounds the run. "
        f"Its kernels take {format_ns(kernel_ns)} and its copies {format_ns(copy_ns)}"
    )


def _waiting(results: Results) -> Row:
    run_index, waited = results.run_index, results.aggregates[WAITED]
    if not len(results.aggregates[ON_PATH]):
        return {"waiting_share": None, "waiting_text": "Nor can it tell how long ranks waited"}
    ranks = int(run_index.selected_ranks.sum())
    for_ranks, for_devices = (
        float(waited[key][run_index.selected_ranks].sum() / max(ranks * results.selected_ns, 1))
        for key in ("for_ranks_ns", "for_devices_ns")
    )
    run, parts = results.merged.run, []
    seen = len(run_index.ranks) > 1 and shows_partners(results)
    if seen:
        whom = "each other" if run_index.selected_ranks.all() else "other ranks"
        parts.append(f"{for_ranks:.0%} waiting for {whom}")
    if run_index.gpus:
        parts.append(f"{for_devices:.0%} in calls that waited for a device")
    whose = "the rank's" if ranks == 1 else f"the {ranks:,} ranks'"
    text = f"Of {whose} time, {' and '.join(parts).replace('%', '% was spent', 1)}" if parts else ""
    text += about_unpaired_time(results) * seen
    if not seen and max(run.world_size or 0, run.ranks) > 1:
        text += f"{'. ' * bool(text)}The trace cannot tell how long ranks waited for each other"
    return {
        "waiting_share": for_ranks if seen else None,
        "waiting_text": text or f"With {counted(ranks, 'rank')} and no device, nothing waited",
    }
