"""Inside a traced Python: acts on CuPy and PyTorch once the program has imported them.

startup/sitecustomize.py loads this outside the mpitrace package, in any Python from 3.8.
"""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

#: As in mpitrace.model.layout.Counter.
_POOL_USED, _POOL_SIZE = b"CuPy pool in use (bytes)", b"CuPy pool size (bytes)"
_RECOUNT_PERIOD_S = 0.1


def _watch_pool(cupy: Any, recorder: Any) -> None:
    pool, sample = cupy.get_default_memory_pool(), recorder.mpitrace_sample

    class PoolHook(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "mpitrace"
        used = 0
        recount_due = 0.0

        def alloc_postprocess(self, **_: int) -> None:
            self.recount_due = 0.0  # The pool has grown.

        def malloc_postprocess(self, *, mem_size: int, mem_ptr: int, **_: int) -> None:
            if not mem_ptr:
                return
            self.used += mem_size
            # Asking the pool is slow, but makes up for other threads, which a hook does not see.
            if time.monotonic() >= self.recount_due:
                self.recount_due = time.monotonic() + _RECOUNT_PERIOD_S
                self.recount()
            sample(_POOL_USED, self.used)

        def free_postprocess(self, *, mem_size: int, **_: int) -> None:
            # Never asks the pool: the garbage collector may free while it holds its locks.
            self.used = max(self.used - mem_size, 0)
            sample(_POOL_USED, self.used)

        def recount(self) -> None:
            try:
                size, used = pool.total_bytes(), pool.used_bytes()
            except Exception:  # It would be raised in the program's allocation.
                return
            if size:  # Otherwise the program allocates from a pool of its own.
                self.used = used
                sample(_POOL_SIZE, size)

    PoolHook().__enter__()


def _give_way_to_torch(profiler: Any, recorder: Any) -> None:
    prepare_trace = profiler.profile._prepare_trace

    # Even a profile of the CPU alone sets CUPTI up.
    def _prepare_trace(*arguments: Any, **keywords: Any) -> Any:
        recorder.mpitrace_release_cupti()
        return prepare_trace(*arguments, **keywords)

    profiler.profile._prepare_trace = _prepare_trace


class _AfterImport:
    """A finder that leaves finding to the others, and adds a hook to the loader they return."""

    def __init__(self, hooks: dict[str, Callable[[Any, Any], None]]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        # Taken out meanwhile, as another finder of this kind would ask us again.
        hook = self._hooks.pop(name, None)
        if hook is None:
            return None
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (it.find_spec(name, path, target) for it in finders)), None)
        finally:
            self._hooks[name] = hook
        loader: Any = spec and spec.loader
        if hasattr(loader, "exec_module") and hasattr(loader, "__dict__"):
            execute = loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                if module.__name__ == name and self._hooks.pop(name, None):
                    _apply(hook, module)

            loader.exec_module = exec_module
        return spec


def _apply(hook: Callable[[Any, Any], None], module: Any) -> None:
    recorder = None
    try:
        from .preloaded import recorder as find_recorder

        recorder = find_recorder()
        if recorder:
            hook(module, recorder)
    except Exception as error:
        if recorder:
            recorder.mpitrace_note(f"{module.__name__} could not be hooked: {error!a}".encode())


_HOOKS = {"cupy": _watch_pool, "torch.autograd.profiler": _give_way_to_torch}
_wanted = os.environ.get("MPITRACE_INTERNAL_HOOKS", "").split()
sys.meta_path.insert(
    0, _AfterImport({name: hook for name, hook in _HOOKS.items() if name.split(".")[0] in _wanted})
)
