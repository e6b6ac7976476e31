"""A running job that hangs gets one warning, and is never cancelled."""

import os
import time

import pytest

from gpueff.base.files import write_atomically
from gpueff.model.codec import encode
from gpueff.reports.notify.sent import mail_about
from gpueff.spool.names import LIVE, live_name
from gpueff.spool.shared import SharedDirectory
from tests.reports.notify.idle.fake_queue import Queue
from tests.reports.notify.mail_site import HOUR
from tests.reports.notify.relay import text_of, words_of
from tests.rigs.builders import make_gpu

WORK, SPIN, STUCK = (95, 60000, 350), (100, 60000, 90), (0, 60000, 60)


@pytest.fixture
def queue(site):
    return Queue(site)


def start_hung(site, queue, worked_h=1, hung_h=3, resumed_h=0, **job):
    """GPU 2 of four stops, and the others spin."""
    run = queue.start(hours=worked_h + hung_h + resumed_h, **job)
    queue.runs.remove(run)
    record = run.records[0]
    record.gpus = []
    for index in range(4):
        phases = (worked_h, WORK), (hung_h, STUCK if index == 2 else SPIN), (resumed_h, WORK)
        timed = [(hours * HOUR, *phase) for hours, phase in phases if hours]
        record.gpus.append(make_gpu(*timed, uuid=f"GPU-{index}", index=index))
    publish(site, record)
    return run


def publish(site, record):
    name = live_name(record.cluster, record.job_id_raw, record.node)
    write_atomically(SharedDirectory(site.settings).path(LIVE, name), encode(record))


@pytest.mark.parametrize("worked_h", [1, 50])
def test_one_warning_names_the_gpu_node_and_time_and_nothing_is_cancelled(site, queue, worked_h):
    site.configure(idle={"cancel": "on"})
    run = start_hung(site, queue, worked_h, job_id="7_3")
    (mail,) = site.send()
    assert mail["Subject"].startswith("Job 7_3 on lab may be stuck")
    for form in ("plain", "html"):
        words = " ".join(text_of(mail, form).split())
        assert "GPU 2 on n1" in words
        assert "will be cancelled" not in words
    since = time.strptime(words_of(mail).partition("Since about ")[2][:5], "%H:%M")
    truth = time.localtime(run.job.start + worked_h * HOUR)
    off_minutes = (since.tm_hour - truth.tm_hour) * 60 + since.tm_min - truth.tm_min
    assert min(off_minutes % 1440, -off_minutes % 1440) <= 30
    assert text_of(mail) in mail_about(run, site.settings)
    site.age_mail(3 * HOUR)
    for path in site.root.glob("gpueff.db*"):
        path.unlink()
    site.store()
    assert site.send() == queue.cancelled == []


@pytest.mark.parametrize("hours", [{"hung_h": 1}, {"resumed_h": 1}, {"hung_h": 0, "worked_h": 5}])
def test_a_short_wait_one_that_is_over_and_plain_work_get_no_warning(site, queue, hours):
    start_hung(site, queue, **hours)
    assert site.send() == []


def test_a_late_or_missing_record_gets_no_warning(site, queue):
    record = start_hung(site, queue).records[0]
    record.elapsed_s -= 900
    publish(site, record)
    queue.silent_nodes.add("n2")
    start_hung(site, queue, nodes=["n1", "n2"])
    assert site.send() == []


def test_exemptions_pauses_and_voids_hold_it_back(site, queue):
    start_hung(site, queue, uid=os.geteuid())
    site.configure(notify={"exempt_users": ["alice"]})
    assert site.send() == []
    site.configure(notify={"exempt_users": []})
    site.gpueff("snooze")
    assert site.send() == []
    site.gpueff("snooze", "--off")
    site.gpueff("notify")
    assert "may be stuck" in site.out
    site.gpueff("void", "--node", "n1", "-S", "now-1day", "--reason", "bad link")
    assert site.send() == []


def test_a_trial_and_the_cap_apply(site, queue):
    start_hung(site, queue, hung_h=4), start_hung(site, queue, user="bob")
    site.configure(notify={"trial": True}, mail={"admins": ["root@example.org"]})
    assert site.send_to() == ["root@example.org"] * 2
    site.configure(notify={"trial": False, "max_mails_per_pass": 1})
    assert [site.send_to() for _ in range(3)] == [["alice@example.org"], ["bob@example.org"], []]
