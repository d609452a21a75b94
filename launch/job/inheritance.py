"""What the program would have inherited, had Python not started in between.

The `mpitrace` command (launch/command/main.c) notes what Python's start-up destroys.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The same without enums, which every rank would wait for.

_HIDDEN, _IGNORED = "MPITRACE_INTERNAL_HIDDEN_", "MPITRACE_INTERNAL_IGNORED_SIGNALS"


def original_environment() -> dict[str, str]:
    """Not `os.environ`, to which Python adds LC_CTYPE under the C locale."""
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition("=") for entry in os.fsdecode(file.read()).split("\0")]
    environment: dict[str, str] = {}
    for name, equals, value in entries:
        if name and equals and name != _IGNORED:
            environment.setdefault(name.removeprefix(_HIDDEN), value)
    return environment


def hidden_python_path() -> list[str]:
    return [it for it in os.environ.get(_HIDDEN + "PYTHONPATH", "").split(os.pathsep) if it]


def restore_signal_actions() -> None:
    """Python ignores two signals, whatever it inherited, and handles SIGINT."""
    ignored = os.environ.get(_IGNORED, "").split()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN if f"{number:d}" in ignored else signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def take_timers() -> dict[int, tuple[float, float]]:
    """Stops our interval timers and returns them. They last through exec, but not through fork."""
    kinds = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
    return {kind: signal.setitimer(kind, 0) for kind in kinds}


def set_timers(timers: dict[int, tuple[float, float]]) -> None:
    for kind, (left_s, interval_s) in timers.items():
        signal.setitimer(kind, left_s, interval_s)
