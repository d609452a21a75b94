"""Finds the kernels of NCCL and its like, or gloo's calls, that make up one collective.

Equal counts prove nothing, so a pairing is accepted only if operations and sizes agree and one
slowly drifting offset lets every pair overlap. A collective with a root need not overlap: a small
broadcast ends on its root before a late rank has entered.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import group_ids, ordinals, positions_of, rows_by_group
from mpitrace.merging.index import MergeIndex
from mpitrace.merging.match.operations import MEMBER_OPERATION
from mpitrace.merging.match.partitioning import partition_of_members
from mpitrace.model.events import Integers, end_ns
from mpitrace.model.layout import ABSENT, Flag, Operation
from mpitrace.parallel.spill import Partitioned, SpilledRows, SpillFile

MAX_DRIFT, SLACK_NS = 100e-6, 20_000


class Group(NamedTuple):
    """The kernels of each process in one NCCL group, with their sequence `number` if known."""

    communicator: int
    members: list[SpilledRows]


def nccl_kernels(
    merge_index: MergeIndex, kernels: Frame, calls: Frame
) -> Iterator[tuple[int, Frame]]:
    """One process's kernels by group. They come with `launch_ns` and `launch_track`."""
    kernels["number"] = kernels["tag"].astype(np.int64)
    groups = merge_index.nccl_group_of_shape[kernels["communicator"]]
    unnamed = kernels["flags"] & Flag.NCCL == 0
    kernels["variant"][unnamed] = merge_index.operation_of_name[kernels["name"][unnamed]]
    is_rooted = merge_index.operation_of_shape[kernels["communicator"]] == Operation.ONE_TO_ALL
    kernels["variant"][is_rooted] = Operation.ONE_TO_ALL

    is_collective = (calls["variant"] >= Operation.BARRIER) & (calls["detail"] != ABSENT)
    collectives = calls.compress(is_collective)
    at = positions_of(_launching_calls(kernels, calls), np.flatnonzero(is_collective))
    rows, at = np.flatnonzero(at != ABSENT), at[at != ABSENT]
    call = collectives.take(at)
    everyone = (call["variant"] == Operation.ALL_TO_ALL) & (call["bytes"] != 0)
    # A root is numbered within its communicator, so it stays unknown.
    is_rooted = np.isin(call["variant"], (Operation.ONE_TO_ALL, Operation.ALL_TO_ONE))
    kernels["variant"][rows] = np.select(
        [everyone, is_rooted], [Operation.ALL_TO_ALL, Operation.ONE_TO_ALL], Operation.COLLECTIVE
    )
    kernels["bytes"][rows] = call["bytes"]
    kernels["number"][rows] = ordinals(*group_ids(collectives["detail"]))[at]
    groups[rows] = merge_index.nccl_group_of_communicator[call["detail"]]

    chosen = kernels["variant"] >= Operation.BARRIER
    kernels, groups = kernels.only(*MEMBER_OPERATION.names or ()).compress(chosen), groups[chosen]
    for rows in rows_by_group(*group_ids(groups)):
        yield int(groups[rows[0]]), kernels.take(rows)


def gloo_calls(merge_index: MergeIndex, calls: Frame) -> Iterator[tuple[int, Frame]]:
    """One process's calls by name. Threads can swap two, so they are ordered by size first."""
    calls["number"] = np.full(len(calls), ABSENT)
    calls["variant"] = merge_index.operation_of_name[calls["name"]]
    calls = calls.only(*MEMBER_OPERATION.names or ())
    calls = calls.take(np.argsort(_shared_bytes(calls), kind="stable"))
    groups = merge_index.gloo_group_of_name[calls["name"]]
    for rows in rows_by_group(*group_ids(groups)):
        yield int(groups[rows[0]]), calls.take(rows)


def _shared_bytes(members: Frame) -> Integers:
    """The size, where it must be the same on every rank."""
    return np.where(members["variant"] == Operation.COLLECTIVE, ABSENT, members["bytes"])


