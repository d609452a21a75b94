"""What a CUDA or HIP call, or a kernel, does, going by its name."""

import re

import numpy as np

from mpitrace.model.events import Mask

LAUNCHES_KERNEL = r"Launch\w*Kernel"
WAITS_FOR_DEVICE = r"^(cuda|hip)(Device|Thread)Synchronize|^cuCtxSynchronize"
WAITS_FOR_WORK = r"Synchronize|^(cudaFree|cuMemFree|hipFree)$"
BLOCKING_COPY = r"^(cuda|cu|hip)Memcpy(?!.*Async)"
#: Paid once, however long the run.
STARTS_UP = (
    r"^cu(Init|DevicePrimaryCtxRetain|CtxCreate|ModuleLoad|LibraryLoad|Link)|^cudaInitDevice"
)
POLLS = r"(?i)^MPI_(\w*probe|Test|Request_get_status)"
ASKS_AFTER_WORK = r"(Event|Stream)Query"
NCCL_KERNEL = r"^(_Z\d+|void )?[nr]ccl\w*Kernel"


def matching(pattern: str, names: list[str]) -> Mask:
    """Which of the names match; to be indexed by events' `name`."""
    search = re.compile(pattern).search
    return np.array([search(name) is not None for name in names], np.bool_)


class Names:
    """`matching` for one list of names, with each answer kept."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._known: dict[str, Mask] = {}

    def __call__(self, pattern: str) -> Mask:
        if pattern not in self._known:
            self._known[pattern] = matching(pattern, self._names)
        return self._known[pattern]
