"""The page, as a real browser shows it."""

import re

import pytest

from gpueff.query.judged import Group, Judged, is_array
from gpueff.reports.charts.page import save_page
from gpueff.reports.job.guidance import pasted_lines
from gpueff.reports.job.report import group_report
from gpueff.settings.load import settings_from
from tests.reports.charts import samples
from tests.reports.charts.samples import ADVICE, SHAPES
from tests.rigs.browser import chromium

SETTINGS = settings_from({})
CLIPPED_TEXTS = """() => [...document.querySelectorAll(".plot > svg > text")].filter(text => {
    const inner = text.getBoundingClientRect();
    const outer = text.closest(".chart").getBoundingClientRect();
    return inner.left < outer.left || inner.right > outer.right
        || inner.top < outer.top - 1 || inner.bottom > outer.bottom + 1;
}).map(text => text.textContent)"""
BOX = "e => { const b = e.getBoundingClientRect(); return [b.left, b.right, b.top, b.bottom] }"


def words_in(text):
    """Its words and figures, without the terminal's pictures and its note on left-out GPUs."""
    return set(re.findall(r"\w+(?:[.:]\d+)*", re.sub(r"\.\.\. \d+ more.*|These are.*", "", text)))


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
    page.on("pageerror", lambda error: events.append(error.message))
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
    shown = words_in(page.inner_text("main"))
    assert words_in(group_report(job, SETTINGS)) - shown <= {"ID", "Array", "Name"}
    assert page.locator("pre").all_inner_texts() == ["\n".join(pasted_lines(ADVICE))] * (
        1 if job.array_verdict else len(job.runs)
    )
    assert page.locator("figure svg").count() >= 1
    assert page.evaluate(CLIPPED_TEXTS) == []
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert page.evaluate(CLIPPED_TEXTS) == []


def test_marks_and_lines_lie_where_the_axes_say(show):
    page = show(group([samples.interrupted()]))
    memory = page.locator(".plot").nth(1)

    def box(locator):
        """Left, right, top and bottom on the screen, without the width of a stroke."""
        return locator.evaluate(BOX)

    def tick(label, axis):
        anchor = "middle" if axis == "x" else "end"
        text = memory.locator(f"text[text-anchor={anchor}]").get_by_text(label, exact=True)
        place = text.evaluate(f"e => e.{axis}.baseVal[0].value")
        return place + box(memory)[0 if axis == "x" else 2]

    idle, gaps = (box(memory.locator(name))[:2] for name in (".idle", ".gaps"))
    assert idle == pytest.approx([tick("0", "x"), tick("10", "x")], abs=0.2)
    assert gaps == pytest.approx([tick("30", "x"), tick("40", "x")], abs=0.2)
    capacity, advised = (box(level)[2] for level in memory.locator(".level").all())
    per_gib = (tick("0", "y") - tick("80", "y")) / 80
    assert (advised - capacity) / per_gib == pytest.approx(80 - 15, abs=0.2)
    assert (box(memory.locator(".series"))[2] - capacity) / per_gib == pytest.approx(72, abs=0.2)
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
    assert not any("alert" in text for text in page.locator("script").all_text_contents())


def test_an_unrecorded_job_says_why_and_each_job_has_a_section(show):
    page = show(group([samples.unrecorded()]), group([samples.interrupted(job_id_raw=42)]))
    first, second = page.locator("section").all()
    assert "not measured" in first.inner_text()
    assert (first.locator("svg, .tiles").count(), second.locator(".plot").count()) == (0, 3)


def values(page):
    return page.locator(".values:visible").inner_text().splitlines()


def point_at(plot, across, down=0.5):
    size = plot.bounding_box()
    plot.hover(position={"x": across * size["width"], "y": down * size["height"]})


def test_the_pointer_shows_the_values_under_it_and_no_number_in_a_gap(show):
    page = show(group([samples.interrupted()]))
    busy, memory, _ = page.locator(".plot").all()
    for plot, minute, value in (
        (busy, 5, "0%"),
        (busy, 20, "40%"),
        (busy, 35, "no reading"),
        (memory, 50, "8 GiB"),
    ):
        point_at(plot, (minute + 0.5) / 60)
        time, shown = values(page)
        assert (time[:8], shown) == (f"at 00:{minute:02}", value)
    page.hover("h1")
    assert page.locator(".values:visible, .rule:visible").count() == 0


def test_keys_and_the_pointer_choose_a_row_of_a_heat_map(show):
    page = show(group([samples.several(6)]))
    busy = page.locator(".plot").first
    point_at(busy, 0.5, 3.5 / 6)
    assert values(page)[1] == "n1 GPU 3: 30%"
    busy.press("ArrowDown")
    assert values(page)[1] == "n1 GPU 4: 40%"
    busy.press("Home")
    assert values(page) == ["at 00:00:00", "n1 GPU 4: 0%"]
    busy.press("End")
    assert values(page) == ["at 00:59:59", "n1 GPU 4: 40%"]


def test_a_finger_shows_the_values_of_every_line(browser, tmp_path):
    save_page([group([samples.several(2)])], SETTINGS, str(tmp_path / "job.html"))
    with browser.new_page(has_touch=True, viewport={"width": 375, "height": 700}) as page:
        page.goto((tmp_path / "job.html").as_uri())
        page.locator("[data-readings]").first.tap()
        assert values(page)[1:] == ["n1 GPU 0: 0%", "n1 GPU 1: 10%"]


def test_the_button_copies_just_the_lines(show):
    page = show(group([samples.interrupted()]))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").splitlines() == pasted_lines(ADVICE)
