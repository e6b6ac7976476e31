"""The copy to an account's coordinators."""

import shutil
import time
from pathlib import Path

import pytest

from gpueff.settings.mail import Notify
from tests.reports.notify.mail_site import DAY, HOUR
from tests.reports.notify.relay import words_of

OLD_TEMPLATES = Path(__file__).with_name("old_templates")


@pytest.fixture
def site(site):
    site.program("sacctmgr", "printf 'root|\\nvision|alice,carol\\nsecret|bob\\n'")
    site.configure(notify={"copy_coordinators_after": 2, "min_days_between": 1})
    return site


def next_mails(site, *jobs, submitted_ago_s=8 * HOUR):
    """Each recipient's mail, after a pause with those wasteful jobs."""
    site.age_mail(2 * DAY)
    for job in jobs or [{}]:
        site.add(**{"account": "vision", "submit": int(time.time() - submitted_ago_s), **job})
    return {mail.recipients[0].partition("@")[0]: mail for mail in site.send()}


def test_the_copy_comes_after_the_set_number_and_the_user_is_told(site):
    assert [list(next_mails(site)), list(next_mails(site))] == [["alice"], ["alice"]]
    mails = next_mails(site)
    assert list(mails) == ["alice", "carol"]
    assert "goes to carol, who coordinates the account vision." in words_of(mails["alice"])
    assert "train (job 102): 6 GPU-hours more than needed" in words_of(mails["carol"])
    assert "2 earlier digests said so." in words_of(mails["carol"])
    assert site.send() == []


def test_it_is_off_by_default(site):
    site.configure(notify={"copy_coordinators_after": Notify().copy_coordinators_after})
    assert [list(next_mails(site)) for _ in range(4)] == [["alice"]] * 4


def test_a_copy_holds_nothing_of_another_account(site):
    jobs = [{}, {"account": "secret", "name": "patent"}, {"account": "secret", "hours": 1}]
    *_, mails = [next_mails(site, *jobs) for _ in range(3)]
    assert b"patent" not in mails["carol"].raw
    assert b"secret" not in mails["carol"].raw
    assert "train (job 106): 6 GPU-hours" in words_of(mails["carol"])
    assert "train (job 108): 1 GPU-hour " in words_of(mails["bob"])


def test_jobs_submitted_before_a_digest_do_not_ignore_it(site):
    assert [list(next_mails(site, submitted_ago_s=9 * DAY)) for _ in range(4)] == [["alice"]] * 4


def test_other_work_does_not_ignore_a_digest(site):
    names = ("train", "fold", "dock", "align")
    assert [list(next_mails(site, {"name": name})) for name in names] == [["alice"]] * 4


def test_a_sites_own_templates_do_not_hide_the_copy(site):
    site.configure(mail={"templates_dir": shutil.copytree(OLD_TEMPLATES, site.root / "own")})
    *_, mails = [next_mails(site) for _ in range(3)]
    assert "goes to carol" in words_of(mails["alice"])


def test_without_slurms_answer_the_digest_goes_and_claims_no_copy(site):
    site.program("sacctmgr", "echo down >&2; exit 1")
    *_, mails = [next_mails(site) for _ in range(3)]
    assert list(mails) == ["alice"]
    assert "copy" not in words_of(mails["alice"])


def test_a_trial_mails_no_coordinator(site):
    next_mails(site), next_mails(site)
    site.configure(notify={"trial": True}, mail={"admins": ["admin@example.org"]})
    mails = next_mails(site)
    assert list(mails) == ["admin"]
    assert "would have gone to carol@example.org" in words_of(mails["admin"])
