"""Runs the traced program as our child, so that it behaves as if we were not there."""

# ruff: noqa: SIM105
# Without contextlib, whose imports every rank would wait for.

from __future__ import annotations

import errno
import os
import resource
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
else:
    import _signal as signal  # The same without enums, which every rank would wait for.

_HEARTBEAT_S = 0.5
#: Signals that users and schedulers send to a job.
_PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGABRT,
    signal.SIGALRM,
    signal.SIGURG,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGXCPU,
}


def original_environment() -> dict[str, str]:
    """Ours, less the LC_CTYPE that Python sets for itself under the C locale."""
    environment = dict(os.environ)
    environment.pop("LC_CTYPE", None)
    with open("/proc/self/environ", "rb") as file:
        for entry in file.read().split(b"\0"):
            if entry.startswith(b"LC_CTYPE="):
                environment["LC_CTYPE"] = os.fsdecode(entry.partition(b"=")[2])
    return environment


def become(command: list[str], environment: dict[str, str]) -> None:
    """Replaces this process by the program, or exits as a shell would if that fails."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        try:
            os.execvpe(command[0], command, environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # Launchers use execvp, which hands a script without a #! line to the shell.
            os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command], environment)
    except OSError as error:
        print(f"mpitrace: cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127 if error.errno == errno.ENOENT else 126)


def run(
    command: list[str], environment: dict[str, str], heartbeat: Callable[[], None]
) -> tuple[int, int]:
    """The program's pid and exit status, negative for a signal. Leaves `_PASSED_ON` blocked."""
    watched = _PASSED_ON | {signal.SIGCHLD}
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    # While SIGCHLD is ignored, the kernel discards exit statuses.
    original_on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    program = os.fork()
    if program == 0:
        signal.signal(signal.SIGCHLD, original_on_child)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)
        become(command, {**environment, "MPITRACE_INTERNAL_PROGRAM_PID": str(os.getpid())})

    witness = _Witness()
    while True:
        received = signal.sigtimedwait(watched, _HEARTBEAT_S)
        ended, status = os.waitpid(program, os.WNOHANG)
        if ended:
            witness.dismiss()
            return program, os.waitstatus_to_exitcode(status)
        if received is None:
            heartbeat()
        elif received.si_signo != signal.SIGCHLD and not witness.also_got(received.si_signo):
            os.kill(program, received.si_signo)


def end_like(status: int) -> int:
    """Dies of the program's signal, or returns its exit code."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the program's core.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status


class _Witness:
    """An idle second child, which tells whether a signal went to the whole job or to us alone.

    In the first case the program has it already, and nothing in a signal says which it was.
    """

    def __init__(self) -> None:
        questions, self._ask = os.pipe()
        self._answers, answer = os.pipe()
        self._pid = -1
        try:
            self._pid = os.fork()
        except OSError:  # Without a witness, every signal is passed on.
            pass
        if self._pid == 0:
            try:
                self._testify(questions, answer)
            finally:
                os._exit(0)
        os.close(questions)
        os.close(answer)

    @staticmethod
    def _testify(questions: int, answer: int) -> None:
        # Launchers wait for a rank's pipes and sockets to close.
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {questions, answer}:
            os.closerange(descriptor, descriptor + 1)
        with open("/proc/self/comm", "w") as name:  # So that `killall mpitrace` is not "everyone".
            name.write("signal-witness")
        while question := os.read(questions, 1):
            # Slurm signals a job's processes one by one, so ours may be a moment away.
            os.write(answer, b"y" if signal.sigtimedwait({question[0]}, 0.05) else b"n")

    def also_got(self, number: int) -> bool:
        try:
            os.write(self._ask, bytes([number]))
            return os.read(self._answers, 1) == b"y"
        except OSError:
            return False

    def dismiss(self) -> None:
        if self._pid > 0:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
