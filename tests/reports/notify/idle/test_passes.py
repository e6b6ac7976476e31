"""Passes of `gpueff notify` over idle jobs. tests/end_to_end/test_idle.py has a real Slurm."""

import os
import time

import pytest

from gpueff.reports.notify.sent import mail_about
from tests.reports.notify.idle.fake_queue import Queue
from tests.reports.notify.mail_site import HOUR
from tests.reports.notify.relay import text_of, words_of

ALICE = "alice@example.org"
SHORT_WAIT = {"recorder": {"live_interval_s": 0}, "idle": {"max_reading_age_s": 5}}


@pytest.fixture
def queue(site):
    return Queue(site)


def warn_and_wait(site, queue, cancel="on", code=0):
    site.configure(idle={"cancel": cancel})
    warnings = site.send(code=code)
    queue.let_warning_expire()
    return warnings


def test_an_idle_job_gets_one_warning_and_by_default_no_more(site, queue):
    run = queue.start()
    queue.start(user="bob", hours=1)
    assert site.gpueff("notify") == 0
    assert "Subject: Job 100 on lab has not used its GPU for 3 hours\n" in site.out
    assert site.send("--only", "digests") == []
    (mail,) = site.send()
    assert mail.recipients == [ALICE]
    assert "will be cancelled" not in words_of(mail)
    assert text_of(mail) in mail_about(run, site.settings)
    site.age_mail(99 * HOUR)
    assert site.send() == queue.cancelled == []


def test_a_users_idle_jobs_share_a_mail_and_later_ones_wait(site, queue):
    for task in range(25):
        queue.start(job_id=f"7_{task}")
    (mail,) = site.send()
    assert mail["Subject"] == "25 of your jobs on lab are not using their GPUs"
    assert "and 5 more" in text_of(mail)
    queue.start(job_id="7_25")
    assert site.send() == []
    site.age_mail(2 * HOUR)
    assert site.send()[0]["Subject"].startswith("Job 7_25 ")


def test_old_records_exempt_jobs_and_voided_nodes_get_no_warning(site, queue):
    queue.start()
    queue.report(ago_s=600)
    assert site.send() == []
    queue.report()
    site.configure(notify={"exempt_qos": ["Normal"]})
    assert site.send() == []
    site.configure(notify={"exempt_qos": []})
    assert site.gpueff("void", "--node", "n1", "-S", "now-1day", "--reason", "bad sensor") == 0
    assert site.send() == []


def test_a_pause_holds_back_a_warning_unless_it_announces_a_cancellation(site, queue):
    queue.start(uid=os.geteuid())
    site.gpueff("snooze")
    assert site.send() == []
    (mail,) = warn_and_wait(site, queue)
    assert "It will be cancelled after" in words_of(mail)


