"""Causes in how the devices are used."""

from collections.abc import Iterator

import numpy as np

from mpitrace.analysis.budget.categories import Category
from mpitrace.analysis.budget.naming import (
    MOST,
    NEARLY_ALL,
    call_site_text,
    largest,
    name_code,
    quoted,
    site_keys,
)
from mpitrace.analysis.findings.cause import Cause, Filter, OwnGpus, Shorten, StopWaiting
from mpitrace.analysis.findings.ledger import Ledger
from mpitrace.analysis.findings.marks.devices import DRAINS, SHORT_KERNELS, SM_CLOCKS
from mpitrace.analysis.findings.marks.mark import Mark
from mpitrace.analysis.slices.survey import Survey
from mpitrace.analysis.tables.gpu_use import ranks_by_gpu
from mpitrace.columns.frames import Frame
from mpitrace.model.calls import Does
from mpitrace.model.kinds import KIND_SLOTS
from mpitrace.model.layout import ABSENT, Kind, Wait
from mpitrace.text.names import short_name
from mpitrace.text.units import counted, format_bytes, format_ns, format_ranks
from mpitrace.text.views import device_word

LEAST_LAUNCHES = 20
LONG_BLOCK_SHARE = 0.25
ON_HOST = Category.HOST, Category.BLOCKED, Category.LAUNCHING


def _main_gpu(ledger: Ledger, rows: Frame) -> int:
    return int(np.bincount(ledger.run_index.gpu_of_track[rows["track"]], rows["ns"]).argmax())


def throttled(ledger: Ledger) -> Iterator[Cause]:
    owned = Filter((Category.KERNELS,), Mark.IN_WINDOW | Mark.THROTTLED)
    if not len(rows := ledger.rows(owned)):
        return
    lost, speeds, clocks = 1.0, "", ledger.results.aggregates[SM_CLOCKS]
    if len(clocks) == 2:  # Some readings were slowed, and some were not.
        low, high = clocks["total"][1] / clocks["count"][1], clocks["highest"].max()
        lost, speeds = 1 - low / max(high, 1), f" to {low:.0f} of {high} MHz"
    if ledger.matters(cost_ns := lost * rows["ns"].sum()):
        gpu = ledger.results.gpu_labels[_main_gpu(ledger, rows)]
        ledger.charge(owned)
        yield Cause(
            kind="throttled",
            owned=owned,
            cost_ns=cost_ns,
            is_lasting=ledger.is_lasting(rows, cost_ns),
            ranks=None,
            site=name_code(ledger.run_index, rows).site,
            describe=lambda *_: f"power or heat held the clock of {gpu} down{speeds}",
            change=Shorten(owned, lost),
            remedy="At best, the full clock",
            advice="Check that GPU's cooling and power limit with `nvidia-smi -q -d PERFORMANCE`.",
        )


def contention(ledger: Ledger, survey: Survey) -> Iterator[Cause]:
    run_index, merged = ledger.run_index, ledger.results.merged
    owned = Filter(marks=Mark.IN_WINDOW | Mark.CONTENDED)
    rows = ledger.rows(owned)
    # Work that is queued does not advance at all, and then the path is on the work ahead of it.
    cost_ns = np.where(rows["turns_ns"] > 0, rows["turns_ns"], rows["ns"]).sum()
    if not ledger.matters(cost_ns):
        return
    gpu, users = _main_gpu(ledger, rows), ranks_by_gpu(ledger.results, survey.uses)
    gpus, processes = merged.definitions.gpus, run_index.process_of_use[run_index.gpu_of_use == gpu]
    counts = [merged.processes[it].settings.get("visible_gpus", "") for it in processes]
    unused = max(int(it) if it.isdecimal() else 0 for it in counts)
    unused -= sum(gpus[it].host == gpus[gpu].host for it in users)
    text = f"{format_ranks(users[gpu])} take turns on {ledger.results.gpu_labels[gpu]}"
    kind, advice = "gpu_contention", "Use fewer ranks per GPU, or more GPUs."
    if unused > 0:
        kind, text = "gpu_placement", f"{text}, while the host has {counted(unused, 'unused GPU')}"
        advice = "Give each rank its own GPU: choose the device by the rank's number on its host."
    elif not run_index.mps_on_gpu[gpu]:
        advice += " If one kernel cannot fill the GPU, start MPS (`nvidia-cuda-mps-control -d`)."
    ledger.charge(owned)
    yield Cause(
        kind=kind,
        owned=owned,
        cost_ns=cost_ns,
        is_lasting=ledger.is_lasting(rows, cost_ns),
        ranks=users[gpu],
        site=name_code(run_index, rows).site,
        describe=lambda *_: text,
        change=OwnGpus(),
        remedy="A GPU for each",
        advice=advice,
    )


