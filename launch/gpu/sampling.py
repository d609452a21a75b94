"""Starts one NVML sampler for each GPU that the program uses, unless another rank has one."""

import json
import os
import signal
import socket
import sys

from mpitrace.launch.job.claims import claim
from mpitrace.launch.job.processes import detach


class Samplers:
    """They are processes of their own, so that NVML can neither hang nor crash the wrapper."""

    def __init__(self, spool: str, job: str) -> None:
        self._spool, self._job = spool, job
        self._read: dict[str, int] = {}
        self._uuids: dict[tuple[str, int], str] = {}
        self._used: set[tuple[str, int]] = set()
        self._claims: dict[str, socket.socket] = {}
        self._pids: list[int] = []

    def follow_program(self) -> None:
        for name in os.listdir(self._spool):
            if name.endswith(".journal"):
                self._read_new_lines(name)
        for device in self._used:
            uuid = self._uuids.get(device)
            if uuid and uuid not in self._claims and (held := claim(f"{self._job} {uuid}")):
                self._claims[uuid] = held
                self._start(uuid)

    def stop(self) -> None:
        """Does not wait: a process that is stuck inside the driver cannot be reaped."""
        for pid in self._pids:
            os.kill(pid, signal.SIGKILL)
        for held in self._claims.values():
            held.close()

    def _read_new_lines(self, name: str) -> None:
        with open(os.path.join(self._spool, name), "rb") as journal:
            journal.seek(self._read.setdefault(name, 0))
            for line in journal:
                if not line.endswith(b"\n"):
                    break
                self._read[name] += len(line)
                if line.startswith((b'{"type":"gpu"', b'{"type":"stream"')):
                    facts = json.loads(line.decode(errors="replace"))
                    if facts["type"] == "stream":
                        self._used.add((name, facts["device"]))
                    elif facts.get("uuid", "").startswith(("GPU-", "MIG-")):
                        self._uuids[name, facts["device"]] = facts["uuid"]

    def _start(self, uuid: str) -> None:
        stem = os.path.join(self._spool, f"gpu{len(self._claims)}")
        command = [
            sys.executable,
            "-m",
            "mpitrace.launch.gpu.sampler",
            uuid,
            stem,
            str(os.getpid()),
        ]
        pid = os.fork()
        if pid == 0:
            try:
                detach()
                os.chdir("/")  # `-m` would search the working directory first.
                os.execv(sys.executable, command)
            finally:
                os._exit(1)
        self._pids.append(pid)
