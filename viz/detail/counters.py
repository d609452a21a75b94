"""Samples, as of NVML and CuPy's pool, gathered into one series for each counter."""

from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct

from mpitrace.columns.frames import Frame
from mpitrace.columns.grouping import group_ids, rows_by_group
from mpitrace.model.events import Integers
from mpitrace.model.layout import Kind
from mpitrace.viz.detail.exact import BLOCK_ROWS, Detail
from mpitrace.viz.overview.strips import Period


class Series(Struct):
    #: Identifies the series' block, in the block's `track` column.
    id: int
    track: int
    name: int
    highest: int


@dataclass
class _Samples:
    count: int = 0
    #: Each has a row of times and a row of values.
    parts: list[Integers] = field(default_factory=list)


class Counters:
    def __init__(self, period: Period, tracks: int, detail: Detail) -> None:
        self.series: list[Series] = []
        self._period, self._tracks, self._detail = period, tracks, detail
        #: By process, track and name.
        self._open: dict[tuple[int, int, int], _Samples] = {}

    def add(self, events: Frame) -> None:
        if not len(at := np.flatnonzero(events["kind"] == Kind.SAMPLE.value)):
            return
        for among in rows_by_group(*group_ids(events["track"][at], events["name"][at])):
            rows = at[among]
            process, track, name = (int(events[it][rows[0]]) for it in ("process", "track", "name"))
            samples = self._open.setdefault((process, track, name), _Samples())
            samples.count += len(rows)
            samples.parts.append(np.stack([events["start_ns"][rows], events["bytes"][rows]]))
            if samples.count > BLOCK_ROWS:
                samples.parts = [self._thinned(np.hstack(samples.parts))]

    def finish_before(self, stop_process: int) -> None:
        for key in sorted(key for key in self._open if key[0] < stop_process):
            process, track, name = key
            times, values = np.hstack(self._open.pop(key).parts)
            series = Series(name * self._tracks + track, track, name, int(values.max()))
            spans = Frame(
                process=np.full(len(times), process),
                track=np.full(len(times), series.id),
                start_ns=times,
                end_ns=np.append(times[1:], times[-1]),
                value=values,
            )
            self._detail.add_spans("counters", spans, "value")
            self.series.append(series)

    def _thinned(self, samples: Integers) -> Integers:
        """The highest of each bin, so that a series fits one block."""
        times, values = samples
        scale = (BLOCK_ROWS - 1) / self._period.span_ns
        bins = ((times - self._period.start_ns) * scale).astype(np.int64)
        firsts = np.flatnonzero(np.diff(bins, prepend=-1))
        return np.stack([times[firsts], np.maximum.reduceat(values, firsts)])
