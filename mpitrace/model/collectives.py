"""The collectives, however MPI, NCCL, gloo and PyTorch spell them, and what each one moves."""

import re
from functools import lru_cache
from typing import NamedTuple


class Collective(NamedTuple):
    #: As NCCL spells it.
    name: str
    #: Whether no rank can leave before all have entered; and whether data flows from or to one.
    needs_everyone: bool = False
    is_rooted: bool = False
    #: Whether a call's size is one rank's part of the whole array.
    is_in_parts: bool = False
    #: How often each link carries the other ranks' share of the array; 0 if it carries all, once.
    passes: int = 0

    def bus_factor(self, ranks: int) -> float:
        """Bus bandwidth over algorithm bandwidth, as nccl-tests define them."""
        return self.passes * (ranks - 1) / ranks if self.passes else 1


ALL_REDUCE = Collective("AllReduce", needs_everyone=True, passes=2)
ALL_GATHER = Collective("AllGather", needs_everyone=True, is_in_parts=True, passes=1)
REDUCE_SCATTER = Collective("ReduceScatter", needs_everyone=True, is_in_parts=True, passes=1)
ALL_TO_ALL = Collective("AlltoAll", passes=1)
BARRIER = Collective("Barrier", needs_everyone=True)
BROADCAST = Collective("Broadcast", is_rooted=True)
REDUCE = Collective("Reduce", is_rooted=True)
GATHER = Collective("Gather", is_rooted=True, is_in_parts=True, passes=1)
SCATTER = Collective("Scatter", is_rooted=True, is_in_parts=True, passes=1)

#: The first that is found in a name, in lower case and without underscores.
_SPELLINGS = {
    "neighbor": None,
    "allreduce|crossdevicereduce": ALL_REDUCE,
    "allgather": ALL_GATHER,
    "reducescatter": REDUCE_SCATTER,
    "alltoall": ALL_TO_ALL,
    "barrier": BARRIER,
    "broadcast|bcast": BROADCAST,
    "reduce": REDUCE,
    "gather": GATHER,
    "scatter": SCATTER,
}


@lru_cache(maxsize=4096)
def collective_of(name: str) -> Collective | None:
    """From the name of a call, or of a kernel without its arguments."""
    plain = re.split(r"[<(]", name.replace("(anonymous namespace)", ""))[0].lower().replace("_", "")
    return next((it for pattern, it in _SPELLINGS.items() if re.search(pattern, plain)), None)
