"""Time that may be waiting, though the trace cannot tell; and the sentences that say so."""

import numpy as np

from mpitrace.analysis.budget.categories import Category
from mpitrace.analysis.budget.naming import quoted
from mpitrace.analysis.budget.off_cpu import off_cpu_rows
from mpitrace.analysis.budget.path import ON_PATH
from mpitrace.analysis.budget.segments import Segmenter
from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.analysis.slices.results import Results
from mpitrace.analysis.slices.selecting import SliceSelection
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import sums
from mpitrace.model.calls import Does
from mpitrace.model.code import OPENMP_RUNTIME, Code
from mpitrace.model.events import Integers, Mask
from mpitrace.model.kinds import is_activity
from mpitrace.model.layout import ABSENT, Kind, OffCpu, Operation
from mpitrace.symbols.origins import Origin, origin_of_python
from mpitrace.text.units import format_ns

#: By rank: the time in one-sided calls that are not paired, and that asleep between two polls.
UNPAIRED = Aggregate("may be waiting", ("rank",))
#: By rank and function: the sampled time of helper threads, which make no recorded calls.
ON_HELPER_THREADS = Aggregate("sampled on other threads", ("rank", "name"))
#: A doubt is mentioned from this share of the time on.
NOTABLE_SHARE = 0.05


def measure_doubts(segmenter: Segmenter, selected: SliceSelection) -> Partials:
    activity, run_index = segmenter.activity, segmenter.activity.run_index

    def by_rank(spans: Integers) -> Integers:
        lengths = intervals.overlap_ns(activity.times(spans), selected.times)
        return sums(
            run_index.rank_of_track[activity.lanes(spans[0])], len(run_index.ranks), lengths
        )

    one_sided = activity.named(Does.SYNCHRONISE_WINDOW, Kind.MPI)
    one_sided &= activity.variant == int(Operation.NONE)
    gaps = _gaps_between_polls(activity)
    blocked = off_cpu_rows(activity, OffCpu.BLOCKED)
    blocked = blocked[np.isin(activity.track[blocked], activity.lanes(gaps[0]))]
    gaps_ns, asleep_ns = by_rank(gaps), by_rank(activity.spans(blocked))

    samples = np.flatnonzero(activity.of_kind(Kind.CODE) & selected.counted)
    makes_no_calls = segmenter.survey.track_ends_ns[activity.track[samples]] < 0
    samples = samples[makes_no_calls]
    samples = samples[~_is_idle_library(run_index.code, activity.path[samples])]
    return UNPAIRED.of(
        rank=np.arange(len(run_index.ranks)),
        one_sided_ns=by_rank(activity.spans(np.flatnonzero(one_sided))),
        # Only the total of such short sleeps is measured, and not where each lies.
        asleep_ns=np.minimum(gaps_ns, asleep_ns) * (2 * asleep_ns >= gaps_ns),
    ) | ON_HELPER_THREADS.of(
        rank=activity.ranks_of(samples),
        name=activity.name[samples],
        ns=activity.end[samples] - activity.start[samples],
    )


def _is_idle_library(code: Code, paths: Integers) -> Mask:
    """Python is sampled by wall time, and its libraries' threads mostly sleep, as tqdm's does."""
    distinct, ids = np.unique(paths, return_inverse=True)
    sites = (code.site_and_callers(it)[0] for it in distinct.tolist())
    is_own = [origin_of_python(it.file or "", it.function or "") is Origin.OWN for it in sites]
    return code.in_python[paths] & ~np.array(is_own, np.bool_)[ids]


def _gaps_between_polls(activity: Activity) -> Integers:
    """From each failed poll to the next poll, where the thread recorded nothing in between."""
    if not (polls := activity.named(Does.POLL, Kind.MPI)).any():
        return intervals.NOTHING
    rows = activity.by_track(is_activity.among(activity.kind))
    failed = polls & (activity.variant == int(Operation.NONE))
    chosen = failed[rows[:-1]] & polls[rows[1:]] & (np.diff(activity.track[rows]) == 0)
    starts, ends = activity.spans(rows)
    return intervals.union(np.stack([ends[:-1], starts[1:]])[:, chosen])


def _share(results: Results, key: str) -> float:
    """Of the selected ranks' time."""
    chosen = results.run_index.selected_ranks
    return float(results.aggregates[UNPAIRED][key][chosen].mean() / max(results.selected_ns, 1))


def shows_partners(results: Results) -> bool:
    """Our own recorder would have, had there been any; an imported trace may lack them."""
    run, first = results.merged.run, results.merged.processes[0]
    return bool(run.messages or run.collectives or (first.token and run.messages is not None))


def cannot_see_partners(results: Results) -> bool:
    """Whether time in communication may be waiting that the trace cannot show."""
    run = results.merged.run
    if run.ranks < (run.world_size or 0) or not shows_partners(results):
        return True
    return run.ranks > 1 and _share(results, "one_sided_ns") >= NOTABLE_SHARE


def about_unpaired_time(results: Results) -> str:
    """A sentence to follow another, or nothing."""
    places = {"one_sided_ns": "in one-sided calls", "asleep_ns": "asleep between polls"}
    parts = [
        f"{share:.0%} {place}"
        for key, place in places.items()
        if (share := _share(results, key)) >= NOTABLE_SHARE
    ]
    if not parts or results.merged.run.ranks < 2:
        return ""
    return f". The {' and the '.join(parts)} may be waiting too, which the trace cannot tell"


def helper_thread_work(results: Results) -> Frame:
    """By rank and function, the work of helper threads for which no wait is known."""
    run_index, helpers = results.run_index, results.aggregates[ON_HELPER_THREADS]
    is_work = helpers["name"] != run_index.number_of(OPENMP_RUNTIME)
    # A device that is a CPU has threads of its own, and waits for those are known.
    return helpers.compress(is_work & (not run_index.gpus))


def about_other_threads(results: Results) -> str:
    """A sentence, if the critical path sleeps or spins in OpenMP while other threads have work."""
    run_index, path = results.run_index, results.aggregates[ON_PATH]
    runtime = run_index.number_of(OPENMP_RUNTIME)
    is_idle = path["category"] == int(Category.BLOCKED)
    is_idle |= (path["function"] == runtime) & (runtime != ABSENT)
    ranks = run_index.rank_of_track[path["track"]]
    idle_ns = sums(ranks, len(run_index.ranks), path["ns"] * is_idle)
    rank, helpers = idle_ns.argmax(), helper_thread_work(results)
    helpers = helpers.compress(helpers["rank"] == rank)
    if (
        idle_ns.sum() < 2 * NOTABLE_SHARE * results.selected_ns
        or 2 * helpers["ns"].sum() <= idle_ns[rank]
    ):
        return ""
    (most,) = helpers.best("ns", "rank").rows()
    return (
        f". Other threads of rank {run_index.ranks[rank]} spent {format_ns(most['ns'])} in "
        f"{quoted(run_index.names[most['name']])}; the trace cannot tell when they were waited for"
    )
