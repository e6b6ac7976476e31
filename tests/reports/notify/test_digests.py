"""Who gets a digest, and when."""

import os
import resource
import time

import pytest

from gpueff.reports.notify.sent import mail_about
from tests.reports.notify.mail_site import DAY, HOUR
from tests.reports.notify.relay import text_of, words_of
from tests.rigs.builders import make_gpu

ALICE, BOB, CAROL, ADMIN = (f"{name}@example.org" for name in ("alice", "bob", "carol", "admin"))


def test_each_user_gets_one_mail_and_no_run_is_mailed_twice(site):
    site.configure(notify={"min_days_between": 0})
    site.add(), site.add(name="eval"), site.add(user="bob")
    assert site.send_to() == [ALICE, BOB]
    assert site.send() == []
    assert site.out == "No mail is due.\n"
    site.add(hours=7)
    (mail,) = site.send()
    assert mail["Subject"] == "Your job on lab left 7 GPU-hours idle"


def test_a_run_that_a_late_record_revised_is_not_mailed_again(site):
    site.configure(notify={"min_days_between": 0})
    run = site.add()
    site.send()
    site.store(run)
    assert site.send() == []


def test_without_send_the_mails_are_shown_and_nothing_changes(site):
    run = site.add()
    assert site.gpueff("notify") == 0
    shown = site.out
    assert f"To: {ALICE}\n" in shown
    assert shown.endswith("1 mail shown and none sent; --send sends them.\n")
    assert site.relay.attempts == site.ledger() == []
    assert mail_about(run, site.settings) is None
    (mail,) = site.send()
    assert text_of(mail) in shown


def test_a_dry_run_says_why_users_with_waste_get_no_digest(site):
    site.add()
    site.send()
    site.add(), site.add(user="bob", hours=2), site.add(user="carol", uid=os.geteuid(), hours=7)
    site.gpueff("snooze")
    assert site.gpueff("notify") == 0
    assert site.out.splitlines() == [
        "No digest yet for 1 user with waste: paused by `gpueff snooze`.",
        "No digest yet for 1 user with waste: within [notify] min_days_between = 7.",
        "No digest yet for 1 user with waste: under [notify] min_wasted_gpu_hours = 5.",
        "No mail is due.",
    ]


def test_small_waste_adds_up_until_it_is_worth_a_mail(site):
    site.add(hours=3)
    assert site.send() == []
    site.add(hours=3)
    assert site.send()[0]["Subject"] == "Your jobs on lab left 6 GPU-hours idle"


def test_runs_wait_for_the_least_days_between_mails(site):
    site.add()
    site.send()
    site.add()
    site.age_mail(6 * DAY)
    assert site.send() == []
    site.age_mail(DAY - 60)  # A weekly timer that fires a minute early.
    assert site.send_to() == [ALICE]


def test_a_first_round_looks_back_only_so_far(site):
    site.add(ago_s=15 * DAY), site.add(user="bob", ago_s=13 * DAY)
    assert site.send_to() == [BOB]


def test_the_cap_takes_the_worst_users_first_and_loses_nobody(site):
    site.configure(notify={"max_mails_per_pass": 2})
    site.add(hours=6), site.add(user="bob", hours=9), site.add(user="carol", hours=7)
    assert site.send_to() == [BOB, CAROL]
    assert "max_mails_per_pass: 1 mail." in site.out
    assert site.send_to() == [ALICE]


@pytest.mark.parametrize(
    "exemption",
    [
        {"exempt_users": ["Bob"]},
        {"exempt_accounts": ["biology"]},
        {"exempt_partitions": ["debug"]},
        {"exempt_qos": ["it's", "scavenger "]},
    ],
)
def test_exempt_runs_are_not_mailed(site, exemption):
    site.configure(notify=exemption)
    site.add(user="bob", account="biology", partition="Debug", qos="scavenger")
    site.add(account=None, qos=None)
    assert site.send_to() == [ALICE]


def test_busy_jobs_and_missing_data_send_nothing(site):
    site.configure(notify={"min_wasted_gpu_hours": 0})
    site.add(make_gpu((6 * HOUR, 95, 70000)))
    site.add(make_gpu((6 * HOUR, None, None)))
    site.add(make_gpu((HOUR, 0, 0), (5 * HOUR, None, None)))
    silent = site.run()
    silent.records = []
    site.store(silent)
    assert site.send() == []


def test_runs_on_a_voided_node_are_not_mailed(site):
    site.add(nodes=["n7"]), site.add(user="bob")
    assert site.gpueff("void", "--node", "n7", "-S", "now-2days", "--reason", "bad sensor") == 0
    assert site.send_to() == [BOB]


