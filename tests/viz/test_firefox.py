"""The system's own Firefox, which Playwright drives over WebDriver BiDi."""

import shutil

import pytest

from tests.viz.browser import Report


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="needs Firefox on PATH")
def test_page_draws_selects_sums_and_charts_in_firefox(playwright, shared_page):
    firefox = playwright.firefox.launch(
        channel="moz-firefox", executable_path=shutil.which("firefox-esr")
    )
    page = firefox.new_page(viewport={"width": 1440, "height": 900})
    report = Report(page, shared_page, "view=0_1000000")
    assert report.colour(*report.point("Rank 2", 230_000, below=4)) != (255, 255, 255)
    assert [series["x"] for series in report.plots("summary", 2)[0]] == [[0.6]] * 8
    page.mouse.click(*report.point("Rank 2", 200_000))
    report.wait_for_selection(2, 180_000)
    report.press("i")
    assert ["stencil<float>", "Kernel", "8", "800 µs"] in report.table("selection")
    firefox.close()
    assert report.problems == []
