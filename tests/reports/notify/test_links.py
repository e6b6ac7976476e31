"""Mail links to the pages where [web] url is set."""

import html
import re
import time
from datetime import datetime

import pytest

from gpueff.reports.notify.links import group_url, job_url
from gpueff.settings.web import Web
from tests.reports.notify.idle.fake_queue import Queue
from tests.reports.notify.mail_site import DAY
from tests.reports.notify.relay import text_of
from tests.reports.notify.test_coordinators import next_mails
from tests.reports.notify.test_hangs import start_hung

URL = "https://ondemand.a-rather-long-name-for-a-university.example.edu/pun/sys/gpueff"


@pytest.fixture
def site(site):
    site.configure(web={"url": f" {URL}/"})
    return site


def pages(mail):
    """The links after the site's address. The text and the HTML must have the same."""
    links = re.findall(r"https?://\S+", text_of(mail))
    assert links == list(map(html.unescape, re.findall(r'href="(.*?)"', text_of(mail, "html"))))
    return [link.removeprefix(URL) for link in links]


def test_a_digest_links_to_each_job(site):
    site.add(hours=9)
    site.add(name="<a href=x>")
    (mail,) = site.send()
    assert pages(mail) == ["/job/100?cluster=lab", "/job/101?cluster=lab"]


def test_without_the_address_mail_says_nothing_of_pages(site):
    site.configure(web={"url": ""})
    site.add()
    (mail,) = site.send()
    assert pages(mail) == []
    assert "browser" not in text_of(mail)


def test_an_idle_jobs_warning_and_cancellation_link_to_it(site):
    site.configure(idle={"cancel": "on"})
    queue = Queue(site)
    queue.start(job_id="7_3")
    (warning,) = site.send()
    queue.let_warning_expire()
    with queue.reporting():
        (notice,) = site.send()
    assert pages(warning) == pages(notice) == ["/job/7_3?cluster=lab"]


def test_a_stuck_jobs_warning_links_to_it(site):
    start_hung(site, Queue(site))
    (mail,) = site.send()
    assert pages(mail) == ["/job/100?cluster=lab"]


def test_a_coordinators_copy_links_to_the_group(site):
    site.program("sacctmgr", "echo 'vision|carol'")
    site.configure(notify={"copy_coordinators_after": 1, "min_days_between": 1})
    next_mails(site)
    assert pages(next_mails(site)["carol"]) == ["/group/vision"]


def test_the_monthly_report_links_to_the_group(site):
    site.program("sacctmgr", "echo 'vision|carol'")
    notify = {"monthly_report": True, "min_wasted_gpu_hours": 1000}
    site.configure(notify=notify, collector={"node_wait_s": 0})
    end = datetime.now().replace(day=1)
    site.add(account="vision", ago_s=time.time() - end.timestamp() + 3 * DAY)
    (mail,) = site.send()
    start = datetime.fromtimestamp(end.timestamp() - 3 * DAY)
    assert pages(mail) == [f"/group/vision?period={start:%Y-%m}"]


def test_names_stay_one_part_of_the_address():
    assert job_url(Web(URL), "12+1", "a&b") == f"{URL}/job/12%2B1?cluster=a%26b"
    assert group_url(Web(URL), 'r&d "ö"?') == f"{URL}/group/r%26d%20%22%C3%B6%22%3F"


@pytest.mark.parametrize(
    "url", ["ood.example.edu/pun", "javascript:x", "https://a b", "https://a/?x", "https://a\nb"]
)
def test_a_bad_address_gets_one_line_with_an_example(site, url):
    site.configure(web={"url": url})
    assert site.gpueff("notify") == 1
    assert site.err.count("\n") == 1
    assert "web needs a url like https://" in site.err
    assert "begin with https://" in site.err
