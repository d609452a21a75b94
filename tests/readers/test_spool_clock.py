import numpy as np
import pytest

from mpitrace.model.events import blank_events
from mpitrace.readers.spool.clock import CounterClock, CuptiClock

SECOND, UNIX = 10**9, 1_800_000_000 * 10**9


def pairs(ours, theirs):
    table = blank_events(len(ours))
    table["start_ns"], table["duration_ns"], table["bytes"] = ours, theirs, 20
    return table


def test_counter_converts_to_the_nanosecond_after_years_of_uptime():
    def ticks(ns):
        return 3 * (10**17 + ns)

    known, asked = np.array([0, SECOND, 2 * SECOND]), np.array([-7, 1, SECOND + 13, 3 * SECOND + 1])
    clock = CounterClock(pairs(ticks(known), 10**17 + known), is_counter=True)
    assert (clock.to_ns(ticks(asked)) - 10**17).tolist() == asked.tolist()


@pytest.mark.parametrize("step_ns", [3600 * SECOND, -3600 * SECOND, -4 * SECOND])
def test_step_of_the_wall_clock_is_reported_and_moves_no_record(step_ns):
    def wall(ns):
        return UNIX + ns + np.where(ns > 5.5 * SECOND, step_ns, 0)

    flushes = np.arange(12) * SECOND
    clock = CuptiClock(pairs(flushes, wall(flushes)), 10 * np.arange(12), CounterClock(None, False))
    happened = np.arange(1, 100) * SECOND // 10 + 1
    handed_over_at = 10 * (happened // SECOND + 1) + 1
    assert clock.steps_ns == [step_ns]
    assert (clock.to_ns(wall(happened), handed_over_at) == happened).all()
