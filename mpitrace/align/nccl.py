"""Finds the NCCL kernels, one on each rank, that make up one collective.

Equal counts prove nothing, so a pairing is accepted only if operations and sizes agree and one
slowly drifting offset lets every pair of kernels overlap.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mpitrace.align.operations import PART
from mpitrace.align.plan import Plan
from mpitrace.align.routing import bucket_of_members
from mpitrace.events import end_ns
from mpitrace.frames import Frame
from mpitrace.grouping import group_ids, ordinals, positions_of, rows_by_group
from mpitrace.layout import ABSENT, Flag, Operation
from mpitrace.parallel.shelves import Scattered, Shelf, Stored

MAX_DRIFT, SLACK_NS = 100e-6, 20_000


class Group(NamedTuple):
    """The kernels of each process in one NCCL group. `turn` is a kernel's number, if known."""

    communicator: int
    members: list[Stored]


def nccl_kernels(plan: Plan, operations: Frame, calls: Frame) -> Iterator[tuple[int, Frame]]:
    """One process's kernels by group. They come with `launch_ns` and `launch_track`."""
    calls = calls.compress((calls["variant"] >= Operation.BARRIER) & (calls["detail"] != ABSENT))
    operations["turn"] = operations["tag"].astype(np.int64)
    if len(calls):
        _describe_from_calls(operations, calls)
        groups = plan.nccl_group_of_communicator[operations["communicator"]]
    else:
        groups = plan.nccl_group_of_shape[operations["communicator"]]
        unnamed = operations["flags"] & Flag.NCCL == 0
        everyone = plan.named("AllReduce|AllGather|ReduceScatter")[operations["name"]]
        by_name = np.where(everyone, Operation.ALL_TO_ALL, Operation.COLLECTIVE)
        operations["variant"][unnamed] = by_name[unnamed]
    chosen = operations["variant"] >= Operation.BARRIER
    operations, groups = operations.only(*PART.names or ()).compress(chosen), groups[chosen]
    for rows in rows_by_group(*group_ids(groups)):
        yield int(groups[rows[0]]), operations.take(rows)


def _describe_from_calls(operations: Frame, nccl: Frame) -> None:
    """A kernel that was launched inside an NCCL call is that call's."""
    operations["variant"][:] = Operation.NONE
    launched_ns, turns = operations["launch_ns"], ordinals(*group_ids(nccl["detail"]))
    for own in rows_by_group(*group_ids(nccl["track"])):
        latest = own[np.searchsorted(nccl["start_ns"][own], launched_ns, "right") - 1]
        call = nccl.take(latest)
        inside = (call["track"] == operations["launch_track"]) & (call["start_ns"] <= launched_ns)
        inside &= launched_ns < end_ns(call)
        call = call.compress(inside)
        # A root is numbered within its communicator, so rooted calls count as plain collectives.
        everyone = (call["variant"] == Operation.ALL_TO_ALL) & (call["bytes"] != 0)
        variants = np.where(everyone, Operation.ALL_TO_ALL, Operation.COLLECTIVE)
        operations["variant"][inside], operations["bytes"][inside] = variants, call["bytes"]
        operations["communicator"][inside] = call["detail"]
        operations["turn"][inside] = turns[latest[inside]]


def pair_group(shared: tuple[Shelf, int], group: Group) -> tuple[list[Scattered], int]:
    """Files the kernels that pass under so many buckets. Also gives how many turns they have."""
    shelf, buckets = shared
    # Kernels that only send and receive may belong to pairs, and spoil a sound pairing.
    for only_sure in (False, True):
        numbered = all((it["turn"] != ABSENT).all() for it in _series(group, only_sure, True))
        series = _series(group, only_sure, numbered)
        first = next(series)
        if all((numbered or len(it) == len(first)) and _agree(first, it) for it in series):
            break
    else:
        return [], 0
    filed, turns = [], 0
    for kernels in _series(group, only_sure, numbered):
        kernels["communicator"][:] = group.communicator
        # Sizes have been compared; that data moves is what counts from here on.
        kernels["bytes"] = kernels["bytes"].clip(min=1)
        filed.append(
            shelf.scatter(kernels, bucket_of_members(kernels, len(group.members), buckets))
        )
        turns = max(turns, int(kernels["turn"].max()) + 1)
    return filed, turns


def _series(group: Group, only_sure: bool, numbered: bool) -> Iterator[Frame]:
    """One member at a time, since a group can have thousands."""
    for stored in group.members:
        kernels = stored.read()
        if only_sure:
            kernels = kernels.compress(kernels["variant"] == Operation.ALL_TO_ALL)
        if not numbered:
            kernels["turn"] = np.arange(len(kernels))
        yield kernels


def _agree(first: Frame, other: Frame) -> bool:
    partners = positions_of(first["turn"], other["turn"])
    first, other = first.compress(partners != ABSENT), other.take(partners[partners != ABSENT])
    if not len(first):
        return False
    everyone = first["variant"] == Operation.ALL_TO_ALL
    alike = (first["name"] == other["name"]) & (first["variant"] == other["variant"])
    if not (alike & (~everyone | (first["bytes"] == other["bytes"]))).all():
        return False
    # Each pair overlaps only if the other's clock is ahead by between `least` and `most`.
    base_ns = other["post_ns"][0] - first["post_ns"][0]
    least = other["post_ns"] - first["done_ns"] - base_ns - SLACK_NS
    most = other["done_ns"] - first["post_ns"] - base_ns + SLACK_NS
    drifts = MAX_DRIFT * (first["post_ns"] - first["post_ns"][0])
    falls = np.maximum.accumulate(least + drifts) - drifts > most
    rises = np.minimum.accumulate(most - drifts) + drifts < least
    return not (falls | rises).any()
