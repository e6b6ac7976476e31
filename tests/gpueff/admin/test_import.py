"""`gpueff import`, against a mock Slurm with a long past."""

import contextlib
import json
import sqlite3
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.cli.main import main
from gpueff.model.job import Job
from gpueff.settings.recording import Slurm
from gpueff.slurm.past_jobs import PastJobs, Window
from gpueff.slurm.sacct import Row
from gpueff.store import imported
from gpueff.store.database import open_database, transaction
from gpueff.store.runs import save_run
from tests.rigs import past_slurm
from tests.rigs.builders import make_run

FIRST_END, HOUR = 1_700_000_000, 3600
PERIOD = ("-S", f"uts{FIRST_END}", "-E", f"uts{FIRST_END + 10 * HOUR}")


class Past:
    """Ten jobs, which end on the hour, and so on the edges of windows."""

    def __init__(self, home, capsys):
        self.home, self.capsys = home, capsys
        self.database = home / ".local/share/gpueff/gpueff.db"
        self.change()

    def change(self, **site):
        text = past_slurm.install(
            self.home / "bin", count=10, first_end=FIRST_END, gap_s=HOUR, **site
        )
        (self.home / "gpueff.toml").write_text(f'{text}[paths]\ndatabase = "{self.home}/site/db"\n')
        (self.home / "bin" / "calls").write_text("")

    def gpueff(self, *words):
        code = main([*map(str, words), "--config", str(self.home / "gpueff.toml")])
        return code, *self.capsys.readouterr()

    def query(self, text, path=None):
        with contextlib.closing(sqlite3.connect(path or self.database)) as db:
            return db.execute(text).fetchall()

    def windows(self):
        asked = [words for words, _ in past_slurm.calls(self.home / "bin") if "-S" in words]
        return [[int(w[w.index(flag) + 1][3:]) for flag in ("-S", "-E")] for w in asked]


