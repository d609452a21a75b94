"""Runs the traced program as our child, so that it behaves as if we were not there."""

# ruff: noqa: SIM105
# Without contextlib, whose imports every rank would wait for.

from __future__ import annotations

import errno
import os
import sys

from mpitrace.launch.job import inheritance

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import NoReturn
else:
    import _signal as signal  # The same without enums, which every rank would wait for.

_HEARTBEAT_S = 0.5


def warn(text: str) -> None:
    """Unbuffered, so that a failed write cannot change our exit code later."""
    if sys.stderr is None:  # It was closed, so descriptor 2 may be a file of ours.
        return
    shown = "".join(it if it.isprintable() else ascii(it)[1:-1] for it in text)
    try:
        os.write(2, f"mpitrace: {shown}\n".encode(sys.stderr.encoding, "replace"))
    except OSError:
        pass


def become(command: list[str], environment: dict[str, str]) -> NoReturn:
    """Replaces this process by the program, or exits as a shell would if that fails."""
    inheritance.restore_signal_actions()
    try:
        try:
            os.execvpe(command[0], command, environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # Launchers use execvp, which hands a script without a #! line to the shell.
            os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command], environment)
    except OSError as error:
        warn(f"cannot run {command[0]}: {error.strerror}")
        os._exit(127 if error.errno == errno.ENOENT else 126)


def start(command: list[str], environment: dict[str, str]) -> int:
    """The program's pid. From now on we block every signal, unless this raises OSError."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    # While SIGCHLD is ignored, the kernel discards exit statuses.
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    timers = inheritance.take_timers()

    def restore() -> None:
        signal.signal(signal.SIGCHLD, on_child)
        inheritance.restore_signal_actions()
        inheritance.set_timers(timers)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        pid = os.fork()
    except OSError:
        restore()
        raise
    if pid == 0:
        restore()
        become(command, {**environment, "MPITRACE_INTERNAL_PROGRAM_PID": str(os.getpid())})
    return pid


def wait(pid: int, heartbeat: Callable[[], None]) -> int:
    """The program's exit status, negative for a signal."""
    from mpitrace.launch.job.signals import Relay

    try:
        with open("/proc/self/comm", "w") as name:  # For `ps` and `killall`.
            name.write("mpitrace")
    except OSError:
        pass
    relay, stopped_by = Relay(pid), 0
    while True:
        received = signal.sigtimedwait(signal.valid_signals(), _HEARTBEAT_S)
        if received is None:
            heartbeat()
        elif received.si_signo in signal.valid_signals():  # Python may give junk after SIGSTOP.
            relay.pass_on(received)
        changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if changed and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            relay.dismiss()
            return os.waitstatus_to_exitcode(status)
        if changed:
            stopped_by = os.WSTOPSIG(status) if os.WIFSTOPPED(status) else 0
        if stopped_by:
            relay.follow_stop(stopped_by)


def end_like(status: int) -> NoReturn:
    """Dies of the program's signal, or exits with its code."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the program's core.
        try:
            signal.signal(-status, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        except (OSError, ValueError):  # SIGKILL, and the two that glibc keeps for itself.
            pass
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)
