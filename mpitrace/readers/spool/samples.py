"""Reads what launch/gpu/sampler.py has written into a spool."""

from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from mpitrace.model.events import Table, blank_events
from mpitrace.model.layout import Counter, Kind
from mpitrace.model.metadata import Definitions, Gpu, Process, Track

_SAMPLE = np.dtype([("monotonic_ns", "<i8"), ("value", "<i8"), ("counter", "<i8")])


class _Sampled(Struct):
    uuid: str
    settings: dict[str, str] = {}
    note: str | None = None


class SampleFile:
    """One GPU's samples as they were when opened."""

    def __init__(self, path: Path, first_name: int, track: int) -> None:
        self.path, self._first_name, self._track = path, first_name, track
        self.rows = path.stat().st_size // _SAMPLE.itemsize

    def events(self, first: int, count: int) -> Table:
        count = min(count, self.rows - first)
        samples = np.fromfile(self.path, _SAMPLE, count, offset=first * _SAMPLE.itemsize)
        events = blank_events(len(samples))
        events["start_ns"], events["bytes"] = samples["monotonic_ns"], samples["value"]
        events["name"] = self._first_name + samples["counter"]
        events["track"], events["kind"] = self._track, Kind.SAMPLE
        return events


def adopt_samples(spool: Path, process: Process, definitions: Definitions) -> list[SampleFile]:
    """Adds what the samplers found out to the rank's process and definitions."""
    files = []
    for path in sorted(spool.glob("*.nvml")):
        lines = path.read_bytes().split(b"\n")[:-1]
        if not lines:
            continue
        sampled = msgspec.json.decode(lines[-1], type=_Sampled)
        process.settings |= sampled.settings
        if sampled.note:
            process.notes.append(sampled.note)
        elif path.with_suffix(".samples").exists():
            if sampled.uuid not in (gpu.uuid for gpu in definitions.gpus):  # A child's GPU.
                definitions.gpus.append(Gpu(host=process.host, uuid=sampled.uuid))
            gpu = [gpu.uuid for gpu in definitions.gpus].index(sampled.uuid)
            numbers = len(definitions.names), len(definitions.tracks)
            files.append(SampleFile(path.with_suffix(".samples"), *numbers))
            definitions.names += [counter.value for counter in Counter]
            definitions.tracks.append(Track(gpu=gpu))
    return files
