"""What happened inside each range and stage, with GPU work charged to where it was launched."""

from dataclasses import replace

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.aggregates import Aggregate, Partials
from mpitrace.analysis.slices.results import Results
from mpitrace.analysis.slices.selecting import SliceSelection
from mpitrace.analysis.tables.totals import TOTALS, across_ranks
from mpitrace.analysis.waits.of_threads import Handovers, handed_over
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import expanded, group_ids, group_order, sums
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers, Mask
from mpitrace.model.layout import ABSENT, Direction, Flag, Kind, Operation
from mpitrace.model.metadata import Row, records_devices, records_mpi

#: What the ranges hold. Those that lie in several slices keep their `row` until all have spoken.
RANGES = Aggregate("ranges", ("name", "rank", "row"), most=("last_ns",))
STAGES = replace(RANGES, name="stages")
#: A run's flops can exceed an int64, so they are summed in two halves: `flops` in this unit,
#: and the rest in `flops_low`.
_FLOPS_UNIT = 1 << 32
_HELD = (
    "self_ns",
    "gpu_ns",
    "messages",
    "message_bytes",
    "reductions",
    "flops",
    "flops_low",
    "htod_copies",
    "htod_bytes",
    "dtoh_copies",
    "dtoh_bytes",
)


def measure_ranges(activity: Activity, waits: Frame, selected: SliceSelection) -> Partials:
    chosen = activity.of_kind(Kind.RANGE) & selected.events
    stages = chosen & (activity.flags & int(Flag.STAGE) != 0)
    partials, run_index = {}, activity.run_index
    for aggregate, rows, lanes, handovers in (
        (RANGES, np.flatnonzero(chosen), run_index.tracks, handed_over(activity, waits)),
        (STAGES, np.flatnonzero(stages), run_index.process_of_track, None),
    ):
        if len(rows):
            each = _contents(activity, rows, lanes, handovers)
            each["self_ns"] = _self_ns(activity, rows, aggregate is STAGES)
            partials[aggregate] = aggregate.folded(_counted_once(activity, rows, lanes, each))
    return partials


def _contents(
    activity: Activity, rows: Integers, lane_of_track: Integers, handovers: Handovers | None
) -> Frame:
    """A range holds what its own thread did in it, inner ranges included, and what another did
    while it waited for that one. A stage holds what any thread of its process did."""
    spans = activity.spans(rows, lane_of_track)

    def inside(events: Integers) -> tuple[Integers, Integers]:
        """The order of these events in time, and which of them each range holds."""
        moments, places = activity.spans(events, lane_of_track)[0], np.arange(len(events))
        if handovers is not None and len(handovers.workers):
            places, moments = _also_where_awaited(activity, moments, handovers)
        order = np.argsort(moments, kind="stable")
        return places[order], np.searchsorted(moments[order], spans)

    def held(places: tuple[Integers, Integers], values: Integers | Mask) -> Integers:
        before = np.append(0, np.cumsum(values[places[0]]))
        return before[places[1][1]] - before[places[1][0]]

    launched = (activity.launch != ABSENT) & activity.owned[activity.work]
    work, launches = activity.work[launched], inside(activity.launch[launched])
    is_send = activity.of_kind(Kind.MPI, Kind.MPI_PART) & (activity.variant == int(Operation.SEND))
    sends = np.flatnonzero(is_send & activity.owned)
    reductions = (
        activity.named(Does.REDUCE, Kind.MPI)
        & (activity.variant != int(Operation.NONE))
        & activity.owned
    )
    sent, owned = inside(sends), activity.owned[rows]
    each = Frame(
        name=activity.name[rows],
        rank=activity.ranks_of(rows),
        row=np.where(owned & (activity.end[rows] < activity.stop_ns), ABSENT, activity.row[rows]),
        count=owned.astype(np.int64),
        start_ns=activity.start[rows] * owned,
        total_ns=(activity.end[rows] - activity.start[rows]) * owned,
        gpu_ns=held(launches, activity.end[work] - activity.start[work]),
        messages=np.diff(sent[1], axis=0)[0],
        message_bytes=held(sent, activity.bytes[sends].clip(min=0)),
        reductions=np.diff(inside(np.flatnonzero(reductions))[1], axis=0)[0],
        last_ns=np.zeros(len(rows), np.int64),
    )
    each["flops"], each["flops_low"] = _flops(activity, rows, lane_of_track)
    for direction in (Direction.HtoD, Direction.DtoH):
        copies = (activity.kind[work] == Kind.COPY) & (activity.variant[work] == direction)
        each[f"{direction.name.lower()}_copies"] = held(launches, copies)
        each[f"{direction.name.lower()}_bytes"] = held(
            launches, copies * activity.bytes[work].clip(min=0)
        )
    crossing = each["row"] != ABSENT
    if (timed := np.flatnonzero((_has_flops(each) | crossing) & (each["gpu_ns"] > 0))).size:
        ends = np.append(activity.end[work][launches[0]], 0)
        each["last_ns"][timed] = np.maximum.reduceat(ends, launches[1][:, timed].T.ravel())[::2]
    each["whole_ns"] = _whole_ns(each) * ~crossing
    each["start_ns"] *= crossing
    return each