def test_digests_go_although_slurm_is_down(site, queue):
    queue.start()
    site.add(user="bob")
    site.program("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    assert site.send_to(code=1) == ["bob@example.org"]
    assert "Unable to contact" in site.err


def test_a_job_that_stays_idle_is_cancelled_logged_and_its_user_told(site, queue):
    queue.start(job_id="7_3")
    warn_and_wait(site, queue)
    assert site.gpueff("notify") == 0
    assert "Would cancel job 7_3 of alice" in site.out
    assert queue.cancelled == []
    with queue.reporting():
        (notice,) = site.send()
    assert queue.cancelled == ["7_3"]
    assert notice["Subject"] == "Job 7_3 on lab was cancelled: idle GPUs"
    assert "event='cancelling an idle job'" in site.err
    assert [(each.job_id, each.state) for each in site.cancellations()] == [("7_3", "done")]
    assert site.send() == []


def test_a_trial_does_not_use_up_the_word_of_a_cancellation(site, queue):
    queue.start()
    warn_and_wait(site, queue)
    site.relay.rcpt_replies = {ALICE: "451 Later"}
    with queue.reporting():
        assert (site.send(code=1), queue.cancelled) == ([], ["100"])
    site.relay.rcpt_replies = {}
    site.configure(notify={"trial": True}, mail={"admins": ["admin@example.org"]})
    site.send()
    site.configure(notify={"trial": False})
    assert site.send_to() == [ALICE]


def test_a_dry_run_cancels_nothing_and_the_real_thing_warns_anew(site, queue):
    queue.start()
    (warning,) = warn_and_wait(site, queue, "dry-run")
    assert "will be cancelled" not in words_of(warning)
    with queue.reporting():
        assert site.send() == []
        assert "Dry run: would have cancelled job 100" in site.out
        site.send()
        assert "Dry run" not in site.out
        site.configure(idle={"cancel": "on"})
        assert "will be cancelled" in words_of(site.send()[0])
    assert queue.cancelled == []


def test_a_pass_cancels_no_more_than_the_cap(site, queue):
    site.configure(idle={"max_cancels_per_pass": 2})
    queue.start(hours=3), queue.start(hours=5), queue.start(hours=4)
    warn_and_wait(site, queue)
    with queue.reporting():
        site.send()
    assert len(queue.cancelled) == 2


@pytest.mark.parametrize("sign", ["work", "memory"])
def test_a_job_that_resumed_since_its_last_live_record_is_spared(site, queue, sign):
    queue.start()
    warn_and_wait(site, queue)

    def resume():
        if sign == "work":
            queue.worked_at["100"] = time.time() - 1
        else:
            queue.mem_mib = 9000

    with queue.reporting(resume):
        assert site.send() == queue.cancelled == []
    assert "it resumed" in site.err


def test_a_job_is_spared_if_one_node_sends_nothing_new(site, queue):
    queue.start(nodes=["n1", "n2"])
    warn_and_wait(site, queue)
    site.configure(**SHORT_WAIT)
    queue.report()
    queue.silent_nodes = {"n2"}
    with queue.reporting():
        assert site.send() == queue.cancelled == []
    assert "not every node sent new readings" in site.err


@pytest.mark.parametrize(
    "change", [{"StartTime": 2_000_000_000}, {"NodeList": "n1,n2"}, {"QOS": "vip"}, {"UserID": 5}]
)
def test_a_job_that_is_no_longer_the_same_at_the_last_check_is_spared(site, queue, change):
    site.configure(notify={"exempt_qos": ["vip"]})
    queue.start(at_last_check=change)
    warn_and_wait(site, queue)
    with queue.reporting():
        assert site.send() == queue.cancelled == []
    assert "it changed" in site.err


@pytest.mark.parametrize("how", ["550 No such user", "451 Later", "trial"])
def test_no_cancellation_without_a_warning_that_reached_the_user(site, queue, how):
    queue.start()
    site.configure(notify={"trial": how == "trial"}, mail={"admins": ["admin@example.org"]})
    site.relay.rcpt_replies = {ALICE: how}
    warn_and_wait(site, queue, code=int(how != "trial"))
    site.configure(notify={"trial": False})
    site.relay.rcpt_replies = {}
    with queue.reporting():
        assert site.send_to() == ([] if how.startswith("5") else [ALICE])
    assert queue.cancelled == []


def test_a_scancel_without_effect_is_an_error_and_tells_nobody(site, queue):
    queue.start()
    warn_and_wait(site, queue)
    site.program("scancel", "exit 0")
    with queue.reporting():
        assert site.send(code=1) == []
    assert "still runs after scancel" in site.err


@pytest.mark.parametrize("shown", ["nobody", "2001"])
def test_an_owner_whom_squeue_cannot_name_is_the_one_that_the_node_saw(site, queue, shown):
    (record,) = queue.start(user=shown, uid=2001).records
    site.configure(notify={"exempt_users": ["bob"]})
    for record.user, expected in ((None, []), ("bob", []), ("alice", [ALICE])):
        queue.report()
        assert site.send_to() == expected


def test_a_cancellation_is_kept_and_told_although_squeue_fails_after_it(site, queue):
    queue.start()
    warn_and_wait(site, queue)
    (site.root / "squeue").rename(site.root / "real")
    site.program("squeue", '[ -s cancelled ] && exit 1; exec "$PWD/real" "$@"')
    with queue.reporting():
        assert (site.send(code=1), queue.cancelled) == ([], ["100"])
    (site.root / "real").rename(site.root / "squeue")
    assert [mail["Subject"] for mail in site.send()] == ["Job 100 on lab was cancelled: idle GPUs"]
    assert site.send() == []


@pytest.mark.parametrize(("state", "told"), [("CANCELLED", [ALICE]), ("COMPLETED", [])])
def test_after_a_scancel_without_an_answer_the_jobs_end_decides(site, queue, state, told):
    run = queue.start()
    warn_and_wait(site, queue)
    site.program("scancel", "echo 100 > cancelled; exit 1")
    with queue.reporting():
        site.send(code=1)
    assert site.send() == []
    run.job.state, run.job.end = state, int(time.time())
    site.store(run)
    assert site.send_to("--only", "idle") == told
    assert len(site.cancellations()) == len(told)


def test_a_suspension_pauses_the_notice(site, queue):
    queue.start(hours=9)
    queue.suspend_all(HOUR)  # One before the warning does not.
    warn_and_wait(site, queue)
    queue.suspend_all(HOUR / 2)
    site.gpueff("notify")
    assert site.out == "No mail is due.\n"
    site.age_mail(HOUR / 2 + 5)
    site.gpueff("notify")
    assert "Would cancel job 100" in site.out


@pytest.mark.parametrize("ahead_s", [-290, 290])
def test_a_wrong_clock_does_not_hide_an_idle_job(site, queue, ahead_s):
    queue.clock_ahead_s = {"n1": ahead_s}
    queue.start(nodes=["n1", "n2"])
    assert len(warn_and_wait(site, queue)) == 1
    with queue.reporting():
        site.send()
    assert queue.cancelled == ["100"]


def test_a_clock_that_is_ahead_does_not_pass_an_old_reading_for_fresh(site, queue):
    queue.clock_ahead_s = {"n1": 4}
    queue.start(nodes=["n1", "n2"])
    warn_and_wait(site, queue)
    site.configure(recorder={"live_interval_s": 4}, idle={"max_reading_age_s": 2})
    queue.report()
    times = []

    def n1_once_and_n2_much_later():
        times.append(time.monotonic())
        queue.silent_nodes = {"n1"} if times[-1] - times[0] > 3.5 else {"n1", "n2"}
        if len(times) == 1:
            queue.silent_nodes = {"n2"}

    with queue.reporting(n1_once_and_n2_much_later):
        site.send()
    assert queue.cancelled == []
