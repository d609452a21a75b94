"""Gives the program each signal that it would have got untraced, once."""

from __future__ import annotations

import os

from mpitrace.launch.job.witnesses import Witnesses

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The same without enums, which every rank would wait for.

_FOR_TERMINAL = (signal.SIGTTIN, signal.SIGTTOU)
_STOPPING = (signal.SIGTSTP, *_FOR_TERMINAL)
_SI_QUEUE = -1


class Relay:
    """For a wrapper that blocks every signal, and has just started `program`."""

    def __init__(self, program: int) -> None:
        self._program = program
        self._leads_group = os.getpgrp() == os.getpid()
        self._follows_stop = False
        self._witnesses = Witnesses(self._to_own_group)

    def pass_on(self, received: signal.struct_siginfo) -> None:
        number = received.si_signo
        from_kernel = received.si_code > 0
        # Our own SIGPIPE or SIGXFSZ, and news of our own children.
        if received.si_pid == os.getpid() or (number == signal.SIGCHLD and from_kernel):
            return
        if number == signal.SIGCONT or number in _STOPPING:
            self._follows_stop = number != signal.SIGCONT
        reach = self._witnesses.reach(number)
        try:
            if reach == "group":
                self._to_own_group(number)
            elif reach == "wrapper":
                # What the program sends to its parent is meant for the launcher.
                _send(os.getppid() if received.si_pid == self._program else self._program, received)
        except OSError:
            pass

    def follow_stop(self, number: int) -> None:
        """While the program is stopped by this signal. Shells and launchers look only at us."""
        if number in _FOR_TERMINAL and self._hand_over_terminal():
            self._follows_stop = True  # Ctrl-Z now goes past us.
            os.killpg(self._program, signal.SIGCONT)
        # Not if it was stopped alone, as by a debugger: nobody would wake us.
        elif self._follows_stop and signal.SIGCONT not in signal.sigpending():
            self._follows_stop = False
            _stop_like(number)

    def dismiss(self) -> None:
        self._witnesses.dismiss()

    def _has_own_group(self) -> bool:
        """Untraced it would lead our group, so `timeout` or `setpgrp` would not leave it."""
        try:
            os.killpg(self._program, 0)
        except OSError:
            return False
        return self._leads_group

    def _to_own_group(self, number: int) -> None:
        if self._has_own_group():
            os.killpg(self._program, number)

    def _hand_over_terminal(self) -> bool:
        try:
            with open("/dev/tty", "rb", buffering=0) as terminal:
                if os.tcgetpgrp(terminal.fileno()) == os.getpgrp() and self._has_own_group():
                    os.tcsetpgrp(terminal.fileno(), self._program)
                    return True
        except OSError:
            pass
        return False


def _send(pid: int, received: signal.struct_siginfo) -> None:
    if received.si_code == _SI_QUEUE:
        import ctypes

        # In the kernel's structure, a queued signal's value lies where a child's status does.
        ctypes.CDLL(None).sigqueue(pid, received.si_signo, ctypes.c_long(received.si_status))
    elif pid > 0:  # A parent outside our pid namespace is 0, which would mean our group.
        os.kill(pid, received.si_signo)


def _stop_like(number: int) -> None:
    if number == signal.SIGSTOP:
        os.kill(os.getpid(), number)
        return
    action = signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.pthread_sigmask(signal.SIG_BLOCK, {number})
    signal.signal(number, action)
