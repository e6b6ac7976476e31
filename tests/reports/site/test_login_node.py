"""A group's report where there is no database, from the copies that the collector publishes."""

import gzip
import json
import math
import os
import random
import shutil
import struct
import time

import pytest

from gpueff.collector.account_copies import publish_accounts
from gpueff.collector.verdicts import refresh_verdicts
from gpueff.inventory.hours import gpu_hours
from gpueff.model.scope import AccountTree
from gpueff.spool.accounts import AccountFolder
from gpueff.store.accounts import save_tree
from gpueff.store.imported import imported_row, note_window, save_imported
from tests.reports.site.histories import keep, light, on_slice
from tests.reports.site.stored_site import DAY, PERIOD, gpu, inventory, run, task, unrecorded
from tests.rigs.builders import START
from tests.rigs.lab.install import write_program

TREE = {"science": "root", "vision": "science", "fold": "science", "secret": "root"}
NOW = START + 40 * DAY


@pytest.fixture
def site(site):
    for folder in ("inbox", "live"):
        (site.root / "shared" / folder).mkdir()
    with site.open() as db:
        save_tree(db, AccountTree({"lab": TREE}))
    return site


def publish(site, budget_s=math.inf, sweep=True, now=NOW):
    with site.open() as db:
        refresh_verdicts(db, site.settings)
        publish_accounts(db, site.settings, now, budget_s, sweep)


def on_login(site, *words, code=0):
    """What the command prints on a host that has only the shared directory."""
    text = site.config.read_text()
    site.config.write_text(f'{text}\n[paths]\ndatabase = "{site.root}/none/gpueff.db"\n')
    with site.config.open("a") as config:
        config.write(f'shared_dir = "{site.root}/shared"\n')
    try:
        assert site.gpueff("report", *PERIOD, *words) == code, site.err
    finally:
        site.config.write_text(text)
    return site.out


def assert_same(site, *words):
    leaders, admins = json.loads(on_login(site, "--json", *words)), site.report(*words)
    assert leaders == admins
    return leaders


def folder(site, account):
    return site.root / "shared" / "accounts" / f"lab+{account}" / "own"


def content(site, account):
    return b"".join(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in folder(site, account).iterdir()
    )


def readers(path):
    acl = os.getxattr(path, "system.posix_acl_access")[4:]
    return {uid for tag, _, uid in struct.iter_unpack("<HHI", acl) if tag == 2}


def test_every_figure_is_the_admins(site):
    chance = random.Random(17)
    for _ in range(60):
        job = {
            "account": chance.choice([*TREE, "gone", None]),
            "user": chance.choice(["alice", "bob"]),
            "start": START + chance.randrange(-40 * DAY, 35 * DAY),
        }
        held = gpu(chance.choice([0, 10, 95]), chance.choice([2, 70]), chance.choice([4000, 78000]))
        site.store(unrecorded(**job) if chance.random() < 0.1 else run(held, **job))
    site.store(task(0, account="vision"), task(1, gpu(90), account="vision"))
    publish(site)
    assert assert_same(site, "-A", "science")["total"]["wasted_gpu_hours"] > 0
    assert_same(site, "-A", "Vision,secret", "--by", "gpu-type", "-u", "bob")
    assert_same(site, "-A", "science", "--depth", "1")
    assert_same(site, "-A", "gone", "-M", "lab")
    assert_same(site, "-A", "root", "--by", "account")
    assert on_login(site, "-A", "fold") == site.text("-A", "fold")
    assert site.err == ""


def test_outcomes_are_the_admins_and_each_account_has_only_its_own(site):
    early = [light(day, account="vision") for day in range(5)]
    keep(site, *early, on_slice(6, account="fold"), on_slice(7, account="secret", job_id_raw=77777))
    publish(site)
    assert assert_same(site, "-A", "science")["outcomes"]["followed"] == 1
    assert_same(site, "-A", "vision")
    assert assert_same(site, "-A", "secret")["outcomes"]["given"] == 0
    assert b"77777" in content(site, "secret")
    for word in (b"77777", b"secret"):
        assert word not in content(site, "vision") + content(site, "science")


def test_imported_runs_count_as_for_the_admin(site):
    past = [run(account=name, start=START + DAY) for name in ("vision", "secret")]
    with site.open() as db:
        rows = [imported_row(each, gpu_hours(each, inventory()), None) for each in past]
        save_imported(db, rows)
        note_window(db, "lab", START, START + 5 * DAY)
    site.store(run(account="fold", start=START + 9 * DAY))
    publish(site)
    assert assert_same(site, "-A", "science")["total"]["imported_runs"] == 1
    assert assert_same(site, "-A", "root")["total"]["imported_runs"] == 2


