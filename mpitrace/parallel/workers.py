"""Maps a function over tasks, in this process, in a pool, or on the ranks of an MPI job.

Tasks are cut by the size of the data alone, and results come back in order, so the outcome never
depends on the number of workers.
"""

import multiprocessing
import os
import pickle
import signal
import socket
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import loky
import numpy as np

from mpitrace import progress
from mpitrace.errors import MpitraceError, no_scratch
from mpitrace.parallel.shelves import Shelf

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

#: Workers that someone else runs, and how many; they take the place of the pool.
LENT: ContextVar[tuple[Executor, int] | None] = ContextVar("lent", default=None)

#: A worker whose parent was killed goes away after this long.
IDLE_SECONDS = 10


class Workers:
    def __init__(self, count: int | None, scratch: Path) -> None:
        self.scratch = scratch
        lent = LENT.get()
        self.count: int = lent[1] if lent else count or loky.cpu_count()
        if multiprocessing.current_process().daemon and not lent:  # It may have no children.
            self.count = 1
        self._executor = lent[0] if lent else None
        self._pool: Any = None
        self._started = 0

    def shelf(self, dtype: np.dtype[Any]) -> Shelf:
        return Shelf(Path(tempfile.mkdtemp(dir=self.scratch)), dtype)

    def map(
        self,
        step: progress.Step,
        function: Callable[[Shared, Task], Result],
        shared: Shared,
        tasks: Sequence[Task],
        worth_a_pool: bool = True,
    ) -> Iterator[Result]:
        """Yields `function(shared, task)` for each task. `shared` is sent to a worker only once."""
        alone = len(tasks) < 2 or not worth_a_pool or (self.count == 1 and self._executor is None)
        results = (
            (function(shared, task) for task in tasks)
            if alone
            else self._spread(function, shared, tasks)
        )
        return progress.counted(step, results, len(tasks))

    def stop(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)

    def _spread(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task]
    ) -> Iterator[Result]:
        with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as file:
            pickle.dump(shared, file, pickle.HIGHEST_PROTOCOL)
        executor = self._executor or self._start_pool(len(tasks))
        running: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                # Results that wait for their turn take memory.
                if len(running) >= 2 * self.count + 1:
                    yield running.popleft().result()
                with _interrupts_held():
                    running.append(executor.submit(_run, function, file.name, os.getcwd(), task))
            while running:
                yield running.popleft().result()
        except BrokenExecutor as error:
            raise MpitraceError(
                "a worker was killed, perhaps for lack of memory; try fewer with --workers"
            ) from error
        finally:
            if self._executor:  # Those that have not begun would delay an error.
                for future in running:
                    future.cancel()

    def _start_pool(self, tasks: int) -> Executor:
        # Unlike the standard pool, loky's neither forks nor runs the user's script again.
        self._started = max(min(self.count, tasks), self._started)
        with _interrupts_held():
            self._pool = loky.get_reusable_executor(
                self._started,
                timeout=IDLE_SECONDS,
                env={"OPENBLAS_NUM_THREADS": "1"},
            )
        return self._pool


@contextmanager
def working(count: int | None, beside: Path | None = None) -> Iterator[Workers]:
    """`count` workers, or one for each core, with scratch files in `beside` or else in TMPDIR."""
    try:
        with tempfile.TemporaryDirectory(
            prefix=".mpitrace-", dir=beside and beside.absolute(), ignore_cleanup_errors=True
        ) as scratch:
            workers = Workers(count, Path(scratch))
            try:
                yield workers
            except BaseException:
                workers.stop()
                raise
    except OSError as error:
        if beside:
            raise
        raise no_scratch(error) from error


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A worker that starts meanwhile inherits this, and so leaves Ctrl-C to its parent."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _run(
    function: Callable[[Any, Task], Result], shared: str, directory: str, task: Task
) -> Result:
    loaded = _load(shared)
    os.chdir(directory)  # The pool outlives a call, and messages keep the user's relative paths.
    return function(loaded, task)


@lru_cache(maxsize=1)
def _load(path: str) -> Any:
    if not os.path.exists(path):
        raise MpitraceError(
            f"host {socket.gethostname()} cannot see {Path(path).parent.parent}; "
            "with -o, choose a directory that all hosts share"
        )
    with open(path, "rb") as file:
        return pickle.load(file)
