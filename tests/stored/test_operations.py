"""Backups, retention, forgetting and narrowed reports work on the databases of earlier releases."""

import json
import time

import pytest

from gpueff.admin import report
from gpueff.collector.retention import drop_old_timelines
from gpueff.spool.creation import make_shared_directory
from gpueff.store.database import open_database
from tests.reports.site.stored_site import StoredSite
from tests.stored.test_upgrade import load_sample


@pytest.fixture(params=["format-1", "format-2"])
def site(request, tmp_path):
    (tmp_path / "site").mkdir()
    site = StoredSite(tmp_path / "site")
    for path in site.root.glob("gpueff.db*"):
        path.unlink()
    load_sample(site.settings.paths.database, request.param)
    make_shared_directory(site.settings)
    return site


def reported(site, *words):
    assert site.gpueff("report", "-S", "2026-09-01", "-E", "2026-10-01", "--json", *words) == 0
    return json.loads(site.out)


def test_a_backup_has_the_runs(site, tmp_path):
    assert site.gpueff("backup", tmp_path / "copy") == 0, site.err
    with open_database(str(tmp_path / "copy"), write=True) as db:
        assert [row["user"] for row in db.execute("SELECT user FROM runs")] == ["alice"]


def test_a_reader_who_cannot_migrate_can_narrow_a_report(site, monkeypatch):
    monkeypatch.setattr(report, "is_writable", lambda _: False)
    assert reported(site, "-A", "physics", "-u", "alice")["total"]["runs"] == 1
    assert reported(site, "-A", "biology")["total"]["runs"] == 0


def test_retention_keeps_the_totals(site):
    before = reported(site)["total"]
    site.configure("[collector]\ntimeline_days = 30\n")
    with site.open() as db:
        drop_old_timelines(db, site.settings, 60, time.time() + 100 * 86400)
    assert site.rows("SELECT count(*) FROM stored_record") == [(0,)]
    assert reported(site)["total"] == before


def test_forgetting_leaves_the_name_in_no_file(site):
    assert site.gpueff("forget", "alice", "--yes") == 0, site.err
    files = [path for path in site.root.rglob("*") if path.is_file()]
    assert [path for path in files if b"alice" in path.read_bytes()] == []
    assert reported(site)["total"]["runs"] == 1
