"""Why the run is slow: sentences with a cost, evidence and what to try."""

import re
from collections import Counter, defaultdict

from mpitrace.analysis.findings import copies, gpus
from mpitrace.analysis.findings.copy_marks import mark_copies
from mpitrace.analysis.findings.gpu_marks import mark_gpus, shared_ns
from mpitrace.analysis.findings.ledger import Ledger
from mpitrace.analysis.findings.marks import Marking
from mpitrace.analysis.findings.wait_marks import WaitMarks
from mpitrace.analysis.findings.waiting import WaitFindings
from mpitrace.analysis.slices.aggregates import Partials
from mpitrace.analysis.slices.results import Results
from mpitrace.analysis.slices.survey import Survey
from mpitrace.analysis.tables.sharing import GpuSharing
from mpitrace.columns.frames import Frame
from mpitrace.model.metadata import Process, Row
from mpitrace.store.merged_file import MergedFile
from mpitrace.text.units import counted

MOST_MISSING_RANKS = 100_000
ABOUT_WAITING = ("straggler", "imbalance", "late_sender", "late_receiver")


def measure_findings(
    marking: Marking, waits: Frame, sharing: GpuSharing, survey: Survey
) -> Partials:
    """One slice's part."""
    partials = mark_gpus(marking, waits, sharing, survey) | mark_copies(marking, survey)
    waiting = WaitMarks(marking, waits)
    by_moment = {"shared_ns": shared_ns(marking, sharing), "waiting_ns": waiting.waiting_ns()}
    return partials | waiting.measure() | marking.measure(**by_moment)


def findings_tables(results: Results, survey: Survey) -> dict[str, list[Row]]:
    """By falling cost, after `incomplete`. The most specific kinds claim their time first."""
    ledger = Ledger(results)
    gpus.throttled(ledger)
    gpus.contention(ledger, survey)
    copies.staged(ledger)
    copies.round_trips(ledger)
    copies.slow(ledger, survey)
    gpus.launch_bound(ledger)
    waiting = WaitFindings(ledger)
    waiting.find()
    gpus.idle(ledger)
    findings = sorted(ledger.findings, key=lambda it: -it["cost_ns"])
    for finding in findings:
        if finding["kind"] in ABOUT_WAITING:
            finding["advice"] += _crowding(results.merged.processes)
    if not results.run_index.selected_ranks.all():
        # What concerns some ranks is what they cause, and what they wait for.
        ranks, waited_ns = (
            set(results.run_index.ranks[results.run_index.selected_ranks].tolist()),
            waiting.longest_wait_ns(results.run_index.selected_ranks),
        )
        findings = [
            finding
            for finding in findings
            if not ranks.isdisjoint(finding["ranks"])
            or (finding["kind"] in ABOUT_WAITING and 4 * waited_ns >= finding["cost_ns"])
        ]
    return {"findings": _incomplete(results.merged) + findings, "minor_findings": ledger.minor}


def _crowding(processes: list[Process]) -> str:
    """A warning if some host has more ranks than CPUs, since a late rank may then be a victim."""
    ranks: Counter[str | None] = Counter()
    lists: dict[str | None, set[str]] = defaultdict(set)
    for process in processes:
        if process.role == "rank" and "cpus" in process.settings:
            ranks[process.host] += 1
            lists[process.host].add(process.settings["cpus"])
    for host, allowed in lists.items():
        runs = re.findall(r"(\d{1,5})(?:-(\d{1,5}))?", ",".join(allowed))
        cpus = {cpu for first, last in runs for cpu in range(int(first), int(last or first) + 1)}
        if ranks[host] > len(cpus):
            sharing = f"{ranks[host]} ranks share {counted(len(cpus), 'CPU')}"
            return f" But {sharing} here, so a rank may just be waiting for its turn."
    return ""


def _incomplete(merged: MergedFile) -> list[Row]:
    warnings = [notice.text for notice in merged.run.notices if notice.level == "warning"]
    if not warnings:
        return []
    results = {process.rank for process in merged.processes}
    results -= {process.rank for process in merged.processes if not process.complete}
    expected = set(range(min(merged.run.world_size or 0, MOST_MISSING_RANKS)))
    expected |= {process.rank or 0 for process in merged.processes}
    more = f"; and {len(warnings) - 2} more" if warnings[2:] else ""
    return [
        {
            "kind": "incomplete",
            "ranks": sorted(expected - results),
            "cost_ns": 0,
            "share": 0.0,
            "text": f"The trace is incomplete: {'; '.join(warnings[:2])}{more}",
            "advice": "Every figure covers only what was recorded.",
            "evidence": None,
        }
    ]
