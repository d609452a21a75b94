"""How the work of a page is divided and bounded."""

import numpy as np

import mpitrace
from mpitrace.parallel.workers import working
from mpitrace.selection.selection import Selection
from mpitrace.viz.overview.overlap import Instants
from mpitrace.viz.pipeline import draw
from mpitrace.viz.redaction import Verbatim
from mpitrace.viz.report import Timeline
from mpitrace.viz.tasks import cutting
from tests.viz.runs import write_long_run


def test_page_is_the_same_from_one_worker_as_from_two(tmp_path, monkeypatch):
    merged = mpitrace.merge(write_long_run(tmp_path / "run", size=6, steps=5000))._merged
    monkeypatch.setattr(cutting, "TASK_ROWS", 20_000)
    monkeypatch.setattr(cutting, "POOL_ROWS", 0)
    for workers in (1, 2):
        Timeline(Selection(merged), redact=False, max_bytes=2_700_000, workers=workers).save(
            tmp_path / f"{workers}.html"
        )
    assert (tmp_path / "1.html").read_bytes() == (tmp_path / "2.html").read_bytes()
    assert sorted(it.name for it in tmp_path.iterdir()) == ["1.html", "2.html", "run"]


def test_beyond_the_size_limit_only_bins_are_packed(long_run, monkeypatch):
    """All of it would take over 6 MB."""
    monkeypatch.setattr(cutting, "TASK_ROWS", 20_000)
    with working(1) as workers:
        _, drawn = draw(Selection(long_run._merged), Verbatim(), 1_500_000, workers)
    assert 1_500_000 < sum(block.size for block in drawn.locations) < 3_000_000
    for table in ("waits", "path"):
        exact_ns, binned_ns = (
            max(block.end_ns for block in drawn.index[name]) for name in (table, f"binned_{table}")
        )
        assert exact_ns < 0.99 * long_run.run.duration_ns < binned_ns


def test_overlap_is_found_between_processes_that_were_drawn_apart():
    found = []
    for lefts, rights in ([0, 0.5], [0.25, 0.75]), ([0.125], [0.625]):
        instants = Instants(np.array([3, 7]), bins=4)
        instants.add(np.full(len(lefts), 7), np.array(lefts), np.array(rights))
        found.append(instants.finish())
    found[0].extend(found[1])
    [(gpu, shares)] = found[0].strips()
    assert (gpu, shares.tolist()) == (7, [[1, 1, 1, 0], [0.5, 0, 0.5, 0]])
