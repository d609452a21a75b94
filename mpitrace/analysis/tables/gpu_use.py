"""The tables of how busy each GPU was, with what, and for whom."""

from collections import Counter, defaultdict

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.analysis.slices.results import SELECTED, Results
from mpitrace.analysis.slices.selecting import SliceSelection
from mpitrace.analysis.tables.sharing import GpuSharing
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import sums
from mpitrace.columns.intervals import covered_by, intersection, overlap_ns, union, without
from mpitrace.model.events import Integers
from mpitrace.model.layout import Kind
from mpitrace.model.metadata import Row

#: `first_ns` and `last_ns` count from the slice's start, in selected time only.
GPUS = Aggregate("GPUs", ("gpu",), most=("last_ns",), least=("first_ns",))
USES = Aggregate("uses", ("use",))
BEHIND = Aggregate("queued behind", ("use", "other"))
BREAKDOWN = Aggregate("breakdown", ("rank",), most=("last_ns",), least=("first_ns",))


def measure_gpus(activity: Activity, sharing: GpuSharing, selected: SliceSelection) -> Partials:
    run_index = activity.run_index
    uses = len(run_index.gpu_of_use)

    def by_lane(spans: Integers, count: int, lengths: Integers | None = None) -> Integers:
        return sums(
            activity.lanes(spans[0]), count, spans[1] - spans[0] if lengths is None else lengths
        )

    extents = _lane_extents(activity, sharing.busy)
    since_start = np.stack([np.zeros(extents.size, np.int64), activity.times(extents).ravel()])
    first_ns, last_ns = activity.start_ns + overlap_ns(since_start, selected.times).reshape(2, -1)
    gpus = activity.lanes(extents[0])
    partials = GPUS.of(
        gpu=gpus,
        busy_ns=by_lane(sharing.busy, run_index.gpus)[gpus],
        contended_ns=by_lane(sharing.contended, run_index.gpus)[gpus],
        first_ns=first_ns,
        last_ns=last_ns,
    )

    # Only what queued while something ran can have been behind anybody.
    queued = sharing.queued[:, overlap_ns(sharing.on_gpus(sharing.queued), sharing.busy) > 0]
    running, queuing = sharing.on_gpus(sharing.running), sharing.on_gpus(queued)
    behind_any = np.zeros(uses, np.int64)
    behind = [np.empty((3, 0), np.int64)]
    if queued.size:
        idle, also_running = without(queued, sharing.running), intersection(queued, sharing.running)
        for own, others in ((idle, sharing.busy), (also_running, covered_by(2, [running]))):
            behind_any += by_lane(own, uses, overlap_ns(sharing.on_gpus(own), others))
        first_use = np.searchsorted(run_index.gpu_of_use, run_index.gpu_of_use)
        seats = (np.arange(uses) - first_use)[activity.lanes(sharing.running[0])]
        for seat in np.unique(seats):  # The nth process of every GPU at once.
            times = by_lane(queued, uses, overlap_ns(queuing, running[:, seats == seat]))
            found = np.flatnonzero((times > 0) & (np.arange(uses) != first_use + seat))
            behind.append(np.stack([found, first_use[found] + seat, times[found]]))
    partials |= BEHIND.of(**dict(zip(("use", "other", "ns"), np.hstack(behind), strict=True)))
    sliced_ns = overlap_ns(sharing.on_gpus(sharing.kernels), sharing.sliced)
    present = np.flatnonzero(np.bincount(sharing.uses))
    partials |= USES.of(
        use=present,
        busy_ns=by_lane(sharing.running, uses)[present],
        queued_ns=behind_any[present],
        sliced_ns=by_lane(sharing.kernels, uses, sliced_ns)[present],
    )
    return partials | measure_breakdown(activity, selected)


def _lane_extents(activity: Activity, spans: Integers) -> Integers:
    """For each lane of a set, its first start and its last end."""
    changes = np.diff(activity.lanes(spans[0]), prepend=-1) != 0
    return np.stack([spans[0, changes], spans[1, np.roll(changes, -1)]])


def measure_breakdown(activity: Activity, selected: SliceSelection) -> Partials:
    """Compute is the union of all kernels but NCCL's. Communication is what NCCL's kernels add to
    that, and transfer what copies and memsets add to both."""
    count = len(activity.run_index.ranks)
    times = np.stack([activity.start[activity.work], activity.end[activity.work]]).clip(
        activity.start_ns, activity.stop_ns
    )
    spans, chosen = (
        activity.laid_out(activity.ranks_of(activity.work), times),
        selected.events[activity.work],
    )
    is_kernel = activity.kind[activity.work] == Kind.KERNEL
    compute, nccl, everything = (
        union(spans[:, chosen & part])
        for part in (is_kernel & ~activity.is_nccl, is_kernel & activity.is_nccl, chosen)
    )
    extents = _lane_extents(activity, everything)
    ranks = activity.lanes(extents[0])
    sets = {
        "compute_ns": compute,
        "nccl_ns": nccl,
        "exposed_ns": without(nccl, compute),
        "busy_ns": everything,
    }
    lengths = {
        key: sums(activity.lanes(it[0]), count, it[1] - it[0])[ranks] for key, it in sets.items()
    }
    return BREAKDOWN.of(
        rank=ranks,
        first_ns=activity.times(extents[0]),
        last_ns=activity.times(extents[1]),
        **lengths,
    )


