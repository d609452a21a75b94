"""Every release opens the traces of earlier ones. Never write these files again.

In version1/, two real MPI ranks each, three times: copy 4,096 bytes to a SIMULATED GPU, run a
kernel there for 2 ms (rank 0) or 32 ms (rank 1), exchange 64 bytes, and meet in a barrier.
"""

from pathlib import Path

import pytest

import mpitrace

VERSION_1 = Path(__file__).with_name("version1")


@pytest.mark.parametrize("pattern", ["rank*.h5", "merged.h5"])
def test_version_1_opens_whole(pattern, tmp_path):
    trace = mpitrace.load(*VERSION_1.glob(pattern))
    assert (trace.run.ranks, trace.run.complete, trace.run.collectives) == (2, True, 3)
    assert trace.messages["bytes"].tolist() == [64] * 6
    assert trace.copies["bytes"].tolist() == [4096] * 6
    assert (trace.kernels["start_ns"] >= trace.kernels["launch_ns"]).all()
    for part in (trace, trace.select(stage="solve")):  # Stored, and worked out anew.
        kernel_ns = [row["kernel_ns"] for row in part.summary("rank")]
        assert kernel_ns == pytest.approx([6e6, 96e6], rel=1e-3)
        assert part.findings()[0]["ranks"] == [1]
    trace.timeline().save(tmp_path / "page.html")
    (exported,) = trace.export(tmp_path / "run.json", to="perfetto")
    assert exported.read_text().count('"stencil"') >= 6
