"""Tells apart the processes of a file into which several ranks' traces were fused."""

import re
from collections import defaultdict
from typing import NamedTuple

from mpitrace.model.kinds import is_gpu_work
from mpitrace.model.layout import Kind
from mpitrace.model.metadata import MAX_RANKS
from mpitrace.readers.kineto.schema import NO_ARGUMENTS, Event, Spans, count_in, kind_of

#: What a fusing tool put into a pid: SGLang's "[TP01-DP00] 4711", or a script's "rank1_4711".
_LABEL = re.compile(r"^\[.*\]|rank[-_ :]*\d{1,7}", re.I)


class Owner(NamedTuple):
    """A process, known by one of these."""

    rank: int | None = None
    label: str = ""
    #: Counts the host's pids in the order in which they turn up.
    number: int = 0


class Splitter:
    def __init__(self) -> None:
        #: Whether events have `args.rank`. In a plain trace, an operator may have that argument.
        self._states_ranks: bool | None = None
        self._host_pids: dict[int | str | None, Owner] = {}
        self._latest: Owner | None = None

    def split(self, events: list[Event]) -> dict[Owner, Spans]:
        spans = _by_category(events)
        used = {category: kind for category in spans if (kind := kind_of(category))}
        if self._states_ranks is None and used:
            self._states_ranks = all(_rank(it) is not None for cat in used for it in spans[cat])
        on_host = [category for category, kind in used.items() if kind in (Kind.API, Kind.RANGE)]
        for pid in dict.fromkeys([event.pid for category in on_host for event in spans[category]]):
            if pid is not None:
                self._host_pids.setdefault(pid, Owner(number=len(self._host_pids)))
        first = next((spans[category][0] for category in used), None)
        if self._states_ranks or len(self._host_pids) > 1 or (first and _label(first)):
            return self._by_owner([event for event in events if event.ph == "X"], on_host)
        if used:
            self._latest = self._latest or Owner()
        return {self._latest: spans} if self._latest else {}

    def _by_owner(self, events: list[Event], on_host: list[str | None]) -> dict[Owner, Spans]:
        if self._states_ranks:
            ranks = map(_rank, events)
            owners = [None if rank is None else Owner(rank) for rank in ranks]
        elif any(map(_label, events)):
            owners = [Owner(label=it) if it else None for it in map(_label, events)]
        else:
            owners = [self._host_pids.get(it.pid) if it.cat in on_host else None for it in events]
            _follow_launches(events, owners)
        groups: dict[Owner, Spans] = defaultdict(lambda: defaultdict(list))
        latest = self._latest or next(filter(None, owners), Owner())
        for event, owner in zip(events, owners, strict=True):
            latest = owner or latest
            groups[latest][event.cat].append(event)
        self._latest = latest if events else self._latest
        return groups


def _by_category(events: list[Event]) -> Spans:
    spans: Spans = defaultdict(list)
    for event in events:
        if event.ph == "X":
            spans[event.cat].append(event)
    return spans


def _rank(event: Event) -> int | None:
    rank = (event.args or NO_ARGUMENTS).rank
    return rank if type(rank) is int and 0 <= rank < MAX_RANKS else None


def _label(event: Event) -> str | None:
    found = _LABEL.search(event.pid) if isinstance(event.pid, str) else None
    return found[0] if found else None


def _follow_launches(events: list[Event], owners: list[Owner | None]) -> None:
    """Where traces were just put end to end, GPU work is that of the nearest launch with its id."""
    links = [count_in((it.args or NO_ARGUMENTS).correlation) for it in events]
    launches = defaultdict(list)
    for at, link in enumerate(links):
        if owners[at] and link >= 0:
            launches[link].append(at)
    for at, link in enumerate(links):
        if link in launches and kind_of(events[at].cat) in is_gpu_work:
            owners[at] = owners[min(launches[link][:4096], key=lambda it: abs(it - at))]


def ranks_of(owners: list[Owner]) -> list[int | None]:
    """SGLang's TP number is the rank, unless pipeline stages or replicas repeat it."""
    if not all(owner.label for owner in owners):
        return [owner.rank for owner in owners]
    places = [
        {axis.lower(): int(number) for axis, number in re.findall(r"([a-zA-Z]+)\W*_?(\d{1,7})", it)}
        for it in (owner.label for owner in owners)
    ]
    numbers = [place.get("rank", place.get("tp")) for place in places]
    if None not in numbers and len(set(numbers)) == len(numbers):
        return numbers
    keys = [([it.get(axis, 0) for axis in ("dp", "pp", "tp")], at) for at, it in enumerate(places)]
    rank_at = {at: rank for rank, (_, at) in enumerate(sorted(keys))}
    return [rank_at[at] for at in range(len(owners))]
