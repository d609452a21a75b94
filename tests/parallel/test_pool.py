"""Workers may be killed at any moment, and never outlive their use."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from mpitrace import MpitraceError
from mpitrace.parallel.pool import pooled, workers_kept

#: More than a socket holds.
LARGE = 1 << 23


class Fatal:
    def __reduce__(self):
        os.kill(os.getpid(), signal.SIGKILL)


def half_a_result():
    return bytes(LARGE), Fatal()


def endless_task(ready):
    Path(ready).symlink_to(tempfile.mkdtemp())
    time.sleep(600)


def is_alive(pid):
    return Path(f"/proc/{pid}").exists()


def test_worker_killed_halfway_through_its_result_is_an_error():
    with pooled(2) as pool:
        with pytest.raises(MpitraceError, match="a worker was killed"):
            pool.submit(half_a_result).result(timeout=60)
        assert pool.submit(bytes, LARGE).result(timeout=60) == bytes(LARGE)


def test_worker_killed_before_a_large_task_is_an_error():
    with pooled(1) as pool:
        os.kill(pool.submit(os.getpid).result(), signal.SIGKILL)
        with pytest.raises(MpitraceError, match="a worker was killed"):
            pool.submit(len, bytes(LARGE)).result(timeout=60)


def test_closing_ends_a_running_task_and_removes_its_temporary_files(tmp_path):
    ready = tmp_path / "ready"
    with pooled(1) as pool:
        worker = pool.submit(os.getpid).result()
        running, waiting = pool.submit(endless_task, ready), pool.submit(endless_task, ready)
        while not ready.is_dir():
            assert not running.done()
            time.sleep(0.01)
    assert waiting.done()
    assert not is_alive(worker)
    assert not ready.is_dir()


def test_task_raises_its_own_error_and_says_where():
    with pooled(1) as pool, pytest.raises(FileNotFoundError) as raised:
        pool.submit(Path("/no/such/file").read_text).result()
    assert "in read_text" in str(raised.value.__cause__)


def test_kept_workers_serve_the_next_pool_and_end_afterwards():
    def one_worker():
        with pooled(1) as pool:
            return pool.submit(os.getpid).result()

    with workers_kept():
        assert (worker := one_worker()) == one_worker()
    assert not is_alive(worker)


def test_programs_that_a_worker_starts_still_heed_ctrl_c():
    with pooled(1) as pool:
        status = pool.submit(subprocess.call, ["sh", "-c", "kill -INT $$"]).result()
    assert status == -signal.SIGINT


def test_default_timeout_of_sockets_does_not_limit_a_task():
    socket.setdefaulttimeout(0.001)
    try:
        with pooled(1) as pool:
            assert pool.submit(time.sleep, 0.05).result() is None
    finally:
        socket.setdefaulttimeout(None)


KILLED_PARENT = """
import os, time
from mpitrace.parallel.pool import pooled

with pooled(2) as pool:
    for task in [pool.submit(time.sleep, 0.1) for _ in range(2)]:
        task.result()
    pool.submit(os.kill, os.getpid(), 9).result()
"""


def test_workers_end_silently_with_a_killed_parent(tmp_path):
    # The workers hold stderr open, so this returns only when they have ended too.
    parent = subprocess.run(
        [sys.executable, "-c", KILLED_PARENT],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        timeout=60,
        check=False,
    )
    assert (parent.returncode, parent.stderr) == (-signal.SIGKILL, b"")
