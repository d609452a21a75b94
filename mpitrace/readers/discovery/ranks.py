"""Gives each imported process a rank: the user's, else its file's own, else by its file's name."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from mpitrace.errors import MpitraceError
from mpitrace.model.metadata import MAX_RANKS, Notice, Recording, unix_span_ns

#: The user's choice of rank, by file.
RankOf = Mapping[Path, int]

OVERRIDE = "to choose, add --rank-of FILE=N"


class FileNames:
    """Each file's path below the folder that all share, so `rank0/trace.json` or just its name."""

    def __init__(self, recordings: list[Recording]) -> None:
        folders = {it.path.parent for it in recordings}
        self._root = os.path.commonpath([os.path.abspath(it) for it in folders])

    def __call__(self, recording: Recording) -> str:
        return os.path.relpath(recording.path, self._root)

    def rank(self, recording: Recording) -> int | None:
        for word in ("rank", "worker|process|proc"):
            if found := re.search(rf"(?:{word})[-_. =\[]?(\d{{1,7}})(?!\d)", self(recording), re.I):
                return int(found[1])
        return None


def take_chosen(recordings: list[Recording], rank_of: RankOf) -> list[Recording]:
    """Sets the ranks that the user chose, and returns those processes. A file may hold several."""
    chosen = []
    for file, first in rank_of.items():
        named = [it for it in recordings if it.path.resolve() == file.resolve()]
        named = named or [
            it for it in recordings if it.path.parts[-len(file.parts) :] == file.parts
        ]
        if len({it.path for it in named}) != 1:
            fault = "several of the traces have" if named else "none of the traces has"
            raise MpitraceError(f"cannot set the rank of {file}: {fault} that name")
        if not 0 <= first <= MAX_RANKS - len(named):
            raise MpitraceError(f"the rank of {file} must be from 0 to {MAX_RANKS - 1:,}")
        if any(it.process.token for it in named):
            raise MpitraceError(f"cannot set the rank of {file}: mpitrace recorded it itself")
        for rank, recording in enumerate(_main(named), first):
            recording.process.rank = rank
        chosen += _main(named)
    return chosen


def settle_conflicts(
    recordings: list[Recording], taken: set[int | None], names: FileNames
) -> list[Notice]:
    """Among imported files that state their rank, against each other and against their names."""
    stating = [it for it in _main(recordings) if not it.process.token]
    named = [names.rank(it) for it in stating]
    if repeats := _simultaneous_repeats(stating):
        first, second = repeats[0]
        said = f"{names(first)} and {names(second)} both state rank {first.process.rank}"
        if None not in named and len(set(named)) == len(named):
            for recording, rank in zip(stating, named, strict=True):
                recording.process.rank = rank
            return [Notice("note", f"{said}, so ranks were taken from the file names; {OVERRIDE}")]
        free = (rank for rank in itertools.count() if rank not in taken)
        for _, later in repeats:
            later.process.rank = next(free)
        chosen = f"the second is shown as rank {second.process.rank}"
        return [Notice("note", f"{said}; {chosen}; {OVERRIDE}")]
    shared = {path for path, group in by_file(stating).items() if len(group) > 1}
    for recording, rank in zip(stating, named, strict=True):
        if rank not in (None, recording.process.rank) and recording.path not in shared:
            said = f"{names(recording)} states rank {recording.process.rank}"
            return [
                Notice("note", f"{said}, which was taken over the {rank} in its name; {OVERRIDE}")
            ]
    return []


def give_ranks(recordings: list[Recording], names: FileNames) -> list[Notice]:
    """To the processes of one run that have none. A rank's further files become its children."""
    notices = []
    unranked = [it for it in _main(recordings) if it.process.rank is None]
    taken = {it.process.rank for it in recordings} - {None}
    ranks, how = [names.rank(it) for it in unranked], "taken from the file names"
    if None in ranks or not taken.isdisjoint(ranks) or not _one_process_each(unranked, ranks):
        free = (rank for rank in itertools.count() if rank not in taken)
        ranks, how = [*itertools.islice(free, len(unranked))], "given in order of file name and pid"
    for recording, rank in zip(unranked, ranks, strict=True):
        recording.process.rank = rank
    if unranked and len(_main(recordings)) > 1:
        last = unranked[-1]
        several = len(by_file(unranked)[last.path]) > 1 and last.process.pid is not None
        example = f"pid {last.process.pid} in " * several + f"{names(last)} is rank {ranks[-1]}"
        text = f"ranks that the files do not state were {how} ({example}); {OVERRIDE}"
        notices.append(Notice("note", text))

    for group in by_file(recordings).values():
        for recording in group:
            if recording.process.rank is None:
                recording.process.rank = group[0].process.rank or 0
    firsts: dict[int | None, Recording] = {}
    for recording in _main(recordings):
        first = firsts.setdefault(recording.process.rank, recording)
        if first is not recording:
            recording.process.role = "child"
            text = f"{names(recording)} and {names(first)} are both rank {first.process.rank}"
            notices.append(Notice("note", text))
    return notices


def _main(recordings: list[Recording]) -> list[Recording]:
    return [recording for recording in recordings if recording.process.role == "rank"]


def by_file(recordings: list[Recording]) -> dict[Path, list[Recording]]:
    groups = defaultdict(list)
    for recording in recordings:
        groups[recording.path].append(recording)
    return groups


def _simultaneous_repeats(recordings: list[Recording]) -> list[tuple[Recording, Recording]]:
    """A rank that repeats at another time is another run, and no conflict."""
    earlier: dict[int | None, list[Recording]] = defaultdict(list)
    repeats = []
    for recording in recordings:
        start, end = unix_span_ns(recording.process)
        for other in earlier[recording.process.rank]:
            other_start, other_end = unix_span_ns(other.process)
            # An OTF2 archive is a whole run, and without a date every one begins at 0.
            archives = _is_otf2(other) and _is_otf2(recording)
            if start <= other_end and other_start <= end and not archives:
                repeats.append((other, recording))
                break
        earlier[recording.process.rank].append(recording)
    return repeats


def _is_otf2(recording: Recording) -> bool:
    return recording.path.name.endswith((".otf2", ".otf2.gz"))


def _one_process_each(recordings: list[Recording], ranks: list[int | None]) -> bool:
    """Whether files that name the same rank can be the CUDA contexts of one process."""
    pids: dict[int | None, int | None] = {}
    seen: set[tuple[int | None, int | None]] = set()
    for recording, rank in zip(recordings, ranks, strict=True):
        contexts = {
            track.context for track in recording.definitions.tracks if track.gpu is not None
        }
        own = {(rank, context) for context in contexts}
        if rank in pids and (pids[rank] != recording.process.pid or None in contexts or own & seen):
            return False
        pids[rank] = recording.process.pid
        seen |= own
    return True
