"""Keeps Ctrl-C and SIGTERM out of functions that must not be left halfway."""

import os
import shutil
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType
from typing import Any

RETRY_SECONDS = 0.01
#: Interrupted, the first leaves files behind. The second, which h5py uses, loses the interrupt.
_SPARED_MODULES = ("tempfile", "weakref")


@contextmanager
def safe_interrupts(*functions: Callable[..., Any]) -> Iterator[None]:
    """Inside this, a signal that finds `functions` or a clean-up running is sent again later.

    A function cannot guard itself: Python runs handlers on entering it, before any `try`.
    """
    functions += (shutil.rmtree,)
    spared = {function.__code__ for function in functions}

    def is_spared(frame: FrameType) -> bool:
        return frame.f_code in spared or frame.f_globals.get("__name__") in _SPARED_MODULES

    def handle(handler: Callable[..., Any], number: int, frame: FrameType | None) -> None:
        if any(is_spared(it) for it, _ in traceback.walk_stack(frame)):
            threading.Timer(RETRY_SECONDS, os.kill, (os.getpid(), number)).start()
        else:
            handler(number, frame)

    with ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():  # No other runs handlers.
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    restoring.callback(signal.signal, number, handler)
                    signal.signal(number, partial(handle, handler))
        yield