@pytest.fixture
def past(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("gpueff.slurm.past_jobs._MAX_PAUSE_S", 0)
    monkeypatch.setattr("gpueff.admin.import_jobs.become_service_account", lambda _: None)
    return Past(tmp_path, capsys)


def test_each_kind_of_job_gets_what_is_known_of_it(past):
    code, out, err = past.gpueff("import", *PERIOD)
    assert (code, err) == (0, "")
    assert "Imported 10 GPU runs" in out
    columns = "name, source, used_gpu_hours, seen_util_pct, seen_mem_mib, probably_fits NOT NULL"
    assert past.query(f"SELECT {columns}, count(*) FROM runs GROUP BY 1, 2, 3, 4, 5, 6") == [
        ("busy-at-first", "slurm", None, 100, 3000, 0, 2),  # Its first step is before the window.
        ("gpueff", "comment", 1.0, 5, 3000, 0, 2),
        ("jobstats", "js1", 0.5, 5, 3000, 0, 2),
        ("no-peaks", "slurm", None, None, None, 0, 2),
        ("small", "slurm", None, 5, 3000, 1, 2),
    ]
    alike = "SELECT DISTINCT gpu_label, allocated_gpu_hours, wait_s FROM imported_run"
    assert past.query(alike) == [("A100 80GB", 2.0, past_slurm.WAIT_S)]
    for table in ("stored_run", "silent_node", "due_comment", "due_history", "judgement"):
        assert past.query(f"SELECT * FROM {table}") == []
    assert {stat.S_IMODE(file.stat().st_mode) for file in past.database.parent.iterdir()} == {0o600}
    for words, _ in past_slurm.calls(past.home / "bin"):
        assert words[0] == "sacct" or "show" in words
    report = json.loads(past.gpueff("report", *PERIOD, "--json")[1])
    assert (report["total"]["allocated_gpu_hours"], report["nodes"]) == (20, [])


@pytest.mark.parametrize("told", ["02:00:00", "UNLIMITED"])
def test_it_keeps_within_max_query_time_range_even_if_that_is_not_told(past, told):
    past.change(max_range_s=2 * HOUR, told_range=told)
    assert "Imported 10 GPU runs" in past.gpueff("import", *PERIOD)[1]
    refused = [window for window in past.windows() if window[1] - window[0] > 2 * HOUR]
    assert len(refused) == (1 if told == "UNLIMITED" else 0)


def test_it_goes_on_where_it_stopped(past):
    past.change(fails_before=FIRST_END + 3 * HOUR)
    code, _, err = past.gpueff("import", *PERIOD)
    assert (code, err.count("\n"), "again to go on" in err) == (1, 1, True)
    assert past.query("SELECT count(*) FROM runs") == [(5,)]
    past.change()
    assert "had 5 of them already" in past.gpueff("import", *PERIOD)[1]
    assert max(end for _, end in past.windows()) == FIRST_END + 5 * HOUR
    past.change()
    past.gpueff("import", *PERIOD)
    assert past.windows() == []
    past.gpueff("import", *PERIOD, "--again")
    assert past.windows()
    assert past.query("SELECT count(*) FROM runs") == [(10,)]


def test_a_recorded_run_wins_whichever_comes_first(past):
    def record(number):
        end = FIRST_END + (number - 1) * HOUR
        job = {"job_id": str(number), "job_id_raw": number, "cluster": "past", "end": end}
        with open_database(str(site), write=True) as db, transaction(db):
            save_run(db, make_run(start=end - past_slurm.ELAPSED_S, **job))

    site = past.home / "site" / "db"
    site.parent.mkdir()
    record(1)
    assert "stored them: 1 run." in past.gpueff("import", *PERIOD)[1]
    record(2)
    rows = past.query("SELECT job_id_raw, source = 'records' FROM runs ORDER BY 1", site)
    assert rows == [(number, number <= 2) for number in range(1, 11)]
    assert not past.database.exists()


def test_the_sites_usual_database_is_left_for_setup_to_make(past):
    (past.home / ".gpueff-prefix").touch()
    config = past.home / "gpueff.toml"
    config.write_text(config.read_text().partition("[paths]")[0])
    past.gpueff("import", *PERIOD)
    assert (past.database.exists(), (past.home / "gpueff.db").exists()) == (True, False)


def test_jobstats_comment_on_all_runs_of_a_requeued_job_counts_for_the_last(past, monkeypatch):
    rows = [
        Row(Job("past", "7", 7, start=end - 5, end=end), past_slurm.JOBSTATS) for end in (9, 19)
    ]
    monkeypatch.setattr("gpueff.slurm.past_jobs.rows_for_ids", lambda *_: rows)
    jobs = PastJobs(Slurm(bin_dir=str(past.home / "bin")), None)
    (batch,) = jobs.rows(Window(0, 20, raw_ids=[7]))
    assert [row.comment for row in batch] == ["", past_slurm.JOBSTATS]


def test_an_import_can_be_copied(past):
    past.gpueff("import", *PERIOD, "--dir", past.home / "mine")
    for count in ("10 runs", "0 runs"):
        assert f"Copied {count}" in past.gpueff("import", "--from", past.home / "mine")[1]
    for table in ("imported_run", "imported_window"):
        query = f"SELECT * FROM {table}"
        assert past.query(query) == past.query(query, past.home / "mine" / "gpueff.db")


def test_where_accounting_tracks_no_gpus_only_comments_tell(past):
    past.change(tracks_gpus=False)
    code, _, err = past.gpueff("import", "-S", f"uts{FIRST_END}", "-E", f"uts{FIRST_END + 1}")
    assert (code, "AccountingStorageTRES" in err) == (1, True)
    code, out, err = past.gpueff("import", *PERIOD)
    assert (code, "Imported 4 GPU runs" in out, "AccountingStorageTRES" in err) == (0, True, True)
    assert past.query("SELECT sum(allocated_gpu_hours), sum(used_gpu_hours) FROM runs") == [(8, 3)]


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["-S", "soon"],
        ["-S", "tomorrow"],
        [*PERIOD, "-M", "a,b"],
        [*PERIOD, "--dir", ""],
        [*PERIOD, "--dir", "{home}/gpueff.toml"],
        [*PERIOD, "--dir", "{home}/bad"],
        ["--from", "{home}/bad"],
        ["--from", "{home}/none"],
    ],
)
def test_bad_input_gets_one_line(past, words):
    (past.home / "bad").mkdir()
    (past.home / "bad" / "gpueff.db").write_text("no database" * 100)
    code, out, err = past.gpueff("import", *(word.format(home=past.home) for word in words))
    assert (code > 0, out, err.count("\n")) == (True, "", 1)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with open_database(str(tmp_path_factory.mktemp("windows") / "db"), write=True) as db:
        yield db


SPANS = st.lists(st.integers(0, 30), min_size=2, max_size=2, unique=True).map(sorted)


@given(windows=st.lists(SPANS, max_size=5), period=SPANS)
def test_the_unread_periods_are_exactly_what_no_window_covers(db, windows, period):
    db.execute("BEGIN")
    for window in windows:
        imported.note_window(db, "past", *window)
    gaps = imported.unread_periods(db, "past", *period)
    db.execute("ROLLBACK")
    unread = set(range(*period)).difference(*(range(*window) for window in windows))
    assert [second for gap in gaps for second in range(*gap)] == sorted(unread)


def test_a_database_of_ones_own_has_no_write_ahead_log_since_homes_are_on_nfs(past):
    for command in ("import", "report"):
        assert past.gpueff(command, *PERIOD)[0] == 0
        assert past.query("PRAGMA journal_mode") == [("delete",)]
        assert not list(past.database.parent.glob("*-shm"))


def test_the_summary_counts_only_the_cluster_that_was_read(past):
    past.gpueff("import", *PERIOD)
    with open_database(str(past.database), write=True) as db:
        db.execute("UPDATE imported_run SET cluster = 'other'")
    out = past.gpueff("import", *PERIOD, "--again")[1]
    assert "Imported 10 GPU runs" in out
    assert "earlier import" not in out


def test_a_report_writes_nothing_beside_another_users_import(past, monkeypatch):
    past.gpueff("import", *PERIOD)
    seal = past.database.with_name("gpueff.db.seal")
    seal.unlink()
    monkeypatch.setattr("os.geteuid", lambda: past.database.stat().st_uid + 1)
    code, out, _ = past.gpueff("report", *PERIOD, "--dir", past.database.parent)
    assert (code, "10 runs held" in out, seal.exists()) == (0, True, False)