def _also_where_awaited(
    activity: Activity, moments: Integers, handovers: Handovers
) -> tuple[Integers, Integers]:
    """Positions in `moments` and their moments, with a second for those in work handed over."""
    order = np.argsort(moments, kind="stable")
    working = activity.laid_out(handovers.workers, activity.times(handovers.waiting))
    firsts, stops = np.searchsorted(moments[order], working)
    handover, at = expanded(firsts, stops - 1)
    again = moments[order[at]] + (handovers.waiting[0] - working[0])[handover]
    return np.append(np.arange(len(moments)), order[at]), np.append(moments, again)


def _flops(activity: Activity, rows: Integers, lane_of_track: Integers) -> Integers:
    """In two halves. A range's own figure stands for those inside it, unless they have its name."""
    is_range = activity.of_kind(Kind.RANGE)
    states = is_range & (activity.flags & int(Flag.FLOPS) != 0)
    if not states.any():
        return np.zeros((2, len(rows)), np.int64)
    ranges = np.flatnonzero(is_range)
    ranges = ranges[np.argsort(activity.spans(ranges, lane_of_track)[0], kind="stable")]
    starts, ends = activity.spans(ranges, lane_of_track)
    # Each range holds those from itself until the first that starts after its end.
    holds = np.stack([np.arange(len(ranges)), np.searchsorted(starts, ends)])
    holds[1] = np.maximum(holds[1], holds[0] + 1)
    stating = np.flatnonzero(states[ranges])
    around = np.stack([2 * holds[0, stating] + 1, 2 * holds[1, stating]])
    parents = np.append(stating, ABSENT)[intervals.innermost(around, 2 * stating)]
    names = activity.name[ranges]
    replaced = (parents != ABSENT) & (names[parents] != names[stating])
    replaced &= ends[parents] >= ends[stating]
    position = np.empty(len(activity.row), np.int64)
    position[ranges] = holds[0]
    halves = []
    for own in np.divmod((activity.bytes * activity.owned)[ranges[stating]], _FLOPS_UNIT):
        # What an inner range adds is taken back at its parent, for all that hold the parent.
        added = sums(stating, len(ranges), own) - sums(
            parents[replaced], len(ranges), own[replaced]
        )
        halves.append(np.diff(np.append(0, np.cumsum(added))[holds[:, position[rows]]], axis=0)[0])
    return np.stack(halves)


def _self_ns(activity: Activity, rows: Integers, of_stages: bool) -> Integers:
    """Each one's time in this slice that no inner range has; for a stage, no inner stage."""
    chosen = activity.of_kind(Kind.RANGE)
    if of_stages:
        chosen &= activity.flags & int(Flag.STAGE) != 0
    ranges = activity.by_track(chosen)
    pieces, innermost = intervals.flattened(activity.spans(ranges))
    lengths = intervals.overlap_ns(activity.times(pieces), activity.bounds)
    return sums(ranges[innermost], len(activity.row), lengths)[rows]


