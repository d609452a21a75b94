"""When each process ran or queued on each GPU, and when they got in each other's way."""

from functools import cached_property

import numpy as np

from mpitrace.analysis.slices.activity import Activity
from mpitrace.columns.intervals import covered_by, intersection, overlap_ns, overlaps, union
from mpitrace.model.events import Floats, Integers, Mask
from mpitrace.model.layout import ABSENT, Kind


class GpuSharing:
    """Sets of time in a slice, laid out by use (a process on a GPU) or by GPU."""

    def __init__(self, activity: Activity, events: Mask, times: Integers) -> None:
        self._activity = activity
        chosen = events[activity.work]
        work, launch = activity.work[chosen], activity.launch[chosen]
        self.uses = activity.run_index.use_of_track[activity.track[work]]
        running = np.stack([activity.start[work], activity.end[work]])
        # Work whose launch was not recorded is not known to have waited.
        ready = np.where(launch == ABSENT, running[0], activity.end[launch])
        ready = np.maximum(ready, activity.stream_free_ns[chosen])

        def by_use(spans: Integers, uses: Integers) -> Integers:
            ours, _, parts = overlaps(spans, times)
            return union(activity.laid_out(uses[ours], parts))

        is_kernel = activity.kind[work] == Kind.KERNEL
        self.running = by_use(running, self.uses)
        self.kernels = (
            self.running if is_kernel.all() else by_use(running[:, is_kernel], self.uses[is_kernel])
        )
        #: Launched, and with its predecessor on the stream ended, but not yet started.
        self.queued = by_use(np.stack([ready, running[0]]), self.uses)

    def on_gpus(self, by_use: Integers) -> Integers:
        activity = self._activity
        uses = activity.lanes(by_use[0])
        return by_use + (activity.run_index.gpu_of_use[uses] - uses) * activity.run_index.span_ns

    @cached_property
    def busy(self) -> Integers:
        return union(self.on_gpus(self.running))

    @cached_property
    def _taking_turns(self) -> Integers:
        """Without MPS, kernels of several processes overlap only by taking turns."""
        kernels = self.on_gpus(self.kernels)
        return kernels[:, ~self._activity.run_index.mps_on_gpu[self._activity.lanes(kernels[0])]]

    @cached_property
    def sliced(self) -> Integers:
        return covered_by(2, [self._taking_turns])

    @cached_property
    def contended(self) -> Integers:
        """When one process's work was queued while another's ran, or was time-sliced with it."""
        queued = intersection(union(self.on_gpus(self.queued)), self.busy)
        if queued.size:
            several = covered_by(2, [self.on_gpus(union(self.running, self.queued))])
            queued = intersection(queued, several)
        spans = union(queued, self.sliced)
        return spans[:, self._activity.run_index.timed_on_gpu[self._activity.lanes(spans[0])]]

    def own_share_ns(self, by_gpu: Integers) -> Floats:
        """What one kernel got of each interval: 1/n while n are time-sliced, and else nothing."""
        share_ns, sharers, covered = np.zeros(by_gpu.shape[1]), 2, self.sliced
        while covered.size:
            share_ns += overlap_ns(by_gpu, covered) * (1 / sharers - (sharers > 2) / (sharers - 1))
            sharers += 1
            covered = covered_by(sharers, [self._taking_turns])
        return share_ns
