"""A range as a decorator leaves its target what it was, and times its work."""

from collections import Counter

from mpitrace.model.layout import Kind
from tests.launch.recorded import record_python, script
from tests.running import run, succeeded

#: Checks itself, so it must pass untraced too.
TARGETS = """
    import asyncio, contextlib, dataclasses, functools, inspect, pickle
    from mpitrace import range as timed

    class Host:
        @timed("static")
        @staticmethod
        def static(x): return x
        @timed("class")
        @classmethod
        def of_class(cls): return cls
        @timed("property")
        @property
        def value(self): return 1
        @timed("cached property")
        @functools.cached_property
        def once(self): return object()
        @timed("cached method")
        @functools.cache
        def double(self, x): return 2 * x
    host = Host()
    assert host.static(1) == Host.static(1) == host.value
    assert host.of_class() is Host and host.once is host.once and host.double(2) == 4

    @timed("cached")
    @functools.lru_cache
    def cached(x): return x
    assert cached(1) == cached(1) == cached.cache_info().hits
    cached.cache_clear()
    assert pickle.loads(pickle.dumps(cached)) is cached

    @timed("constructor")
    @dataclasses.dataclass
    class Point:
        x: int
    assert isinstance(Point(1), Point) and inspect.isclass(Point)

    @timed("coroutine")
    async def coroutine(): return 5
    assert inspect.iscoroutinefunction(coroutine) and asyncio.run(coroutine()) == 5

    @contextlib.contextmanager
    @timed("generator")
    def guard():
        try: yield 7
        except KeyError: pass
    with guard() as seven: raise KeyError(seven)

    @timed("async generator")
    async def counting(): yield 1
    async def consume(): return [it async for it in counting()]
    assert inspect.isasyncgenfunction(counting) and asyncio.run(consume()) == [1]
"""


def test_whatever_is_decorated_works_as_it_does_untraced_and_is_timed(tmp_path):
    succeeded(run(*script(tmp_path, TARGETS)))
    (rank,) = record_python(tmp_path, TARGETS)
    once = ["class", "property", "cached property", "cached method", "constructor", "coroutine"]
    twice = ["static", "cached", "generator", "async generator"]
    assert Counter(rank.names(Kind.RANGE)) == Counter(once + 2 * twice)


def test_generator_is_timed_while_it_works_and_not_while_its_consumer_does(tmp_path):
    source = """
        import inspect, time, mpitrace
        @mpitrace.range("produce")
        def produce():
            for _ in range(2):
                time.sleep(0.02)
                yield
        assert inspect.isgeneratorfunction(produce)
        for _ in produce():
            with mpitrace.range("consume"): pass
    """
    (rank,) = record_python(tmp_path, source)
    assert rank.names(Kind.RANGE) == ["produce", "consume", "produce", "consume", "produce"]
    ranges = rank.of(Kind.RANGE)
    assert (ranges["duration_ns"][[0, 2]] > 19e6).all()
    assert ((ranges["start_ns"] + ranges["duration_ns"])[:-1] <= ranges["start_ns"][1:]).all()
