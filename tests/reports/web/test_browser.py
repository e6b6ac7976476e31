"""Every page of the demo in a real browser, behind the secret link and under a prefix."""

import threading
from collections import Counter
from urllib.parse import urldefrag, urlsplit

import pytest
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from gpueff.reports.web.app import create_app
from gpueff.reports.web.gate import gated
from gpueff.reports.web.server import Server
from gpueff.standalone.demo.web import demo_source
from tests.rigs.browser import chromium

PREFIX = "/pun/sys/gpueff"
SECRET = "0123456789abcdef"
MOST_ALIKE = 2  # So many pages of each kind are laid out. Their other links are only fetched.
LINKS = "[...document.links].map(link => link.href)"
# The texts below WCAG's contrast of 4.5 against the nearest background.
FAINT_TEXTS = """() => {
    const parts = color => color.match(/[\\d.]+/g).map(Number);
    const linear = v => v <= 10 ? v / 3294.6 : ((v / 255 + .055) / 1.055) ** 2.4;
    const light = ([r, g, b]) => .2126 * linear(r) + .7152 * linear(g) + .0722 * linear(b) + .05;
    const behind = element => {
        const color = parts(getComputedStyle(element).backgroundColor);
        return color.length == 3 ? color : behind(element.parentElement);
    };
    const hasText = element => element.checkVisibility() && element.tagName != "title"
        && [...element.childNodes].some(node => node.nodeType == 3 && node.data.trim());
    return [...document.body.querySelectorAll("*")].filter(hasText).filter(element => {
        const style = getComputedStyle(element);
        const ink = element instanceof SVGElement ? style.fill : style.color;
        const ratio = light(parts(ink)) / light(behind(element));
        return Math.max(ratio, 1 / ratio) < 4.5;
    }).map(element => element.textContent);
}"""


@pytest.fixture(scope="module")
def home():
    with demo_source() as source, Server(0) as server:
        prefixed = DispatcherMiddleware(NotFound(), {PREFIX: create_app(source)})
        server.set_app(gated(prefixed, SECRET))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{PREFIX}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, home):
    """Has opened the link. A complaint, such as the policy's, or an outside request fails."""
    page, complaints, requests = browser.new_page(viewport={"width": 375, "height": 700}), [], []
    page.set_default_timeout(120_000)
    page.goto(f"{home}?token={SECRET}")
    page.on("console", lambda message: complaints.append((page.url, message.text)))
    page.on("pageerror", lambda error: complaints.append((page.url, error)))
    page.on("request", lambda request: requests.append(request.url))
    page.reload()
    yield page
    page.close()
    assert complaints == []
    assert [url for url in requests if not url.startswith(home) or SECRET in url] == []


def kind(url):
    return urlsplit(url).path.removeprefix(PREFIX).split("/")[1]


def faults(page):
    found = {
        "scrolls sideways": page.evaluate("document.documentElement.scrollWidth") > 375,
        "has no heading": not page.locator("h1").count(),
    }
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        found[f"is faint in {scheme} mode"] = page.evaluate(FAINT_TEXTS)
    return {(page.url, fault): proof for fault, proof in found.items() if proof}


def test_every_link_leads_to_a_page_that_is_readable_on_a_phone(page, home):
    queue, opened, found = [home], Counter(), {}
    for url in queue:
        assert url.startswith(home)
        if opened[kind(url)] < MOST_ALIKE:
            opened[kind(url)] += 1
            assert page.goto(url).status == 200, url
            found |= faults(page)
            links = dict.fromkeys(urldefrag(link).url for link in page.evaluate(LINKS))
            queue += [link for link in links if link not in queue]
        else:
            assert page.request.get(url, timeout=120_000).status == 200, url
    assert found == {}
    assert opened.keys() == {"", "job", "workload", "group", "groups", "site"}


def test_a_phone_shows_what_was_wasted_and_keeps_each_line_to_copy_whole(page):
    assert page.get_by_role("columnheader", name="Wasted GPU-hours").is_visible()
    lines = page.locator(".to-copy pre").first
    rows = lines.evaluate("""pre => {
        const range = new Range();
        range.selectNodeContents(pre);
        return new Set([...range.getClientRects()].map(box => box.top)).size;
    }""")
    assert rows == len(lines.inner_text().splitlines()) == 3


def test_the_secret_leaves_the_address_and_no_script_can_read_it(page, home):
    assert (page.url, page.evaluate("document.cookie")) == (home, "")


def test_the_keyboard_skips_the_bar_or_goes_to_a_job(page, home):
    def press(key):
        page.keyboard.press(key)
        return page.locator(":focus")

    skip = press("Tab")
    assert skip.bounding_box()["height"] > 20
    assert skip.evaluate("link => getComputedStyle(link).outlineStyle") == "solid"
    press("Enter")
    assert press("Tab").evaluate("element => Boolean(element.closest('main'))")

    page.goto(home)
    assert any(press("Tab").get_attribute("name") == "job" for _ in range(6))
    page.keyboard.type("slurm-48213.out\n")
    page.wait_for_url(f"{home}job/48213")


def test_dark_mode_follows_the_system_but_not_onto_paper(page):
    def is_dark():
        color = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(color.removeprefix("rgb(").split(",")[0]) < 64

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.emulate_media(media="print")
    assert not is_dark()
