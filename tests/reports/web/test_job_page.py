"""A job's served page, from a shared directory and a mock sacct."""

import html
import re
import time

import pytest

from gpueff.model.step import Step
from gpueff.reports.charts.rows import MAX_ROWS
from gpueff.reports.web.app import create_app
from gpueff.reports.web.source import ClusterSource
from gpueff.standalone.demo.web import demo_source
from tests.reports.job.conftest import LoginHost
from tests.reports.job.samples import SLICE_OPTION, every_kind, group_of, queued, task, unrecorded
from tests.rigs.browser import chromium
from tests.rigs.builders import START, make_gpu, make_run

PREFIX = "/pun/sys/gpueff"
SITE = "https://ondemand.test"
NO_GPUS = {"gpu_count": 0, "gpus_requested": 0}


class GivenJob(ClusterSource):
    """Answers every id with `runs`. Without any, it fails as a Slurm that is down."""

    runs = ()

    def for_request(self):
        return self

    def job(self, job_id, cluster):
        if not self.runs:
            raise OSError("no slurmdbd")
        return group_of(*self.runs)


@pytest.fixture
def host(tmp_path):
    return LoginHost(tmp_path)


def fetch(source, path):
    return create_app(source).test_client().get(path, base_url=SITE + PREFIX)


def page_of(host, job_id, status=200):
    answer = fetch(ClusterSource(str(host.config)), f"/job/{job_id}")
    assert answer.status_code == status
    return answer.text.partition("<main")[2].partition("</main>")[0]


def page_with(host, *runs):
    source = GivenJob(str(host.config))
    source.runs = runs
    answer = fetch(source, "/job/41")
    assert answer.status_code == 200
    return answer.text


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def job_links(page):
    return re.findall(f'href="{PREFIX}/job/([^"]+)"', page)


def test_a_job_has_its_verdict_first_then_the_lines_and_the_reasons(host):
    host.add(make_run())
    page = page_of(host, "41")
    parts = "busy 10% of the time", f"#SBATCH {SLICE_OPTION}", "Figures", "The checks, in order"
    places = [text_of(page).index(part) for part in parts]
    assert places == sorted(places)
    assert "refresh" not in page


def test_every_kind_of_job_has_a_page_without_control_characters(host):
    for runs in every_kind():
        assert not re.search("[\x1b\u202e]", page_with(host, *runs))


def test_steps_link_to_their_pages_and_back_on_the_same_cluster(host):
    steps = [Step(str(n), "a", "COMPLETED", START + 3000 * n, 3000) for n in range(2)]
    host.add(make_run(make_gpu((3000, 0, 0), (3000, 90, 70000)), steps=steps, step_count=2))
    assert job_links(page_of(host, "41?cluster=lab")) == ["41.0?cluster=lab", "41.1?cluster=lab"]
    step = page_of(host, "41.1")
    assert "In this step the GPU was busy 90% of the time." in step
    assert job_links(step) == ["41"]
    assert "has no step 7" in page_of(host, "41.7", 404)


def test_an_array_and_its_tasks_link_to_each_other(host):
    host.add(*(task(number, (3600, 10 * number, 99)) for number in (1, 2, 10)))
    array = page_of(host, "200")
    assert job_links(array) == ["200_1", "200_2", "200_10"]
    assert "200_2 COMPLETED 20.0%" in text_of(array)
    assert job_links(page_of(host, "200_2")) == ["200"]


def test_a_large_array_counts_all_its_tasks_and_lists_those_worth_a_look(host):
    host.add(*(task(number, (60, 20, 99)) for number in range(MAX_ROWS)))
    host.add(task(900, (60 * MAX_ROWS, 80, 2048)), task(901, (60, 20, 99), state="FAILED"))
    page = page_of(host, "200")
    assert "(time busy) 50% Most GPU memory held 2.0 GiB" in text_of(page)
    assert f"20 to 30% {MAX_ROWS + 1} " in text_of(page)
    links = job_links(page)
    assert (links[0], links[-1], len(links) <= 30) == ("200_901", "200_900", True)
    assert "data-readings" not in page  # A chart of some tasks would pass for one of all.