def ranks_by_gpu(results: Results, uses: Integers) -> dict[int, list[int]]:
    run_index, found = results.run_index, defaultdict(set)
    ranks = run_index.ranks[run_index.rank_of_process[run_index.process_of_use[uses]]]
    for gpu, rank in zip(run_index.gpu_of_use[uses].tolist(), ranks.tolist(), strict=True):
        found[gpu].add(rank)
    return {gpu: sorted(ranks) for gpu, ranks in found.items()}


def gpu_rows(results: Results) -> list[Row]:
    slices, busy = results.aggregates[SELECTED], results.aggregates[GPUS]
    skipped_ns = slices["start_ns"] - np.cumsum(slices["selected_ns"]) + slices["selected_ns"]
    first, last = (
        busy[it] - skipped_ns[np.searchsorted(slices["start_ns"], busy[it], side="right") - 1]
        for it in ("first_ns", "last_ns")
    )
    aggregates = {it["gpu"]: it for it in Frame(**busy.columns, span_ns=last - first).rows()}
    rows = []
    for number, ranks in ranks_by_gpu(results, results.aggregates[USES]["use"]).items():
        gpu, own = results.merged.definitions.gpus[number], aggregates.get(number, Counter())
        timed = {
            "busy_share": own["busy_ns"] / max(results.selected_ns, 1),
            "idle_ns": own["span_ns"] - own["busy_ns"],
            "contended_ns": own["contended_ns"],
        }
        facts: Row = {
            "gpu": results.gpu_labels[number],
            "model": gpu.name,
            "host": gpu.host,
            "uuid": gpu.uuid,
        }
        facts |= {"ranks": ranks, "busy_ns": own["busy_ns"]}
        rows.append(
            facts | (timed if results.run_index.timed_on_gpu[number] else dict.fromkeys(timed))
        )
    return rows


def sharing_rows(results: Results) -> list[Row]:
    """Each process's part of each GPU's busy time, and behind whom its work queued."""
    run_index = results.run_index
    ranks = run_index.ranks[run_index.rank_of_process[run_index.process_of_use]].tolist()
    busy_ns = {it["gpu"]: it["busy_ns"] for it in results.aggregates[GPUS].rows()}
    behind: dict[int, Counter[int]] = defaultdict(Counter)
    for it in results.aggregates[BEHIND].rows():
        behind[it["use"]][ranks[it["other"]]] += it["ns"]
    rows = []
    for own in results.aggregates[USES].rows():
        use = own["use"]
        gpu, ahead = (
            int(run_index.gpu_of_use[use]),
            behind[use].most_common() if use in behind else [],
        )
        timed = {
            "queued_ns": own["queued_ns"],
            "sliced_ns": own["sliced_ns"],
            "most_behind": ahead[0][0] if ahead else None,
            "behind_ranks": [rank for rank, _ in ahead],
            "behind_ns": [ns for _, ns in ahead],
        }
        rows.append(
            {"gpu": results.gpu_labels[gpu], "rank": ranks[use], "busy_ns": own["busy_ns"]}
            | {"share": own["busy_ns"] / max(busy_ns.get(gpu, 0), 1)}
            | (timed if run_index.timed_on_gpu[gpu] else dict.fromkeys(timed))
        )
    return rows


def breakdown_rows(results: Results) -> list[Row]:
    """Divides each rank's time from its first GPU work to its last."""
    timed, ranks = results.run_index.timed, results.run_index.ranks.tolist()
    return [
        {
            "rank": ranks[it["rank"]],
            "span_ns": it["last_ns"] - it["first_ns"] if timed else None,
            "compute_ns": it["compute_ns"],
            "communication_ns": it["exposed_ns"],
            "transfer_ns": it["busy_ns"] - it["compute_ns"] - it["exposed_ns"],
            "idle_ns": it["last_ns"] - it["first_ns"] - it["busy_ns"] if timed else None,
            "overlap_share": 1 - it["exposed_ns"] / it["nccl_ns"]
            if it["nccl_ns"] and timed
            else None,
        }
        for it in results.aggregates[BREAKDOWN].rows()
    ]
