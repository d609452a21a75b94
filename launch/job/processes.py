"""The processes around a rank: children that outlive it, and our own that run beside it."""

import json
import os


def has_running_process(spool: str) -> bool:
    """Whether a process of this host may still write to the spool."""
    for name in os.listdir(spool):
        if name.endswith(".journal"):
            with open(os.path.join(spool, name), errors="replace") as journal:
                first = journal.readline()
            # A zombie has no `exe`.
            if first.endswith("\n") and os.path.exists(f"/proc/{json.loads(first)['pid']}/exe"):
                return True
    return False


def detach() -> None:
    """In a forked child: lets go of the rank's pipes and sockets, which launchers wait for."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {null}:
        if descriptor < 3:
            os.dup2(null, descriptor)
        else:
            os.closerange(descriptor, descriptor + 1)
