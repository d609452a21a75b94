"""The categories of the budget, and which one each event falls in."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from mpitrace.analysis.slices.activity import Activity
from mpitrace.analysis.slices.survey import Survey
from mpitrace.columns import intervals
from mpitrace.model.calls import Does
from mpitrace.model.events import Integers
from mpitrace.model.layout import ABSENT, Kind

#: Beyond this, a call that starts a copy is doing part of the copying.
COPY_CALL_NS = 50_000
#: The most that work takes to start on an idle device, or a thread to learn that it has ended.
#: A copy may take a nanosecond more for each byte, to be staged.
USUAL_DELAY_NS = 200_000


class Category(IntEnum):
    """docs/analysis.md defines each."""

    KERNELS = 0
    COPIES = 1
    COMMUNICATION = 2
    LAUNCHING = 3
    HOST = 4
    BLOCKED = 5
    DESCHEDULED = 6
    STARTUP = 7
    UNRECORDED = 8
    TRACING = 9

    @property
    def key(self) -> str:
        return self.name.lower()


#: No rank is told to do less of these.
BLAMELESS = Category.COMMUNICATION, Category.DESCHEDULED, Category.STARTUP, Category.TRACING
WORK = tuple(it for it in Category if it not in BLAMELESS)


def among(categories: NDArray[np.uint8], *wanted: Category) -> NDArray[np.bool_]:
    return np.isin(np.arange(len(Category)), wanted).take(categories)


_BY_KIND = {
    Kind.KERNEL: Category.KERNELS,
    Kind.COPY: Category.COPIES,
    Kind.MEMSET: Category.COPIES,
    Kind.API: Category.LAUNCHING,
    Kind.BACKPRESSURE: Category.LAUNCHING,
    Kind.MPI: Category.COMMUNICATION,
    Kind.STALL: Category.TRACING,
    Kind.STARTUP: Category.STARTUP,
}
_BY_ROLE = (
    (Kind.RANGE, Does.COMMUNICATE, Category.COMMUNICATION),
    (Kind.RANGE, Does.SLEEP, Category.BLOCKED),
    (Kind.MPI, Does.START_MPI | Does.END_MPI, Category.STARTUP),
    (Kind.MPI, Does.FILE_IO, Category.BLOCKED),
    (Kind.API, Does.START_DEVICE, Category.STARTUP),
)


def event_categories(activity: Activity, survey: Survey) -> NDArray[np.uint8]:
    """By row: the category of time in which that event is a track's innermost."""
    by_kind = [_BY_KIND.get(kind, Category.HOST) for kind in range(max(Kind) + 1)]  # type: ignore[call-overload]
    found = np.array(by_kind, np.uint8).take(activity.kind)
    for kind, roles, category in _BY_ROLE:
        found[activity.named(roles, kind)] = category
    found[activity.communicates] = Category.COMMUNICATION
    calls = np.flatnonzero(found == int(Category.LAUNCHING))
    names, named = activity.name[calls], activity.run_index.named
    lengths = activity.end[calls] - activity.start[calls]
    found[calls[named(Does.COPY)[names] & (lengths > COPY_CALL_NS)]] = Category.COPIES
    # A device, and each library on it, starts inside whichever call first needs it.
    first_ns = survey.first_kernel_ns[activity.run_index.process_of_track[activity.track[calls]]]
    sets_up = ~named(Does.COPY | Does.LAUNCH_KERNEL | Does.SYNCHRONISE | Does.QUERY_WORK)[names]
    found[calls[sets_up & (activity.start[calls] < first_ns)]] = Category.STARTUP
    return found


def unexplained(activity: Activity) -> Integers:
    """Times, laid out by track, that go to something that the trace lacks, unless they are in a
    wait: work is overdue, or a synchronise has no work left."""
    work, calls = activity.work, activity.launch
    due_ns = np.maximum(activity.stream_free_ns, activity.enqueued_ns)
    in_launch = (calls != ABSENT) & (activity.kind[work] == Kind.KERNEL)
    due_ns = np.maximum(due_ns, activity.end[calls] * in_launch)
    usual_ns = USUAL_DELAY_NS + activity.bytes[work].clip(min=0) * (
        activity.kind[work] == Kind.COPY
    )
    overdue = np.stack([due_ns, np.maximum(activity.start[work] - usual_ns, due_ns)])
    synchronises = activity.spans(np.flatnonzero(activity.named(Does.SYNCHRONISE, Kind.API)))
    synchronises[1] -= USUAL_DELAY_NS
    return intervals.union(activity.laid_out(activity.track[work], overdue), synchronises)