def launch_bound(ledger: Ledger) -> Iterator[Cause]:
    owned = Filter((Category.HOST, Category.LAUNCHING), Mark.IN_WINDOW | Mark.LAUNCH_BOUND)
    if not len(rows := ledger.rows(owned)):
        return
    kernels = ledger.results.aggregates[SHORT_KERNELS]
    count, run_ns, launch_ns = (int(kernels[it].sum()) for it in ("count", "run_ns", "launch_ns"))
    lost = 1 - run_ns / max(launch_ns, 1)
    if count < LEAST_LAUNCHES or not ledger.matters(cost_ns := lost * rows["ns"].sum()):
        return
    name = short_name(ledger.run_index.names[kernels["name"][kernels["count"].argmax()]])
    calls = rows.compress(rows["category"] == Category.LAUNCHING)
    site = name_code(ledger.run_index, calls).site if len(calls) else None
    where = f" from {call_site_text(site)}" if site and site["line"] else ""
    ledger.charge(owned)
    yield Cause(
        kind="launch_bound",
        owned=owned,
        cost_ns=cost_ns,
        is_lasting=ledger.is_lasting(rows, cost_ns),
        ranks=None,
        site=site,
        describe=lambda ranks, _: (
            f"{count:,} short kernels on {ranks}, most often {quoted(name)}{where}, run for "
            f"{format_ns(run_ns / count)} on average, but the host gets to the next only after "
            f"{format_ns(launch_ns / count)}"
        ),
        change=Shorten(owned),
        remedy="Launching them all at once",
        advice="Fuse them, give each more work, or replay them as a graph.",
    )


def drains(ledger: Ledger) -> Iterator[Cause]:
    for mark in (Mark.AFTER_HIDDEN_SYNC, Mark.AFTER_SYNC):
        owned = Filter(ON_HOST, Mark.IN_WINDOW | Mark.DEVICE_IDLE | mark)
        if not len(rows := ledger.rows(owned)) or ledger.is_symptom(owned):
            continue
        # A call that blocks for long without looking like it is worth a word in any case.
        calls = ledger.results.aggregates[DRAINS]
        blocked_ns = calls["blocked_ns"][calls["mark"] == mark].sum() / len(ledger.run_index.ranks)
        is_long = mark == Mark.AFTER_HIDDEN_SYNC and ledger.matters(blocked_ns, LONG_BLOCK_SHARE)
        if is_long or ledger.matters(rows["ns"].sum()):
            yield _drain(ledger, mark, owned, rows)
            ledger.charge(owned)


