"""Lets one of a host's ranks act for the others, without a message between them."""

import hashlib
import os
import socket
import sys
import time

from mpitrace.launch.job.launchers import rank_and_size
from mpitrace.text.escaping import without_escape_codes

#: A launcher starts a host's ranks within about this time.
_START_SPREAD_S = 1


def claim(name: str) -> socket.socket | None:
    """Held until it is closed. An abstract socket is a lock that needs no file and no clean-up."""
    held = socket.socket(socket.AF_UNIX)
    try:
        held.bind(f"\0mpitrace-{hashlib.sha256(os.fsencode(name)).hexdigest()}")
    except OSError:
        held.close()
        return None
    return held


def say_once(mistake: str) -> None:
    """For a rank that is about to fail. Not left to rank 0, which may not share the mistake."""
    if sys.platform != "linux" or rank_and_size() in ((0, None), (0, 1)):
        print(without_escape_codes(mistake), file=sys.stderr)
        return
    if held := claim(f"{os.getppid()} {mistake}"):
        print(without_escape_codes(mistake), file=sys.stderr, flush=True)
    # The silent ones wait too, or the launcher might end the job before anyone has spoken.
    time.sleep(_START_SPREAD_S)
    if held:
        held.close()
