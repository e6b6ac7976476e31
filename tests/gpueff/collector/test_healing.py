"""Whatever happens to the database, the next pass makes it agree with the shared directory."""

import contextlib
import os
import random
import shutil
import sqlite3
import stat
import time
from dataclasses import replace
from pathlib import Path

import pytest

from gpueff.admin.database import open_as_admin
from gpueff.base.errors import GpueffError
from gpueff.collector import healing
from gpueff.collector.collect import collect
from gpueff.collector.merge import Merger
from gpueff.model.run import Run
from gpueff.model.void import Void
from gpueff.settings.load import settings_from
from gpueff.spool.collector_host import claim_role
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import DamagedError, connect, open_database, transaction
from gpueff.store.runs import load_run, select_runs
from gpueff.store.voids import add_void, load_voids, remove_void
from tests.rigs.bad_disk import unreadable
from tests.rigs.builders import make_gpu, make_run
from tests.rigs.lab.install import write_program

DAY_S = 86400
NOW = int(time.time())
GPU = make_gpu((60, 10, 1))


@pytest.fixture(autouse=True)
def no_survey(monkeypatch):
    monkeypatch.setattr("gpueff.collector.collect.publish_inventory", lambda *_: None)


class Site:
    """Slurm knows no job, so that only the shared directory can bring one back."""

    def __init__(self, home):
        for name in ("inbox", "live", "archive", "rejected"):
            (home / "shared" / name).mkdir(parents=True)
        write_program(home / "sacct", "#!/bin/sh\n")
        sections = {
            "paths": {"shared_dir": "shared"},
            "slurm": {"bin_dir": str(home)},
            "service": {"access": "closed", "account": "no-such-account"},
            "comment": {"format": "off"},
        }
        self.settings = settings_from(sections, str(home))
        self.path, self.backup = Path(self.settings.paths.database), home / "backup"
        self.shared = SharedDirectory(self.settings)
        self.shared.publish("inventory.json", b"{}")
        self.collect()

    def collect(self):
        return collect(self.settings, lambda *_: None)

    def add(self, *job_ids, age_s=3600):
        runs = [make_run(GPU, job_id_raw=each, start=NOW - age_s) for each in job_ids]
        self.store(*runs)
        return runs

    def store(self, *runs):
        with open_database(str(self.path), write=True) as db:
            Merger(self.settings, db, SharedDirectory(self.settings), NOW).store(runs)
        assert self.collect().problems == []

    def void(self, *, undo=False, **what):
        with open_as_admin(self.settings, "void") as db, transaction(db):
            void = load_voids(db)[0] if undo else Void("why", "root", NOW, **what)
            (remove_void if undo else add_void)(db, void)
            self.shared.publish_voids(load_voids(db), void.uid)

    def back_up(self):
        with connect(self.path, "mode=ro") as db, connect(self.backup, "mode=rwc") as copy:
            db.backup(copy)

    def content(self):
        with open_database(str(self.path)) as db:
            return [run for _, run in select_runs(db, "1 ORDER BY job_id_raw")], load_voids(db)

    def overwrite(self, offset, content):
        with open(self.path, "r+b") as stream:
            stream.seek(offset)
            stream.write(content)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def restore_machine(site):
    """As a virtual machine's snapshot does, which also brings back the seal."""
    shutil.copy(site.backup, site.path)
    Path(f"{site.path}.seal").write_bytes(b"")


MISHAPS = {
    "deleted": lambda site: site.path.unlink(),
    "all deleted": lambda site: [each.unlink() for each in site.path.parent.glob("gpueff.db*")],
    "copied over": lambda site: shutil.copy(site.backup, site.path),
    "moved over": lambda site: site.backup.rename(site.path),
    "machine restored": restore_machine,
    "emptied": lambda site: os.truncate(site.path, 0),
    "cut short": lambda site: os.truncate(site.path, 30_000),
    "no header": lambda site: site.overwrite(0, b"junk" * 100),
    "pages damaged": lambda site: site.overwrite(3 * 4096, random.Random(1).randbytes(12 * 4096)),
}


@pytest.mark.parametrize("mishap", MISHAPS)
@pytest.mark.parametrize("has_reader", [False, True], ids=["alone", "beside a reader"])
def test_runs_voids_and_their_undoing_come_back(site, mishap, has_reader):
    partly = make_run(GPU, job_id_raw=1, start=NOW - 3600, nodes=["n1", "n2"], gpu_count=2)
    site.store(partly)
    site.void(job_id="1", uid=2001)
    site.back_up()
    with contextlib.ExitStack() as stack:
        if has_reader:  # It keeps what follows in the log, which must not be laid over the backup.
            reader = stack.enter_context(connect(site.path, "mode=ro"))
            reader.executescript("BEGIN; SELECT * FROM runs")
        site.store(Run(partly.job, [*partly.records, replace(partly.records[0], node="n2")]))
        site.add(2, 3, 5000)
        site.void(undo=True)
        site.void(nodes=["n1"])
        site.void(job_id="2", uid=2001)
        before = site.content()
        assert bool(os.path.getsize(f"{site.path}-wal")) == has_reader
    first_pass = site.collect().first_pass if not has_reader else None
    MISHAPS[mishap](site)
    status = site.collect()
    assert (status.problems, status.catching_up) == ([], False)
    assert first_pass in (None, status.first_pass)
    assert site.content() == before
    assert [len(part) for part in before] == [4, 2]
    for path in site.path.parent.glob("gpueff.db*"):
        assert not path.stat().st_mode & stat.S_IRWXO, path


