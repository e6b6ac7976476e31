"""The monthly report to coordinators."""

import time
from datetime import datetime

import pytest

from gpueff.model.scope import AccountTree
from gpueff.model.tombstone import new_tombstone
from gpueff.reports.notify.transport import Smtp
from gpueff.settings.mail import Notify
from gpueff.spool.tombstones import write_tombstones
from gpueff.store.accounts import save_tree
from gpueff.store.database import open_database
from tests.reports.notify.mail_site import DAY
from tests.reports.notify.relay import text_of


@pytest.fixture
def site(site):
    site.program("sacctmgr", "printf 'science|carol\\nvision|carol,dave\\nquiet|erin\\n'")
    site.configure(
        notify={"monthly_report": True, "min_wasted_gpu_hours": 1000},
        collector={"node_wait_s": 0},
    )
    with open_database(site.settings.paths.database, write=True) as db:
        save_tree(db, AccountTree({"lab": {"vision": "science", "science": "root"}}))
    today = datetime.now()
    ago_s = time.time() - datetime(today.year, today.month, 1).timestamp() + 3 * DAY
    site.add(account="vision", name="segment", ago_s=ago_s)
    site.add(account="secret", name="patent", user="bob", ago_s=ago_s)
    site.add(account="quiet", name="too-late", ago_s=0)
    return site


def test_each_coordinator_gets_their_accounts_once(site):
    carol, dave = site.send()
    assert (carol.recipients, dave.recipients) == (["carol@example.org"], ["dave@example.org"])
    assert b"Subject: GPU use of science in " in carol.raw
    assert "segment" in text_of(carol)
    assert "gpueff report -A vision -S " in text_of(dave)
    assert not any(word in carol.raw for word in (b"patent", b"bob", b"secret", b"too-late"))
    assert site.send() == []
    site.age_mail(40 * DAY)
    assert len(site.send()) == 2


def test_it_is_off_by_default(site):
    site.configure(notify={"monthly_report": Notify().monthly_report})
    assert site.send() == []


def test_a_trial_goes_to_the_admins_and_leaves_the_real_mail_due(site):
    site.configure(notify={"trial": True}, mail={"admins": ["ops@example.org"]})
    assert [site.send_to(), site.send_to()] == [["ops@example.org"] * 2, []]
    site.configure(notify={"trial": False, "max_mails_per_pass": 1})
    assert [site.send_to(), site.send_to()] == [["carol@example.org"], ["dave@example.org"]]


def test_crashes_while_sending_do_not_repeat_it_without_end(site, monkeypatch):
    tried = []

    def crash(_self, _message, _sender, to):
        tried.extend(to)
        raise SystemExit

    monkeypatch.setattr(Smtp, "send", crash)
    for _ in range(4):
        with pytest.raises(SystemExit):
            site.send()
    assert site.send() == []
    assert tried == ["carol@example.org"] * 2 + ["dave@example.org"] * 2


def test_it_waits_while_slurm_names_no_coordinators(site):
    site.program("sacctmgr", "exit 1")
    assert site.send() == []
    site.program("sacctmgr", "echo 'vision|dave'")
    assert site.send_to() == ["dave@example.org"]


def test_it_waits_while_the_database_may_name_a_forgotten_person(site):
    write_tombstones(site.settings, [new_tombstone("alice", [], [], time.time())])
    assert site.send() == []