def test_each_run_and_component_has_its_own_verdict(host):
    second = make_run(make_gpu((3600, 90, 70000)), start=START + 30000)
    requeued = text_of(page_with(host, make_run(state="REQUEUED"), second))
    assert re.search("Run 1 of 2.*busy 10% .*Run 2 of 2.*busy 90% ", requeued)
    components = make_run(job_id="41+0"), unrecorded(job_id="41+1", job_id_raw=42, **NO_GPUS)
    both = text_of(page_with(host, *components))
    assert re.search(r"Component 41\+0.*busy 10% .*Component 41\+1.*had no GPUs", both)


@pytest.mark.parametrize("path", ["99", "nonsense", "41%00"])
def test_what_is_no_job_is_not_found(host, path):
    host.add(make_run())
    assert "busy" not in page_of(host, path, 404)


@pytest.mark.parametrize("cluster", ["all", "ALL", "-1", "-x", "a,b", "a%00"])
def test_a_job_is_sought_on_one_cluster_only(host, cluster):
    host.add(make_run())
    assert "one cluster" in page_of(host, f"41?cluster={cluster}", 400)


@pytest.mark.parametrize(
    ("run", "tone"),
    [
        (make_run(make_gpu((3600, 95, 70_000))), "good"),
        (make_run(), "warning"),
        (make_run(make_gpu((3600, 90, 81_000)), state="FAILED"), "bad"),
    ],
)
def test_the_verdict_has_the_colour_that_it_has_in_the_list(host, run, tone):
    assert f'class="card advice {tone}"' in page_with(host, run)


def test_a_page_refreshes_only_while_more_may_come(host):
    def refreshes(run):
        return 'http-equiv="refresh"' in page_with(host, run)

    now = int(time.time())
    assert refreshes(queued())
    assert refreshes(make_run(end=None, state="RUNNING"))
    assert refreshes(unrecorded(end=now))
    assert not refreshes(unrecorded())
    assert not refreshes(unrecorded(end=now, **NO_GPUS))
    assert not refreshes(make_run(start=now - 21600))


def test_the_demos_job_links_to_its_workload():
    with demo_source() as source:
        assert f'href="{PREFIX}/workload/' in fetch(source, "/job/48213").text
        assert fetch(source, "/job/7").status_code == 404


def test_a_running_job_refreshes_in_place_outlasts_a_failure_and_stops_at_its_end(host):
    source, requests = GivenJob(str(host.config)), []

    def serve(route):
        requests.append(route.request.url)
        answer = fetch(source, "/job/41")
        route.fulfill(status=answer.status_code, headers=dict(answer.headers), body=answer.data)

    def after_a_refresh(*runs):
        source.runs = runs
        page.clock.run_for(31_000)

    def running(util_pct):
        return make_run(make_gpu((21600, util_pct, 4096)), end=None, state="RUNNING")

    source.runs = [running(10)]
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 375, "height": 500})
        page.clock.install()
        page.clock.pause_at(time.time() + 3600)
        page.route("**/*", serve)
        page.goto(f"{SITE}{PREFIX}/job/41")
        page.locator("summary").press("Enter")
        top = page.locator("summary").bounding_box()["y"]

        after_a_refresh(running(95))
        page.get_by_text("busy 95% of the time").wait_for()
        assert page.locator("details[open] > summary:focus").count() == 1
        assert page.locator("summary").bounding_box()["y"] == pytest.approx(top, abs=2)

        after_a_refresh()
        page.get_by_text("The last refresh failed").wait_for()
        after_a_refresh(make_run())
        page.get_by_text("COMPLETED").wait_for()
        assert page.locator("#stale, #refresh").count() == 0
        after_a_refresh(running(10))
        page.evaluate("fetch(location.href)")  # Any request of the page's would come before.
        assert len(requests) == 5