def test_an_ordinary_pass_does_not_read_the_archive(site):
    (run,) = site.add(1)
    with unreadable(f"1-{run.job.start}.json"):
        assert site.collect().problems == []


def test_a_refill_goes_on_over_passes_and_past_a_file_that_cannot_be_read(site, monkeypatch):
    runs = site.add(1, 2, 3, 1000)
    monkeypatch.setattr(healing, "_BUDGET_S", 0)
    monkeypatch.setattr(healing, "_RUNS_PER_SAVE", 2)
    site.path.unlink()
    with unreadable(f"2-{runs[1].job.start}.json"):
        passes = [site.collect() for _ in range(4)]
    assert [each.restored for each in passes] == [1, 1, 1, 0]
    assert [each.catching_up for each in passes] == [True, True, True, False]
    assert "Input/output error" in passes[-1].problems[0]
    assert (site.collect().problems, site.content()[0]) == ([], runs)


def test_runs_that_have_left_the_archive_are_saved_from_a_damaged_database(site):
    site.settings.collector.site_interval_s = 0
    old = site.add(1, 2, age_s=200 * DAY_S)
    assert site.shared.archived_run(old[0].job) is None
    with connect(site.path, "mode=ro") as db:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'stored_run'"
        (page,) = db.execute(query).fetchone()
    site.overwrite((page - 1) * 4096, b"\xff" * 4096)
    assert (site.collect().restored, site.content()[0]) == (2, old)
    (kept,) = site.path.parent.glob("*.damaged-*")
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600


def test_damage_that_only_a_report_meets_is_mended_by_the_next_pass(site):
    (run,) = site.add(1)
    with open_database(str(site.path), write=True) as db:
        db.execute("UPDATE stored_record SET body = x'00'")
    with pytest.raises(DamagedError), open_database(str(site.path), write=True) as db:
        load_run(db, run.job)
    site.collect()
    assert site.content()[0] == [run]


def test_a_void_made_before_the_healing_pass_loses_no_other(site):
    site.back_up()
    site.void(nodes=["n1"])
    shutil.copy(site.backup, site.path)
    site.void(nodes=["n2"])
    assert [(void.id, void.nodes) for void in site.shared.voids(None)] == [(1, ["n1"]), (2, ["n2"])]


def test_no_void_is_made_that_the_returning_mount_would_take_back(site):
    os.rename(site.shared.root, site.path.with_name("unmounted"))
    os.mkdir(site.shared.root)
    with pytest.raises(GpueffError, match="mount it"):
        site.void(nodes=["n1"])
    assert site.content()[1] == os.listdir(site.shared.root) == []


def test_a_lost_or_unreadable_file_of_voids_takes_none_back(site):
    site.void(nodes=["n1"])
    voids = site.content()[1]
    with unreadable("node-voids.json"):
        assert site.collect().problems
    os.remove(site.shared.path("node-voids.json"))
    site.collect()
    assert site.content()[1] == site.shared.voids(None) == voids


@pytest.mark.parametrize(("access", "mode"), [("closed", 0o640), ("open", 0o644)])
def test_each_pass_mends_the_modes(site, access, mode):
    site.settings.service.access = access
    site.path.unlink()
    site.collect()
    for path in site.path.parent.glob("gpueff.db*"):
        path.chmod(0o646 if access == "closed" else 0o640)
    os.chmod(site.shared.path("archive"), 0o755 if access == "closed" else 0o711)
    site.collect()
    modes = {
        path.name.removeprefix("gpueff.db"): stat.S_IMODE(path.stat().st_mode)
        for path in site.path.parent.glob("gpueff.db*")
    }
    assert modes == {"": mode, "-wal": mode, "-shm": mode, ".lock": 0o600, ".seal": 0o600}
    assert SharedDirectory(site.settings).is_open == (access == "open")


def test_a_step_names_a_lock_in_words(site):
    def locked(*_):
        raise sqlite3.OperationalError("database is locked")

    problems = collect(site.settings, locked).problems
    assert problems == [f"the database {site.path} is locked by another program"]


def test_only_the_host_with_the_role_collects_or_mails(site, monkeypatch):
    def call_host(name):
        monkeypatch.setattr(os, "uname", lambda: os.uname_result(("", name, "", "", "")))

    call_host("first.example.org")
    claim_role(site.settings)
    call_host("first")
    site.collect()
    for other in ("second", "first.example.com"):
        call_host(other)
        with pytest.raises(GpueffError, match=r"run on first\.example\.org.*--take-over"):
            site.collect()
        with pytest.raises(GpueffError, match="run on first"), open_as_admin(site.settings, "mail"):
            pass
