"""Large runs, and the options that limit a page."""

import base64
import re
import zlib

import pytest

import mpitrace
from tests.synthetic import Rank, write_run
from tests.viz.runs import write_long_run

_NEW_SELECTION = """([last]) => {
    const event = timeline.selection?.event;
    return event && `${[event.process, event.row]}` !== `${last}` && [event.process, event.row];
}"""


def inflated(path):
    """Everything that a page says, plotly's own code aside."""
    elements = re.findall(r'id="data-(\w+)">([^<]*)<', path.read_text())
    return b"".join(zlib.decompress(base64.b64decode(b)) for a, b in elements if a != "plotly")


def test_long_run_opens_as_an_overview_and_zooms_to_exact_events(
    open_page, long_run, shared_page, tmp_path
):
    path = tmp_path / "timeline.html"
    long_run.timeline().save(path)
    assert path.stat().st_size - shared_page.stat().st_size < 8 * long_run.run.events
    report = open_page(path)
    assert report.page.evaluate("performance.getEntriesByName('first-view').length") == 1
    tooltip = report.hover(*report.point("Rank 1", 4e9))
    assert float(re.search(r"([\d.]+)% busy", tooltip)[1]) == pytest.approx(28.9, abs=1)

    # The two ranks run together, so their GPU is no busier than either.
    column = [report.colour(*report.point("GPU 0", 4e9, below=y)) for y in range(3, 30)]
    assert sum(colour != column[0] for colour in column) == round(0.29 * 27)

    kernels = long_run.kernels
    start, length = (int(kernels[field][-1]) for field in ("start_ns", "duration_ns"))
    report = open_page(path, f"tab=run&view={start - length}_{start + length}")
    report.page.mouse.click(*report.point("Rank 1", start + length / 2))
    report.wait_for_selection(1, start)
    assert report.page.evaluate("timeline.selection.event.end") == start + length
    assert "cuLaunchKernel" in report.page.inner_text("#selection .link")


def test_size_limit_keeps_the_overview_and_says_how_to_see_the_rest(open_page, long_run, tmp_path):
    path = tmp_path / "timeline.html"
    assert "leaves out detail" in long_run.timeline(max_bytes=5_000_000).save(path)
    assert 4_500_000 < path.stat().st_size <= 5_000_000
    report = open_page(path, "tab=run&view=7000000000_7001000000")
    assert re.search(r"mpitrace merge \S+ --window [\d.]+s:", report.page.inner_text("#notices"))
    assert "left out" in report.hover(*report.point("Rank 0", 7_000_500_000))
    report = open_page(path, "tab=run&view=0_100000")
    assert report.hover(*report.point("Rank 0", 20_000)).startswith("stencil")


def test_tight_limit_on_many_ranks_keeps_the_first_ranks_whole(open_page, tmp_path):
    trace = mpitrace.merge(write_long_run(tmp_path, size=24, steps=500))
    path = tmp_path / "timeline.html"
    trace.timeline().save(path)
    trace.timeline(max_bytes=path.stat().st_size - 200_000).save(path)
    report = open_page(path, "tab=run&view=0_100000")
    assert re.search(
        r"events of ranks 1\d-23;.* --ranks 1\d-23", report.page.inner_text("#notices")
    )
    assert report.hover(*report.point("Rank 0", 20_000)).startswith("stencil")


def test_file_that_is_cut_short_says_so(browser, shared_page, tmp_path):
    text = shared_page.read_text()
    (tmp_path / "cut.html").write_text(text[: text.index('id="data-plotly"') + 1000])
    page = browser.new_context(offline=True).new_page()
    page.goto((tmp_path / "cut.html").as_uri())
    page.get_by_text("This file is cut short").wait_for()
    page.context.close()


def test_window_and_ranks_limit_the_timeline(open_page, shared_page, tmp_path):
    trace, path = mpitrace.load(shared_page.parent), tmp_path / "part.html"
    trace.select(ranks=[2, 3], window_ns=(2_200_000, 2_800_000)).timeline().save(path)
    report = open_page(path)
    assert report.view == [2_200_000, 2_800_000]
    assert "8 ranks per GPU" in report.page.inner_text("#place")
    assert {title for title in report.titles if title.startswith("Rank ")} == {"Rank 2", "Rank 3"}
    report.page.mouse.click(*report.point("Rank 2", 2_220_000))
    report.wait_for_selection(2, 2_180_000)


@pytest.mark.parametrize("options", [{"ranks": [99]}, {"window_ns": (10**10, 10**11)}])
def test_choosing_nothing_is_an_error_and_writes_nothing(shared_page, tmp_path, options):
    trace = mpitrace.load(shared_page.parent)
    with pytest.raises(
        mpitrace.MpitraceError, match=r"none of the chosen ranks|nothing of this run"
    ):
        trace.select(**options).timeline().save(tmp_path / "part.html")
    assert not list(tmp_path.iterdir())


def test_heat_map_leads_to_the_odd_rank_among_many(open_page, tmp_path):
    write_long_run(tmp_path, size=192, steps=3, straggler=100)
    mpitrace.merge(tmp_path).timeline().save(tmp_path / "timeline.html")
    report = open_page(tmp_path / "timeline.html")
    box = report.page.locator("#heatmap").bounding_box()
    x, y = box["x"] + 50, box["y"] + box["height"] * 100.5 / 192
    assert report.hover(x, y).startswith("Rank 100")
    report.page.mouse.click(x, y)
    report.settle()
    assert report.page.evaluate("timeline.frame.rows[0].row.title") == "Rank 100"

    # Among so many, a search stays with a rank until it has no more matches.
    report.page.fill("#search", "stencil")
    report.page.press("#search", "Enter")
    found = []
    for key in "nnnN":
        selected = report.page.wait_for_function(_NEW_SELECTION, arg=found[-1:]).json_value()
        found.append(selected)
        report.press(key)
    assert [process for process, _ in found] == [100, 100, 100, 101]
    assert report.page.wait_for_function(_NEW_SELECTION, arg=found[-1:]).json_value() == found[2]


def test_redaction_leaves_out_hosts_paths_and_arguments(tmp_path):
    ranks = [
        Rank(
            number,
            2,
            host=f"secret{number}.site.example",
            command=["/home/secret/bin/app", "--token=secret"],
            settings={"LIBRARY": "/opt/secret/libmpi.so"},
            notes=[f"cannot write secret/rank0.secret{number}.h5"],
        )
        for number in range(2)
    ]
    for rank in ranks:
        rank.kernel("stencil", 0, 100)
        rank.range("/home/secret/model.py(12): forward", 0, 100)
    trace = mpitrace.merge(write_run(tmp_path, ranks))
    trace.timeline().save(tmp_path / "plain.html")
    trace.timeline(redact=True).save(tmp_path / "redacted.html")
    assert b"secret" in inflated(tmp_path / "plain.html")
    redacted = inflated(tmp_path / "redacted.html")
    assert not re.findall(rb".{0,30}(?:secret|site\.example).{0,30}", redacted)
    assert all(kept in redacted for kept in (b'"app"', b"host2", b"stencil", b"forward"))
