"""A database of format 1 is migrated, and its figures are computed anew from its records."""

import contextlib
import sqlite3
import time
from pathlib import Path

import pytest

from gpueff.collector.verdicts import judged_period
from gpueff.store import recompute as recomputing
from gpueff.store.comments import due_runs
from gpueff.store.database import FORMAT, StoreError, open_database, transaction
from gpueff.store.recompute import recompute
from gpueff.store.runs import save_run
from gpueff.store.totals import COPY
from tests.reports.site.stored_site import StoredSite
from tests.rigs.builders import make_gpu, make_run

SAMPLES = Path(__file__).parent


def load_sample(path, name, more=""):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript((SAMPLES / name / "database.sql").read_text() + more)
    return str(path)


def test_an_upgraded_database_has_what_the_newest_sample_has(tmp_path):
    """So a change of the schema needs a new format."""

    def schema(name):
        with open_database(load_sample(tmp_path / name, name), write=True) as db:
            assert db.execute("PRAGMA user_version").fetchone()[0] == FORMAT
            return {tuple(row) for row in db.execute("SELECT name, sql FROM sqlite_master")}

    upgraded, newest = schema("format-1"), schema(f"format-{FORMAT}")
    assert newest <= upgraded
    # The collector drops these once it has moved the mail out.
    assert all("mail" in name or "idle_" in name for name, _ in upgraded - newest)


def test_a_migration_that_fails_leaves_the_old_format_whole(tmp_path):
    path = load_sample(tmp_path / "db", "format-1", "DROP VIEW missing_records")  # Needed last.
    with pytest.raises(StoreError, match="missing_records"), open_database(path, write=True):
        pass
    with open_database(path) as db:
        names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        assert db.execute("PRAGMA user_version").fetchone()[0] == 1
        assert ("runs" in names, "due_source" in names) == (True, False)


@pytest.mark.parametrize(
    ("label", "card"), [("A100 80GB 1g.10gb slice", "A100 80GB"), ("A100 slice", "A100")]
)
def test_a_slices_cached_verdict_gets_its_card(tmp_path, label, card):
    path = load_sample(tmp_path / "db", "format-1", f"UPDATE judgement SET gpu_label = '{label}'")
    with open_database(path, write=True) as db:
        assert db.execute("SELECT gpu_card FROM judgement").fetchone()[0] == card


def test_a_report_that_may_not_migrate_judges_in_its_copy(tmp_path):
    with open_database(load_sample(tmp_path / "old.db", "format-1")) as db:
        judged_period(db, StoredSite(tmp_path).settings, 0, 2**32)
        assert db.execute(f"SELECT gpu_card FROM {COPY}").fetchone()[0] == "A100 80GB"


def test_a_reader_needs_no_migration(tmp_path):
    with open_database(load_sample(tmp_path / "db", "format-1")) as db:
        assert db.execute("SELECT job_id FROM runs").fetchone()[0] == "41"


def test_a_report_computes_its_periods_figures_and_hours_anew(tmp_path):
    site = StoredSite(tmp_path)
    for path in tmp_path.glob("gpueff.db*"):
        path.unlink()
    wrong = """UPDATE stored_run SET util_pct = 1; UPDATE stored_gpu SET util_pct = 1;
        UPDATE judgement SET generation = 1, used_gpu_hours = 9"""
    load_sample(site.settings.paths.database, "format-1", wrong)
    site.report()
    query = "SELECT runs.util_pct, run_gpus.util_pct, used_gpu_hours FROM runs, run_gpus"
    assert site.rows(query) == [pytest.approx((12.77, 12.77, 120 / 3600), rel=0.001)]


def test_a_pass_does_the_newest_first_and_renews_only_recent_comments(tmp_path, monkeypatch):
    monkeypatch.setattr(recomputing, "_RUNS_PER_SAVE", 2)
    now = int(time.time())
    with open_database(str(tmp_path / "db"), write=True) as db:
        with transaction(db):
            for days in (30, 2, 1):
                gpu = make_gpu((60, 90, 1))
                save_run(db, make_run(gpu, job_id_raw=days, start=now - days * 86400))
        db.execute("UPDATE stored_run SET util_pct = 36")
        db.execute("INSERT INTO due_figures SELECT id FROM stored_run")
        figures = []
        for _ in range(2):
            recompute(db, budget_s=0)
            figures.append([row[0] for row in db.execute("SELECT util_pct FROM runs ORDER BY end")])
        assert figures == [[36, 90, 90], [90, 90, 90]]
        assert {run.job.job_id for run in due_runs(db, 0, 10).values()} == {"1", "2"}
