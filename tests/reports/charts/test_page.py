"""The page, as a real browser shows it."""

import pytest

from gpueff.query.judged import Group, Judged, is_array
from gpueff.reports.charts.page import save_page
from gpueff.reports.job.report import group_report
from gpueff.settings.load import settings_from
from tests.reports.charts import samples
from tests.reports.charts.samples import ADVICE, SHAPES
from tests.rigs.browser import chromium

SETTINGS = settings_from({})
CLIPPED_TEXTS = """() => [...document.querySelectorAll("svg text")].filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
    return inner.left < outer.left || inner.right > outer.right
        || inner.top < outer.top - 1 || inner.bottom > outer.bottom + 1;
}).map(text => text.textContent)"""


def group(runs):
    return Group([Judged(run, ADVICE) for run in runs], ADVICE if is_array(runs) else None)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of some groups. Any request, complaint or dialog fails the test."""
    page, events, path = browser.new_page(), [], tmp_path / "job.html"
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("dialog", lambda dialog: (events.append("dialog"), dialog.dismiss()))

    def show(*groups):
        save_page(list(groups), SETTINGS, str(path))
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert events == [path.as_uri()]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_run_has_its_report_and_fits(show, shape):
    job = group(SHAPES[shape]())
    page = show(job)
    assert page.inner_text("pre") == group_report(job, SETTINGS)
    assert page.locator("figure svg").count() >= 1
    assert page.evaluate(CLIPPED_TEXTS) == []
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_marks_and_lines_lie_where_the_axes_say(show):
    page = show(group([samples.interrupted()]))
    memory = page.locator("figure svg").nth(1)

    def box(locator):
        return locator.evaluate("e => { const b = e.getBBox(); return [b.x, b.y, b.width] }")

    def tick(label, axis):
        anchor = "middle" if axis == "x" else "end"
        text = memory.locator(f"text[text-anchor={anchor}]").get_by_text(label, exact=True)
        return float(text.get_attribute(axis))

    x, _, width = box(memory.locator(".idle"))
    assert (x, x + width) == pytest.approx((tick("0", "x"), tick("10", "x")), abs=0.2)
    x, _, width = box(memory.locator(".gaps"))
    assert (x, x + width) == pytest.approx((tick("30", "x"), tick("40", "x")), abs=0.2)
    capacity, advised = (box(level)[1] for level in memory.locator(".level").all())
    per_gib = (tick("0", "y") - tick("80", "y")) / 80
    assert (advised - capacity) / per_gib == pytest.approx(80 - 15, abs=0.2)
    assert (box(memory.locator(".series"))[1] - capacity) / per_gib == pytest.approx(72, abs=0.2)
    assert page.locator(".tiles dd").all_inner_texts() == [
        "24% where measured",
        "8.0 GiB of 80.0 GiB",
        "60 minutes",
    ]


def test_a_steps_bar_lies_over_its_time(show):
    page = show(group([samples.with_steps(samples.interrupted(), *samples.STEPS)]))
    edges = "e => [e.getBoundingClientRect().left, e.getBoundingClientRect().right]"
    bar, idle = (page.locator(name).first.evaluate(edges) for name in (".step", ".idle"))
    assert bar == pytest.approx(idle, abs=0.5)
    assert page.locator(".steps text").first.text_content() == "0: prepare"


def test_a_job_name_stays_text(show):
    page = show(group([samples.interrupted(name="</title><script>alert(1)</script>\x1b")]))
    assert page.title() == "Job 41 (</title><script>alert(1)</script>\\x1b) - gpueff"
    assert page.locator("script").count() == 0


def test_an_unrecorded_job_says_why_and_each_job_has_a_section(show):
    page = show(group([samples.unrecorded()]), group([samples.interrupted(job_id_raw=42)]))
    first, second = page.locator("section").all()
    assert "not measured" in first.inner_text()
    assert (first.locator("svg, .tiles").count(), second.locator("svg").count()) == (0, 3)
