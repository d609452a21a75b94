"""Says when a host has more ranks than they have CPUs."""

import re
from collections import Counter, defaultdict

from mpitrace.model.metadata import Process
from mpitrace.text.units import counted


def crowding(processes: list[Process]) -> str | None:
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
            return f"{ranks[host]} ranks share {counted(len(cpus), 'CPU')}"
    return None