def _launching_calls(kernels: Frame, calls: Frame) -> Integers:
    """For each kernel, a call whose operation it surely holds, or ABSENT.

    NCCL launches inside the call itself, or for a whole group inside ncclGroupEnd; a group's only
    kernel holds its last operation. Graphs and non-blocking communicators launch outside any call.
    """
    found = np.full(len(kernels), ABSENT)
    for own in rows_by_group(*group_ids(calls["track"])):
        rows = np.flatnonzero(kernels["launch_track"] == calls["track"][own[0]])
        launched_ns, on_thread = kernels["launch_ns"][rows], calls.take(own)
        latest = np.searchsorted(on_thread["start_ns"], launched_ns, "right") - 1
        inside = (latest >= 0) & (launched_ns < end_ns(on_thread)[latest])
        last_operations = np.maximum.accumulate(np.where(on_thread["variant"], own, ABSENT))
        found[rows[inside]] = last_operations[latest[inside]]
    ids, count = group_ids(found)
    return np.where(np.bincount(ids, minlength=count)[ids] == 1, found, ABSENT)


def pair_group(shared: tuple[SpillFile, int], group: Group) -> tuple[list[Partitioned], int]:
    """Partitions the group's kernels if they pair up, and says how many collectives they form."""
    spill, partitions = shared
    # Kernels that only send and receive may belong to pairs, and spoil a sound pairing.
    for only_sure in (False, True):
        numbered = all((it["number"] != ABSENT).all() for it in _series(group, only_sure, True))
        series = _series(group, only_sure, numbered)
        first = next(series)
        if all((numbered or len(it) == len(first)) and _agree(first, it) for it in series):
            break
    else:
        return [], 0
    partitioned, numbers = [], 0
    for kernels in _series(group, only_sure, numbered):
        kernels["communicator"][:] = group.communicator
        # Later steps take a size of 0 for an empty collective, in which nobody need wait.
        kernels["bytes"] = kernels["bytes"].clip(min=1)
        partitioned.append(
            spill.partition(kernels, partition_of_members(kernels, len(group.members), partitions))
        )
        numbers = max(numbers, int(kernels["number"].max()) + 1)
    return partitioned, numbers


def _series(group: Group, only_sure: bool, numbered: bool) -> Iterator[Frame]:
    """One member at a time, since a group can have thousands."""
    for stored in group.members:
        kernels = stored.read()
        if only_sure:
            kernels = kernels.compress(kernels["variant"] == Operation.ALL_TO_ALL)
        if not numbered:
            kernels["number"] = np.arange(len(kernels))
        yield kernels


def _agree(first: Frame, other: Frame) -> bool:
    partners = positions_of(first["number"], other["number"])
    first, other = first.compress(partners != ABSENT), other.take(partners[partners != ABSENT])
    if not len(first):
        return False
    everyone = first["variant"] == Operation.ALL_TO_ALL
    alike = (first["name"] == other["name"]) & (first["variant"] == other["variant"])
    sized = everyone & (first["bytes"] != ABSENT) & (other["bytes"] != ABSENT)
    if not (alike & (~sized | (first["bytes"] == other["bytes"]))).all():
        return False
    rows = np.flatnonzero(first["variant"] != Operation.ONE_TO_ALL)
    rows = rows[np.argsort(first["post_ns"][rows], kind="stable")]
    return not len(rows) or _can_overlap(first.take(rows), other.take(rows))


def _can_overlap(first: Frame, other: Frame) -> bool:
    # Each pair overlaps only if the other's clock is ahead by between `least` and `most`.
    base_ns = other["post_ns"][0] - first["post_ns"][0]
    least = other["post_ns"] - first["done_ns"] - base_ns - SLACK_NS
    most = other["done_ns"] - first["post_ns"] - base_ns + SLACK_NS
    drifts = MAX_DRIFT * (first["post_ns"] - first["post_ns"][0])
    falls = np.maximum.accumulate(least + drifts) - drifts > most
    rises = np.minimum.accumulate(most - drifts) + drifts < least
    return not (falls | rises).any()