def test_without_acls_nobody_gets_in_and_the_reason_is_given(site, monkeypatch):
    def refuse(*_):
        raise PermissionError

    (site.root / "shared" / "archive").chmod(0o711)
    site.store(run(account="vision"))
    write_program(site.root / "sacctmgr", "#!/bin/sh\necho 'vision|bin'\n")
    monkeypatch.setattr(os, "setxattr", refuse)
    publish(site)
    assert folder(site, "vision").parent.stat().st_mode & 0o777 == 0o700
    monkeypatch.setattr(AccountFolder, "tree", refuse)  # As for any user but root.
    on_login(site, "-A", "vision", code=1)
    assert "has no ACLs" in site.err


def test_a_report_on_the_whole_site_points_to_the_flag(site):
    on_login(site, code=1)
    assert "-A ACCOUNT" in site.err


def test_copies_follow_a_void_and_a_run_that_changed_its_account(site):
    site.store(run(account="vision", job_id_raw=1), run(account="vision", job_id_raw=2))
    publish(site)
    assert site.gpueff("void", "1", "--reason", "a test of the node") == 0, site.err
    site.store(run(account="secret", job_id_raw=2))
    publish(site, sweep=False)
    total = assert_same(site, "-A", "vision")["total"]
    assert (total["runs"], total["wasted_gpu_hours"] or 0) == (1, 0)


def test_a_pass_writes_only_the_days_that_changed(site):
    site.store(run(account="vision"), run(account="fold"))
    publish(site)
    before = {path: path.stat().st_ino for path in site.root.glob("shared/accounts/*/own/*")}
    site.store(run(account="vision", start=START + 3 * DAY))
    publish(site)
    assert {path: path.stat().st_ino for path in before} == before
    assert len(list(folder(site, "vision").glob("*.gz"))) == 2


def test_old_days_go_and_come_back_with_the_setting(site):
    site.store(run(account="vision"), run(account="vision", start=START + 20 * DAY))
    publish(site)
    site.configure("[collector]\naccount_days = 30\n")
    publish(site)
    assert len(list(folder(site, "vision").glob("*.gz"))) == 1
    on_login(site, "-A", "vision", code=1)
    assert "give a later -S" in site.err
    site.configure("")
    publish(site, sweep=False)
    assert assert_same(site, "-A", "vision")["total"]["runs"] == 2


def test_damaged_and_lost_copies_are_named_and_renewed(site):
    site.store(run(account="vision"))
    publish(site)
    (day,) = folder(site, "vision").glob("*.gz")
    day.write_bytes(day.read_bytes()[:-20])
    on_login(site, "-A", "vision", code=1)
    assert f"{day} is damaged" in site.err
    for remove in (day.unlink, lambda: shutil.rmtree(site.root / "shared" / "accounts")):
        remove()
        publish(site)
        assert assert_same(site, "-A", "vision")["total"]["runs"] == 1


def test_what_is_not_copied_or_judged_yet_is_said(site):
    site.store(run(account="vision"))
    publish(site, budget_s=-1)
    on_login(site, "-A", "vision")
    assert "some may be missing" in site.err
    site.store(run(account="vision"))
    with site.open() as db:
        publish_accounts(db, site.settings, NOW, math.inf, sweep=False)
    on_login(site, "-A", "vision")
    assert "the waste of 1 run is not counted yet" in site.err


def test_a_replaced_database_replaces_the_copies(site):
    site.store(run(account="vision", start=int(time.time()) - 2 * DAY))
    site.gpueff("collect")
    assert list(folder(site, "vision").glob("*.gz"))
    for path in site.root.glob("gpueff.db*"):
        path.unlink()
    site.gpueff("collect")
    assert not list(folder(site, "vision").glob("*.gz"))


@pytest.mark.parametrize("name", ["visoin", "../archive", "x" * 300])
def test_an_unknown_account_gets_one_line(site, name):
    site.store(run(account="vision"))
    publish(site)
    on_login(site, "-A", name, code=1)
    assert f"no account is called {name[:20]}" in site.err


def test_a_closed_site_lets_in_the_coordinators_and_those_above(site):
    (site.root / "shared" / "archive").chmod(0o711)
    site.store(run(account="vision"))
    write_program(site.root / "sacctmgr", "#!/bin/sh\necho 'science|daemon,left\nvision|bin'\n")
    publish(site)
    expected = {"science": {1}, "fold": {1}, "vision": {1, 2}, "secret": set()}
    assert {name: readers(folder(site, name)) for name in TREE} == expected
    write_program(site.root / "sacctmgr", "#!/bin/sh\nexit 1\n")
    publish(site)
    assert readers(folder(site, "vision").parent) == {1, 2}
    assert not any(folder(site, name).parent.stat().st_mode & 7 for name in TREE)
