"""The change that gives every rank the mean work.

A moment in which some ranks work and others wait takes, on all of them, only the working ranks'
share of its time: the waiting ones work through part of their wait. Summed from one
synchronisation to the next, every rank then has the mean, however the program synchronises.
"""

import numpy as np

from mpitrace.analysis.budget.categories import Category, among
from mpitrace.analysis.budget.segments import Segmenter, as_layer, lengths_of, overlaid, spans_of
from mpitrace.columns import intervals
from mpitrace.columns.frames import Frame
from mpitrace.model.events import Floats, Integers, Mask
from mpitrace.model.layout import ABSENT

_NO_WORK = Category.COMMUNICATION, Category.STARTUP


def _summed(spans: Integers, weights: Floats, cuts: Integers) -> Floats:
    """Between each two cuts, the sum of the weights of the intervals that are open."""
    opens, closes = (
        np.bincount(intervals.passed(cuts, it) - 1, weights, len(cuts)) for it in spans
    )
    return np.cumsum(opens - closes)[:-1]


def balanced(
    segmenter: Segmenter, work: Frame, ranks: Mask, times: Integers
) -> tuple[Integers, Floats]:
    """Pieces of time, laid out by track, and the share of each that is saved.

    `work` may have a `factor`, by which other changes have already scaled each segment.
    """
    activity, run_index = segmenter.activity, segmenter.activity.run_index
    work = Frame(**{"factor": np.ones(len(work))} | work.columns)
    work = work.only("start", "end", "track", "row", "category", "factor")
    work, during = overlaid(work, as_layer(times), -work["track"] * run_index.span_ns)
    rank_of_track, factors = run_index.rank_of_track, work["factor"]
    shared = (during != ABSENT) & ranks[rank_of_track][work["track"]]
    shared &= ~among(work["category"], *_NO_WORK)
    waits = segmenter.waiting.take(segmenter.for_ranks, axis=1)
    waits = waits.compress(ranks[rank_of_track][activity.lanes(waits[0])], axis=1)
    kept, _, parts = intervals.overlaps(activity.times(waits), times)
    waits = activity.laid_out(activity.lanes(waits[0, kept]), parts)

    spans = spans_of(work)
    by_rank = activity.by_rank(spans)
    # A rank works while its device does; or else while its main thread does, unless it waits.
    on_device = np.flatnonzero(shared & among(work["category"], Category.KERNELS, Category.COPIES))
    on_device = on_device[np.argsort(by_rank[0].take(on_device), kind="stable")]
    device, leading = intervals.flattened(by_rank.take(on_device, axis=1))
    waiting = intervals.without(intervals.union(activity.by_rank(waits)), device)
    is_rank_thread = (
        run_index.is_main_track & run_index.is_first_process[run_index.process_of_track]
    )
    on_host = np.flatnonzero(shared & is_rank_thread[work["track"]])
    rows, _, host = intervals.cut(
        by_rank.take(on_host, axis=1), intervals.union(device, waiting), inside=False
    )
    # A host that runs ahead of a device which waits is not relieved of its recorded work.
    ahead_ns = intervals.overlap_ns(by_rank, waiting) * (work["row"] != ABSENT)
    working, waiting = activity.times(np.hstack([device, host])), activity.times(waiting)
    sets_pace = np.append(on_device[leading], on_host[rows])

    cuts = np.sort(np.concatenate([*working, *waiting, activity.bounds.ravel()]))
    cuts = cuts[np.diff(cuts, prepend=-1) != 0]  # np.unique hashes, which takes many times as long.
    busy = np.rint(_summed(working, np.ones(len(sets_pace)), cuts))
    taking_part = busy + np.rint(_summed(waiting, np.ones(waiting.shape[1]), cuts))
    mean = _summed(working, factors[sets_pace], cuts) / taking_part.clip(min=1)
    working_share = np.where(taking_part > 0, busy / taking_part.clip(min=1), 1)

    def averaged(values: Floats, spans: Integers) -> Floats:
        if len(cuts) < 2:
            return np.zeros(spans.shape[1])
        so_far = np.append(0, np.cumsum(values * np.diff(cuts)))
        starts, ends = np.interp(activity.times(spans) - cuts[0], cuts - cuts[0], so_far)
        return (ends - starts) / (spans[1] - spans[0])

    scaled, sharing = factors.copy(), np.flatnonzero(shared)
    saved = 1 - averaged(working_share, spans.take(sharing, axis=1))
    scaled[sharing] *= 1 - saved * (1 - ahead_ns / lengths_of(work)).take(sharing)
    if (factors != 1).any():  # Then the working ranks differ among themselves too.
        scaled[sets_pace] = averaged(mean, spans[:, sets_pace])
    spans, rates = np.hstack([spans, waits]), np.append(1 - scaled, -averaged(mean, waits))
    order = np.argsort(spans[0], kind="stable")
    return spans.take(order, axis=1), rates.take(order)
