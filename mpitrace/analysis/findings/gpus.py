"""Findings about how the GPUs are used."""

from collections import defaultdict

import numpy as np

from mpitrace.analysis.findings.gpu_marks import LAUNCH_TIMES, RUN_TIMES, SHORT_KERNELS, SM_CLOCKS
from mpitrace.analysis.findings.ledger import Claim, Ledger
from mpitrace.analysis.findings.marks import Mark
from mpitrace.analysis.slices.aggregates import median
from mpitrace.analysis.slices.survey import Survey
from mpitrace.analysis.tables.gpu_use import ranks_by_gpu
from mpitrace.text.names import short_name
from mpitrace.text.units import counted, format_ns, format_ranks

LEAST_LAUNCHES = 20


def _busiest_gpu(ledger: Ledger, claim: Claim) -> int:
    gpus = ledger.run_index.gpu_of_track[ledger.moments["track"][claim]]
    return int(np.bincount(gpus, ledger.moments["ns"][claim]).argmax())


def throttled(ledger: Ledger) -> None:
    claim = ledger.claim(Mark.THROTTLED)
    if not claim.any():
        return
    cost_ns, speeds, clocks = ledger.ns(claim), "", ledger.results.aggregates[SM_CLOCKS]
    if len(clocks) == 2:  # Some readings were slowed, and some were not.
        low, high = clocks["total"][1] / clocks["count"][1], clocks["highest"].max()
        cost_ns, speeds = cost_ns * (1 - low / max(high, 1)), f" to {low:.0f} of {high} MHz"
    if ledger.matters(claim, cost_ns):
        gpu = ledger.results.gpu_labels[_busiest_gpu(ledger, claim)]
        text = f"power or heat held the clock of {gpu} down{speeds}, which costs up to "
        text += ledger.cost_text(cost_ns)
        advice = "Check that GPU's cooling and power limit with `nvidia-smi -q -d PERFORMANCE`."
        ranks = ledger.main_ranks(claim)
        ledger.charge("throttled", Mark.THROTTLED, claim, cost_ns, ranks, text, advice)


def contention(ledger: Ledger, survey: Survey) -> None:
    run_index, merged, claim = ledger.run_index, ledger.results.merged, ledger.claim(Mark.CONTENDED)
    # While n processes have work on a GPU, each would be done in 1/n of the time on its own. Work
    # that is queued does not advance at all, but then the path is on the work ahead of it.
    cost_ns = ledger.ns(claim) - ledger.ns(claim, "shared_ns")
    if not ledger.matters(claim, cost_ns):
        return
    gpu, users = _busiest_gpu(ledger, claim), ranks_by_gpu(ledger.results, survey.uses)
    ranks, label, gpus = users[gpu], ledger.results.gpu_labels[gpu], merged.definitions.gpus
    processes = run_index.process_of_use[run_index.gpu_of_use == gpu]
    counts = [merged.processes[it].settings.get("visible_gpus", "") for it in processes]
    visible = max(int(it) if it.isdecimal() else 0 for it in counts)
    used = sum(gpus[it].host == gpus[gpu].host for it in users)
    text = f"{format_ranks(ranks)} take turns on {label}, which costs {ledger.cost_text(cost_ns)}"
    kind, advice = "gpu_contention", "Use fewer ranks per GPU, or more GPUs."
    if visible > used:
        kind, text = (
            "gpu_placement",
            f"{text}, while the host has {counted(visible - used, 'unused GPU')}",
        )
        advice = "Give each rank its own GPU: choose the device by the rank's number on its host."
    elif not run_index.mps_on_gpu[gpu]:
        advice = "Start MPS (`nvidia-cuda-mps-control -d`), so that their kernels run side by side."
    ledger.charge(kind, Mark.CONTENDED, claim, cost_ns, ranks, text, advice)
    ledger.write_off(ledger.claim(Mark.DELAYED))


def launch_bound(ledger: Ledger) -> None:
    claim, aggregates = ledger.claim(Mark.LAUNCH_BOUND), ledger.results.aggregates
    if not claim.any() or (kernels := aggregates[SHORT_KERNELS])["count"].sum() < LEAST_LAUNCHES:
        return
    cost_ns = ledger.ns(claim) * (1 - kernels["run_ns"].sum() / kernels["launch_ns"].sum())
    if ledger.matters(claim, cost_ns):
        name = ledger.run_index.names[np.bincount(kernels["name"], kernels["count"]).argmax()]
        runs, launches = (
            format_ns(median(aggregates[it]["ns"], aggregates[it]["count"]))
            for it in (RUN_TIMES, LAUNCH_TIMES)
        )
        text = (
            f"{counted(int(kernels['count'].sum()), 'kernel')}, most often `{short_name(name)}`, "
            f"run for {runs} but take {launches} to launch, which costs {ledger.cost_text(cost_ns)}"
        )
        ranks = ledger.run_index.ranks[np.unique(kernels["rank"])].tolist()
        advice = "Fuse them, give each more work, or replay them as a CUDA graph."
        ledger.charge("launch_bound", Mark.LAUNCH_BOUND, claim, cost_ns, ranks, text, advice)


def idle(ledger: Ledger) -> None:
    claim = ledger.claim(Mark.GPU_IDLE)
    if not ledger.matters(claim, cost_ns := ledger.ns(claim)):
        return
    doing = ledger.doing(claim)
    shares: dict[str, float] = defaultdict(float)
    for label, share in doing:
        what = {"mpi": "MPI", "api": "CUDA calls", "launch": "launch latency"}
        waits = label.kind == "api" and "Synchronize" in label.name
        shares["a synchronise" if waits else what.get(label.kind, "its own work")] += share
    largest = sorted(shares.items(), key=lambda it: -it[1])[:2]
    parts = " and ".join(f"{what} ({share:.0%})" for what, share in largest if share >= 0.05)
    main = (
        f", most of all {doing[0][0]}" if doing[0][0].kind != "host" and doing[0][1] > 0.15 else ""
    )
    ranks = ledger.main_ranks(claim)
    text = (
        f"on {format_ranks(ranks)} the GPU stands idle in long gaps for "
        f"{ledger.cost_text(cost_ns)}, while the host is in {parts}{main}"
    )
    advice = "Launch the next GPU work before that, so that the two overlap, or move it to the GPU."
    ledger.charge("gpu_idle", Mark.GPU_IDLE, claim, cost_ns, ranks, text, advice)