def _counted_once(
    activity: Activity, rows: Integers, lane_of_track: Integers, each: Frame
) -> Frame:
    """A range inside one of its own name adds to the calls and the self time, and nothing else."""
    ids, count = group_ids(lane_of_track[activity.track[rows]], activity.name[rows])
    order = group_order(ids, count)
    ends = ids[order] * len(rows) + group_ids(activity.end[rows])[0][order]
    inner = order[1:][ends[1:] <= np.maximum.accumulate(ends)[:-1]]
    for field in each.columns.keys() - {"name", "rank", "row", "count", "self_ns"}:
        each[field][inner] = 0
    each["row"][inner] = ABSENT
    return each


def _has_flops(each: Frame) -> Mask:
    return (each["flops"] != 0) | (each["flops_low"] != 0)


def _whole_ns(each: Frame) -> Integers:
    """For a rate of flops: until the range and its GPU work have both ended."""
    until_ns = np.maximum.reduce(
        [each["last_ns"] - each["start_ns"], each["total_ns"], each["gpu_ns"]]
    )
    return np.where(_has_flops(each) & (each["gpu_ns"] > 0), until_ns, each["total_ns"])


def range_rows(aggregate: Aggregate, results: Results) -> list[Row]:
    if aggregate not in results.aggregates:
        return []
    each, absent = Frame(**results.aggregates[aggregate].columns), _absent_keys(results)
    ranks, count = results.run_index.ranks, int(results.run_index.selected_ranks.sum())
    each["whole_ns"] = np.where(each["row"] == ABSENT, each["whole_ns"], _whole_ns(each))
    by_rank = each.folded("name", "rank")
    # Rates are over all ranks, by the time of the slowest.
    slowest = by_rank.only("name", "whole_ns", "gpu_ns").folded("name", most=("whole_ns", "gpu_ns"))
    held = {it["name"]: it for it in by_rank.only("name", *_HELD).folded("name").rows()}
    slowest_ns = {it["name"]: (it["whole_ns"], it["gpu_ns"]) for it in slowest.rows()}
    spread = by_rank.only("count", "total_ns")
    spread["key"], spread["rank"] = by_rank["name"], ranks[by_rank["rank"]]
    result = []
    for total, row in across_ranks(spread, count):
        name = total["key"]
        row = {"name": None, **row} | held[name] | {"name": results.run_index.names[name]}
        flops = row["flops"] * _FLOPS_UNIT + row.pop("flops_low")
        messages, (whole_ns, gpu_ns) = row["messages"], slowest_ns[name]
        row |= {
            "share": row["total_ns"] / max(count * results.selected_ns, 1),
            "run_share": row["total_ns"] / max(count * results.run_index.run_ns, 1),
            "mean_message_bytes": round(row["message_bytes"] / messages) if messages else None,
            "flops": flops or None,
            "flops_per_s": flops * 1e9 / whole_ns if flops and whole_ns else None,
            "gpu_flops_per_s": flops * 1e9 / gpu_ns if flops and gpu_ns else None,
        }
        result.append(row | dict.fromkeys(absent))
    return result


def _absent_keys(results: Results) -> list[str]:
    processes = results.merged.processes
    totals = results.aggregates[TOTALS]
    unsized = totals["unsized"][totals["kind"] == Kind.COPY].any()
    absent = []
    if not any(map(records_mpi, processes)):
        absent += ["messages", "message_bytes", "mean_message_bytes", "reductions"]
    if unsized:
        absent += ["htod_bytes", "dtoh_bytes"]
    if not any(map(records_devices, processes)) or not results.merged.definitions.gpus:
        absent += ["gpu_ns", "htod_copies", "htod_bytes", "dtoh_copies", "dtoh_bytes"]
    return absent
