"""The critical path's time by all that tells its segments apart, and two tables from that."""

import numpy as np

from mpitrace.analysis.budget.categories import Category
from mpitrace.analysis.budget.naming import place_text, site_keys
from mpitrace.analysis.budget.segments import Segmenter, lengths_of
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.analysis.slices.labels import label_of
from mpitrace.analysis.slices.results import Results
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import positions_by, sums
from mpitrace.model.events import Floats
from mpitrace.model.metadata import Row

#: `ns` of the selected time. `turns_ns` is what kernels lost of that by being time-sliced.
ON_PATH = Aggregate(
    "path", ("track", "category", "label", "function", "site", "scope", "marks"), most=("longest",)
)
#: `longest` is the length of the longest segment times this, plus the number of its slice.
SLICE_SLOTS = 1 << 22


def measure_path(
    segmenter: Segmenter, segments: Frame, turns_ns: Floats, slice_number: int
) -> Partials:
    return ON_PATH.of(
        **segments.only("track", "category", "label", "function", "marks").columns,
        site=segmenter.sites(segments),
        scope=segmenter.scopes(segments),
        ns=(lengths := lengths_of(segments)),
        longest=lengths.clip(max=1 << 40) * SLICE_SLOTS + slice_number,
        turns_ns=turns_ns,
    )


def budget_rows(results: Results) -> list[Row]:
    """The path's time in each category, largest first; together, the length of the run."""
    path = results.aggregates[ON_PATH]
    totals = sums(path["category"], len(Category), path["ns"])
    totals[Category.UNRECORDED] += results.selected_ns - totals.sum()  # A run without a path.
    return [
        {
            "category": Category(at).key,
            "total_ns": int(totals[at]),
            "share": int(totals[at]) / max(results.selected_ns, 1),
        }
        for at in np.argsort(-totals, kind="stable").tolist()
    ]


def path_rows(results: Results) -> list[Row]:
    """The path's time by rank and by what it did, with the line that took most of each."""
    run_index, path = results.run_index, results.aggregates[ON_PATH]
    path = Frame(rank=run_index.rank_of_track[path["track"]], **path.columns)
    path = path.compress(run_index.selected_ranks[path["rank"]])
    totals = path.only("rank", "label", "ns").folded("rank", "label")
    for key in ("site", "category"):
        most = path.only("rank", "label", key, "ns").folded("rank", "label", key)
        most = most.best("ns", "rank", "label")
        at = positions_by((totals["rank"], totals["label"]), (most["rank"], most["label"]))
        totals[key] = most[key][at]
    return [
        {
            "rank": int(run_index.ranks[it["rank"]]),
            **label_of(run_index.names, it["label"])._asdict(),
            "total_ns": it["ns"],
            "share": it["ns"] / max(results.selected_ns, 1),
            "category": Category(it["category"]).key,
            **(site := site_keys(run_index, it["site"])),
            "where": place_text(site) or None,
        }
        for it in totals.take(np.argsort(-totals["ns"], kind="stable")).rows()
    ]