def _drain(ledger: Ledger, mark: Mark, owned: Filter, rows: Frame) -> Cause:
    run_index, cost_ns, calls = (
        ledger.run_index,
        rows["ns"].sum(),
        ledger.results.aggregates[DRAINS],
    )
    calls = calls.compress(calls["mark"] == mark)
    by_site = calls.folded("name", "site")
    call = next(iter(by_site.take(np.argsort(-by_site["idle_ns"], kind="stable")).rows()))
    calls = calls.compress((calls["name"] == call["name"]) & (calls["site"] == call["site"]))
    calls["ns"] = calls["blocked_ns"]
    (scope, scope_share), (size, size_share) = largest(calls, "scope"), largest(calls, "size")
    site = None if call["site"] == ABSENT else site_keys(run_index, call["site"])
    what, blocking = run_index.names[call["name"]], f"{format_ns(call['blocked_ns'])} in all"
    if site:
        what += f" in {call_site_text(site)}"
    elif scope_share >= NEARLY_ALL:
        what += f" in range {quoted(run_index.names[scope])}"
    if size and size_share >= MOST:
        blocking += (
            f", {'mostly ' * (size_share < NEARLY_ALL)}to copy {format_bytes(size)} at a time"
        )
    device, host_code = (
        device_word(ledger.results.merged.definitions.gpus),
        name_code(run_index, rows),
    )
    idle = format_ns(ledger.whole_ns(owned))
    in_long_gaps = rows["ns"][rows["marks"] & int(Mark.LONG_GAP) != 0].sum() >= cost_ns / 2
    return Cause(
        kind="gpu_idle" if mark == Mark.AFTER_SYNC and in_long_gaps else "hidden_sync",
        owned=owned,
        cost_ns=cost_ns,
        is_lasting=ledger.is_lasting(rows, cost_ns),
        ranks=None,
        site=site or host_code.site,
        describe=lambda ranks, _: (
            f"on {ranks}, {what} drains the {device}'s queue {counted(call['count'], 'time')}, "
            f"blocking for {blocking}. The {device} then stands idle for {idle} while the host is "
            f"in {host_code.text}"
        ),
        change=StopWaiting(Wait.GPU, name=call["name"], site=call["site"]),
        remedy="Not waiting there",
        advice="If that host work does not need the result, wait only after it, or less often.",
    )


def host_bound(ledger: Ledger) -> Iterator[Cause]:
    threads = ledger.run_index.gpu_of_track == ABSENT
    owned = Filter(ON_HOST, Mark.IN_WINDOW | Mark.DEVICE_IDLE, threads)
    rows = ledger.rows(owned)
    # However fast the host's code, it still has to launch the work; unless that is the trouble.
    launches = np.flatnonzero(ledger.run_index.named(Does.LAUNCH_KERNEL)) * KIND_SLOTS + Kind.API
    if rows["ns"][np.isin(rows["label"], launches)].sum() < MOST * rows["ns"].sum():
        rows = ledger.rows(owned := owned._replace(other_labels=launches))
    if not ledger.matters(cost_ns := rows["ns"].sum()) or ledger.is_symptom(owned):
        return
    device, code = (
        device_word(ledger.results.merged.definitions.gpus),
        name_code(ledger.run_index, rows),
    )
    long_share = rows["ns"][rows["marks"] & int(Mark.LONG_GAP) != 0].sum() / cost_ns
    idle = format_ns(ledger.whole_ns(owned._replace(other_labels=None)))
    gaps = f"mostly in gaps {'over' if long_share >= 0.5 else 'under'} 0.5 ms"
    advice = f"Make that code faster, run it in another thread, or move it to the {device}."
    if long_share < 0.5:
        advice = "Launch fewer, larger kernels: use larger batches, fusion or a graph."
    elif rows["ns"][rows["category"] == Category.LAUNCHING].sum() >= MOST * cost_ns:
        advice = "Make fewer of those calls; if only the first is slow, record after a warm-up."
    ledger.charge(owned)
    yield Cause(
        kind="host_bound",
        owned=owned,
        cost_ns=cost_ns,
        is_lasting=ledger.is_lasting(rows, cost_ns),
        ranks=None,
        site=code.site,
        describe=lambda ranks, _: (
            f"on {ranks} the {device} waits for the host for {idle}, {gaps}. In those, the host "
            f"is in {code.text}"
        ),
        change=Shorten(owned),
        remedy="A host that kept up",
        advice=advice,
    )