def test_a_trial_goes_to_the_admin_once_and_uses_up_nothing(site):
    site.configure(notify={"trial": True, "min_days_between": 0}, mail={"admins": [ADMIN]})
    run = site.add()
    (trial,) = site.send()
    assert trial.recipients == [ADMIN]
    assert trial["Subject"].startswith("[trial for alice] ")
    assert f"would have gone to {ALICE}" in words_of(trial)
    assert site.send() == []
    assert mail_about(run, site.settings) is None

    site.configure(notify={"trial": False, "min_days_between": 7})
    (real,) = site.send()
    assert real.recipients == [ALICE]
    assert "rial" not in text_of(real)
    assert "last digest" not in words_of(real)


def test_a_trial_needs_an_admin(site):
    site.configure(notify={"trial": True})
    site.add()
    assert site.send(code=1) == []
    assert "need [mail] admins" in site.err


def test_admins_get_a_copy_and_replies_go_where_the_site_says(site):
    reply_to = "Help Desk <help@example.org>"
    site.configure(mail={"admins": [ADMIN], "copy_admins": True, "reply_to": reply_to})
    site.add()
    own, copy = site.send()
    assert (own.recipients, copy.recipients) == ([ALICE], [ADMIN])
    assert (own["Reply-To"], copy["To"], text_of(copy)) == (reply_to, ALICE, text_of(own))


def test_passes_at_once_send_each_mail_once(site):
    users = [f"user{number}" for number in range(12)]
    site.store(*(site.run(user=user) for user in users))
    site.relay.on_data = lambda _: time.sleep(0.1)
    passes = [site.start_pass() for _ in range(3)]
    assert [each.wait(120) for each in passes] == [0, 0, 0]
    assert sorted(site.relay.recipients) == sorted(f"{user}@example.org" for user in users)


def test_a_crash_loses_no_digest_and_repeats_only_the_one_in_flight(site):
    first = site.add(hours=9)
    site.add(user="bob", hours=8), site.add(user="carol", hours=7)
    site.relay.on_data = lambda mail: victim.kill() if mail.recipients == [BOB] else None
    victim = site.start_pass()
    assert victim.wait(120) == -9
    site.relay.on_data = lambda _: None
    site.send()
    assert site.relay.recipients == [ALICE, BOB, BOB, CAROL]
    assert mail_about(first, site.settings)


def test_sent_mail_is_shown_without_the_database_and_then_pruned(site):
    run, other = site.add(), site.add(make_gpu((6 * HOUR, 95, 70000)))
    (mail,) = site.send()
    elsewhere = site.settings
    elsewhere.paths.database = "/nonexistent"
    assert mail_about(run, elsewhere).endswith(f"Subject: {mail['Subject']}\n\n{text_of(mail)}")
    assert mail_about(other, elsewhere) is None
    run.job.start -= 400 * DAY  # An older job with the same id.
    assert mail_about(run, elsewhere) is None

    site.configure(collector={"archive_days": 2})
    site.age_mail(3 * DAY)
    assert site.send() == []
    assert list(site.root.glob("shared/mail/*/sent/*")) == []


def test_a_host_without_the_database_says_so_and_makes_none(site):
    site.configure(paths={"database": site.root / "none.db"})
    assert site.gpueff("notify") == 1
    assert "there is no database" in site.err
    assert not list(site.root.glob("none.db*"))


@pytest.mark.parametrize(
    "args", [["--send", "--replay"], ["-S", "now-1day"], ["--replay", "-S", "soon"]]
)
def test_wrong_usage_is_one_line(site, args):
    assert site.gpueff("notify", *args) == 2
    assert site.err.count("\n") == 1


@pytest.mark.parametrize(
    "typo",
    [
        {"notify": {"trail": True}},
        {"notfy": {"trial": True}},
        {"mail": {"trial": True}},
        {"advice": {"exempt_users": ["alice"]}},
    ],
)
def test_a_misspelt_safeguard_stops_the_pass(site, typo):
    site.add()
    site.configure(**typo)
    assert site.send(code=1) == []
    assert "nothing was sent or cancelled: unknown setting" in site.err
    assert site.gpueff("notify") == 0


def test_an_unknown_setting_of_another_part_only_warns(site):
    site.add()
    site.configure(recorder={"from_a_later_release": 1})
    assert site.send_to() == [ALICE]
    assert "unknown setting" in site.err


def test_a_full_disk_does_not_make_every_pass_send_the_same_mail(site):
    site.add()
    site.gpueff("notify")  # Judges the run, so that a pass has nothing else to write.
    full = site.start_pass(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    assert full.wait(120) == 1
    site.send()
    assert site.relay.recipients == [ALICE]
