"""Tables stay small when a program puts a number into each range's name."""

import mpitrace
from tests.synthetic import Rank, write_run

STEPS = 25_000


def test_numbered_ranges_are_summed_in_tables_and_keep_their_names_as_events(tmp_path):
    rank = Rank(0, 1)
    rank.range("set-up", 0, 5)
    for step in range(STEPS):
        rank.range(f"step {step}", 10 + 10 * step, 17 + 10 * step)
    trace = mpitrace.merge(write_run(tmp_path, [rank]))
    rows = [(it["name"], it["count"], it["total_ns"]) for it in trace.summary("range")]
    assert rows == [("step # (25,000 names)", STEPS, 7 * STEPS), ("set-up", 1, 5)]
    assert trace.ranges["name"][-1] == f"step {STEPS - 1}"
    assert any("tables sum ranges" in it.text for it in trace.run.notices)
