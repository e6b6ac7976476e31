"""Busy jobs that would fit a slice count towards mail, and the digest does not call them idle."""

from pathlib import Path

import pytest

from gpueff.inventory.published import Published
from gpueff.model.codec import encode
from gpueff.spool.names import INVENTORY
from gpueff.spool.shared import SharedDirectory
from gpueff.standalone.demo import cluster as demo
from tests.reports.notify.idle.fake_queue import Queue
from tests.reports.notify.mail_site import DAY, HOUR
from tests.reports.notify.relay import text_of, words_of
from tests.reports.site.stored_site import inventory
from tests.rigs.builders import make_gpu

OLD_TEMPLATES = Path(__file__).with_name("old_templates")


@pytest.fixture(autouse=True)
def slices_on_offer(site):
    SharedDirectory(site.settings).publish(INVENTORY, encode(Published([inventory()])))


def add_small_job(site, util_pct, hours=20, **job):
    """It holds 4 GiB of an A100, and draws little more than an idle one."""
    site.add(make_gpu((hours * HOUR, util_pct, 4096, 75)), hours=hours, nodes=[demo.NODE], **job)


@pytest.mark.parametrize("util_pct", [10, 45, 99])
def test_a_job_counts_with_the_larger_of_its_wasted_and_freeable_hours(site, util_pct):
    add_small_job(site, util_pct)
    (mail,) = site.send()
    ((wasted, freeable),) = site.sql("SELECT wasted_gpu_hours, freeable_gpu_hours FROM runs")
    assert 6 <= freeable < 20
    assert site.ledger()[0].avoidable_gpu_hours == max(wasted, freeable)
    assert ("idle" in mail["Subject"]) == (wasted >= freeable)
    assert "\n#SBATCH --gres=gpu:" in text_of(mail)
    site.gpueff("notify", "--replay")
    assert site.out.splitlines()[-1].split()[:4] == [
        *("alice", "1", "1"),
        f"{max(wasted, freeable):.1f}",
    ]


def test_a_digest_of_busy_jobs_says_nothing_of_idleness(site):
    site.configure(notify={"jobs_shown": 1}, cost={"gpu_hour": 1})
    add_small_job(site, 100, hours=40)
    site.send()
    site.age_mail(8 * DAY)
    add_small_job(site, 100), add_small_job(site, 100, hours=10, name="other")
    (mail,) = site.send()
    assert mail["Subject"].endswith("GPU-hours more than needed")
    assert "GPU-hours idle" not in words_of(mail)
    assert "down from" in words_of(mail)
    assert "That time is worth" in words_of(mail)


def test_one_task_is_named_as_squeue_names_it(site):
    site.add(job_id="70_3")
    words = words_of(site.send()[0])
    assert "train (job 70_3)" in words
    assert "gpueff 70_3" in words


def test_a_sites_copies_of_the_first_releases_templates_still_render(site):
    site.configure(mail={"templates_dir": OLD_TEMPLATES})
    for _ in range(2):  # The second has a last digest, with no idle hours to compare with.
        add_small_job(site, 100)
        assert site.send()[0]["Subject"] == "Your job on lab left 0 GPU-hours idle"
        site.age_mail(8 * DAY)
    Queue(site).start()
    assert "GPUs that do nothing" in words_of(site.send()[0])
