"""Assigns each dependency to the time slice in which the waiting call could continue."""

import numpy as np

from mpitrace.analysis.slices.edges import Edges
from mpitrace.analysis.slices.run_index import RunIndex
from mpitrace.columns.frames import Frame
from mpitrace.model.calls import Does
from mpitrace.model.layout import ABSENT, Wait
from mpitrace.parallel.batches import Batch
from mpitrace.parallel.spill import Partitioned, SpillFile
from mpitrace.store.merged_file import MergedFile

#: The event at `row`, on `track`, could not end before `cause_track` had got to `until_ns`.
DEPENDENCY = np.dtype(
    [
        *[(field, "<i8") for field in ("row", "until_ns", "bytes")],
        *[("track", "<i4"), ("cause_track", "<i4"), ("kind", "u1")],
    ]
)


def partition_messages(
    merged: MergedFile, run_index: RunIndex, edges: Edges, spill: SpillFile, batch: Batch
) -> Partitioned:
    fields = "sender", "send_ns", "send_track", "send_done_row", "bytes", "posted_ns"
    others = "posted_track", "receiver", "receive_ns", "receive_track", "receive_done_row"
    messages = merged.frame("messages", batch.first, batch.stop, *fields, *others)
    offsets, slices_of = run_index.offsets, edges.slices_of
    # A receive that was posted after the send can have waited only in a probe before it.
    probing = run_index.named(Does.POLL | Does.PROBE).any()
    late = messages.compress((messages["send_ns"] > messages["posted_ns"]) | probing)
    senders = Frame(
        row=offsets[late["receiver"]] + late["receive_done_row"],
        until_ns=late["send_ns"],
        bytes=late["bytes"],
        track=late["receive_track"],
        cause_track=late["send_track"],
        kind=np.full(len(late), Wait.LATE_SENDER, np.uint8),
    )
    sent, received = slices_of(late["send_ns"]), slices_of(late["receive_ns"])
    again = np.flatnonzero(sent != received)
    late = messages.compress(
        (messages["posted_ns"] > messages["send_ns"]) & (messages["send_done_row"] != ABSENT)
    )
    receivers = Frame(
        row=offsets[late["sender"]] + late["send_done_row"],
        until_ns=late["posted_ns"],
        bytes=late["bytes"],
        track=late["send_track"],
        cause_track=late["posted_track"],
        kind=np.full(len(late), Wait.LATE_RECEIVER, np.uint8),
    )
    slices = np.concatenate([sent, received[again], slices_of(late["posted_ns"])])
    return spill.partition(Frame.joined([senders, senders.take(again), receivers]), slices)


def partition_members(
    merged: MergedFile, run_index: RunIndex, edges: Edges, spill: SpillFile, batch: Batch
) -> Partitioned:
    fields = "process", "done_row", "enter_ns", "leave_ns", "awaited_ns", "awaited_track"
    members = merged.frame("collectives", batch.first, batch.stop, *fields)
    members = members.compress(
        (members["awaited_ns"] > members["enter_ns"]) & (members["done_row"] != ABSENT)
    )
    dependencies = Frame(
        row=run_index.offsets[members["process"]] + members["done_row"],
        until_ns=members["awaited_ns"],
        bytes=np.full(len(members), ABSENT),
        track=np.full(len(members), ABSENT),
        cause_track=members["awaited_track"],
        kind=np.full(len(members), Wait.COLLECTIVE, np.uint8),
    )
    moments = np.minimum(members["awaited_ns"], members["leave_ns"])
    return spill.partition(dependencies, edges.slices_of(moments))
