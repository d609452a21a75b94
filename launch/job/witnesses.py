"""Finds out to whom a signal was sent, which nothing in the signal says.

Two idle processes block every signal: one in our process group, and its parent outside it.
"""

# ruff: noqa: SIM105
# Without contextlib, whose imports every rank would wait for.

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
else:
    import _signal as signal  # The same without enums, which every rank would wait for.

#: Slurm signals a job's processes one by one, so a witness's signal may be a moment away.
_SIGNAL_SPREAD_S = 0.05
_PATIENCE_MS = 2000
_DISMISSAL = 0


class Witnesses:
    """`relay` is called in the outer one with SIGKILL or SIGSTOP, when our whole group gets it."""

    def __init__(self, relay: Callable[[int], None]) -> None:
        self._pid, self._channels = -1, []
        try:
            for _ in range(2):
                self._channels.append(_Channel())
            self._pid = os.fork()
        except OSError:  # Without witnesses, every signal counts as sent to us alone.
            return
        if self._pid == 0:
            try:
                self._start(relay)
            finally:
                os._exit(0)
        for channel in self._channels:
            channel.close_far_ends()

    def reach(self, number: int) -> str:
        """Who got the signal that we just did: `wrapper`, `group` or `everyone`."""
        if self._pid < 0:
            return "wrapper"
        for channel in self._channels:
            channel.ask(number)
        inside, outside = (channel.answer() for channel in self._channels)
        return "everyone" if inside and outside else "group" if inside else "wrapper"

    def dismiss(self) -> None:
        if self._pid > 0:
            self._channels[1].ask(_DISMISSAL)
            os.kill(self._pid, signal.SIGCONT)
            os.waitpid(self._pid, 0)

    def _start(self, relay: Callable[[int], None]) -> None:
        inside, outside = self._channels
        # Launchers wait for a rank's pipes and sockets to close.
        kept = {*inside.far_ends, *outside.far_ends}
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept:
            os.closerange(descriptor, descriptor + 1)
        try:
            with open("/proc/self/comm", "w") as name:  # `killall mpitrace` is not "everyone".
                name.write("signal-witness")
        except OSError:
            pass
        inner = os.fork()
        if inner == 0:
            outside.close_far_ends()
            inside.testify()
            return
        inside.close_far_ends()
        # Not just a group: a parent in the same session would keep ours from being orphaned.
        os.setsid()
        _watch_from_outside(inner, outside, relay)


def _watch_from_outside(inner: int, channel: _Channel, relay: Callable[[int], None]) -> None:
    """No process can pass on its own SIGKILL or SIGSTOP, but its parent sees them."""

    def look(flags: int) -> None:
        try:
            seen = os.waitid(os.P_PID, inner, flags)
        except ChildProcessError:
            return
        if seen and seen.si_code in (os.CLD_KILLED, os.CLD_STOPPED):
            relay(seen.si_status)

    signal.signal(signal.SIGCHLD, lambda *_: look(os.WSTOPPED | os.WNOHANG))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCHLD})
    if channel.testify():
        os.kill(inner, signal.SIGKILL)
        os.waitpid(inner, 0)
    else:  # The wrapper was killed: alone, or with its group.
        look(os.WEXITED)


class _Channel:
    """Questions to a witness, each a signal's number, and its answers."""

    def __init__(self) -> None:
        questions, self._ask = os.pipe()
        self._answers, answer = os.pipe()
        self.far_ends = questions, answer

    def close_far_ends(self) -> None:
        for descriptor in self.far_ends:
            os.close(descriptor)

    def testify(self) -> bool:
        """True if the witness was dismissed, and False if the wrapper is gone."""
        questions, answer = self.far_ends
        while (question := os.read(questions, 1)) and question[0] != _DISMISSAL:
            got = signal.sigtimedwait({question[0]}, _SIGNAL_SPREAD_S)
            try:
                os.write(answer, b"y" if got else b"n")
            except OSError:
                return False
        return bool(question)

    def ask(self, number: int) -> None:
        try:
            os.write(self._ask, bytes([number]))
        except OSError:
            pass

    def answer(self) -> bool:
        import select

        waiting = select.poll()
        waiting.register(self._answers)
        # A witness that was stopped answers late; only its latest answer counts.
        return bool(waiting.poll(_PATIENCE_MS)) and os.read(self._answers, 4096).endswith(b"y")
