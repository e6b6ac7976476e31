"""Old runs lose their timelines, and nothing that happens later changes their totals."""

import json
import os
import re
import shutil
import sqlite3
import time
from dataclasses import replace
from pathlib import Path

import pytest

from gpueff.collector.merge import Merger
from gpueff.collector.retention import steady_time
from gpueff.spool.shared import SharedDirectory
from tests.reports.site.stored_site import DAY, HOUR, StoredSite, gpu, run, task, unrecorded
from tests.rigs.builders import make_gpu
from tests.rigs.lab.install import CHECKOUT, write_program

NOW = int(time.time())
OLD, RECENT = NOW - 200 * DAY, NOW - 2 * DAY
OLD_PERIOD = ("-S", OLD - DAY, "-E", OLD + 2 * DAY)
PAGE = (CHECKOUT / "docs/operations.md").read_text()
RETENTION = re.search(r"## Retention\n.*?```toml\n(.*?)```", PAGE, re.S)[1]
LONG_ARCHIVE = "archive_days = 999\n"


class Site(StoredSite):
    """Slurm answers, but knows no job."""

    def __init__(self, root):
        for name in ("inbox", "live", "rejected"):
            (root / "shared" / name).mkdir(parents=True)
        super().__init__(root)
        self.configure(f"[collector]\n{LONG_ARCHIVE}")

    def configure(self, text):
        super().configure(f'[comment]\nformat = "off"\n{text}')
        write_program(self.root / "sacct", "#!/bin/sh\n")

    def add(self, *runs):
        with self.open() as db:
            Merger(self.settings, db, SharedDirectory(self.settings), NOW).store(runs)
        self.collect()

    def collect(self):
        assert self.gpueff("collect") == 0, self.err

    def retain(self, more=""):
        self.configure(RETENTION + LONG_ARCHIVE + more)
        self.collect()

    def damage(self):
        ((page,),) = self.rows("SELECT rootpage FROM sqlite_master WHERE name = 'bookmark'")
        with open(self.settings.paths.database, "r+b") as stream:
            stream.seek((page - 1) * 4096)
            stream.write(bytes(4096))

    def with_records(self):
        query = "SELECT job_id FROM stored_run JOIN stored_record ON run_id = id ORDER BY 1"
        return [job_id for (job_id,) in self.rows(query)]

    def old_figures(self):
        assert self.gpueff("report", "--json", *OLD_PERIOD) == 0, self.err
        report = json.loads(self.out)
        del report["outcomes"]  # They are in the shared directory, for 400 days.
        old = f"WHERE end < {RECENT} ORDER BY job_id"
        views = ("runs", "run_gpus", "missing_records")
        return report, [[row[1:] for row in self.rows(f"SELECT * FROM {v} {old}")] for v in views]

    def job(self, job_id):
        assert self.gpueff(job_id, "--json") == 0, self.err
        return json.loads(self.out)["runs"][0]


@pytest.fixture(autouse=True)
def no_survey(monkeypatch):
    monkeypatch.setattr("gpueff.collector.collect.publish_inventory", lambda *_: None)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    idle_tail = make_gpu((2 * HOUR, 90, 78_000), (8 * HOUR, 0, 78_000))
    site.add(
        run(job_id_raw=1, start=OLD),
        run(gpu(10, mem_mib=4000), job_id_raw=2, start=OLD, name="small"),
        run(idle_tail, job_id_raw=3, start=OLD, name="tail"),
        run(gpu(90), gpu(0), job_id_raw=4, start=OLD, name="half"),
        unrecorded(job_id_raw=5, start=OLD, name="lost"),
        *(task(number, start=OLD, name="sweep") for number in range(3)),
        run(job_id_raw=9, start=RECENT),
    )
    return site


def archived(site):
    return sorted(path.name.partition("-")[0] for path in site.root.glob("shared/archive/*/*/*"))


def test_nothing_is_dropped_by_default(site):
    site.configure("")
    site.collect()
    assert len(site.with_records()) == 9


def test_timelines_go_and_totals_stay(site):
    before = site.old_figures()
    assert before[0]["total"]["wasted_gpu_hours"] > 40
    site.retain()
    assert site.with_records() == archived(site) == ["9"]
    assert site.old_figures() == before


def test_new_rules_change_only_the_runs_that_can_be_judged_again(site):
    site.retain()
    before = site.old_figures()
    site.configure(RETENTION + "[advice]\nmin_elapsed_s = 999999\n")
    assert site.old_figures() == before
    site.collect()
    assert site.old_figures() == before
    assert site.rows("SELECT finding FROM runs WHERE job_id = '9'") == [("too-little-data",)]


def test_a_run_is_judged_before_its_record_goes(site):
    site.retain()
    site.store(run(job_id_raw=20, start=OLD), *(task(n, start=OLD, name="x") for n in (5, 6)))
    site.collect()
    assert site.with_records() == ["9"]
    late = "SELECT finding, wasted_gpu_hours FROM runs WHERE job_id IN ('20', '200_5', '200_6')"
    assert site.rows(late) == [("unused", pytest.approx(10))] * 3


def test_an_array_waits_for_its_last_task(site):
    site.add(task(3, start=RECENT, name="sweep"))
    site.retain()
    assert site.with_records() == ["200_0", "200_1", "200_2", "200_3", "9"]
    site.configure("[collector]\ntimeline_days = 1\n")
    site.collect()
    assert site.with_records() == []


@pytest.mark.parametrize("error_s", [3650 * DAY, -3650 * DAY])
def test_a_clock_that_jumps_drops_no_timeline_before_its_time(site, monkeypatch, error_s):
    site.retain()
    for later_s in (error_s, error_s + HOUR, 2 * HOUR):
        monkeypatch.setattr(time, "time", lambda later_s=later_s: NOW + later_s)
        site.collect()
        assert site.with_records() == archived(site) == ["9"]
    site.configure("[collector]\ntimeline_days = 1\n")
    site.collect()
    assert site.with_records() == []


def test_ageing_catches_up_after_a_long_pause_of_the_collector(tmp_path):
    with Site(tmp_path).open() as db:
        steady_time(db, NOW)
        behind = [NOW + day * DAY - steady_time(db, NOW + day * DAY) for day in range(5, 11)]
    assert behind == [3 * DAY, 2 * DAY, DAY, 0, 0, 0]


def test_a_run_without_a_record_has_one_finding_everywhere(site):
    tasks = [task(number, start=RECENT, name="sweep") for number in range(3, 12)]
    site.add(*(replace(each, records=[]) for each in tasks))
    assert site.gpueff("report", "-S", OLD - DAY) == 0, site.err
    findings = dict(site.rows("SELECT job_id, finding FROM runs"))
    assert findings["5"] == findings["200_3"] == "too-little-data"
    assert findings["200_0"] == site.job("200")["findings"][0]["code"] == "unused"


def test_a_late_record_and_a_void_leave_it_alone(site):
    site.retain()
    before = site.old_figures()
    site.add(run(gpu(99), job_id_raw=4, start=OLD))
    assert site.gpueff("void", "1", "--reason", "broken") == 0, site.err
    assert "covers 0 runs" in site.out
    assert "their verdicts stay" in site.err
    site.collect()
    assert site.old_figures() == before
    assert site.rows("SELECT * FROM due_comment") == site.rows("SELECT * FROM due_history") == []


def test_healing_from_an_older_archive_does_not_bring_timelines_back(site):
    shutil.copytree(site.root / "shared/archive", site.root / "older")
    site.retain()
    before = site.old_figures()
    shutil.copytree(site.root / "older", site.root / "shared/archive", dirs_exist_ok=True)
    assert site.gpueff("backup", site.root / "backup") == 0
    os.replace(site.root / "backup", site.settings.paths.database)
    site.collect()
    assert "back into" not in site.out
    assert site.with_records() == archived(site) == ["9"]
    assert site.old_figures() == before


def test_a_damaged_database_gives_up_its_totals(site):
    site.retain()
    before = site.old_figures()
    site.damage()
    site.collect()
    assert "Read 9 runs back" in site.out
    assert site.with_records() == ["9"]
    assert site.old_figures() == before


@pytest.mark.parametrize("job_id", [1, 3, 4, "200_1"])
def test_a_jobs_report_keeps_its_totals_and_its_finding(site, job_id):
    before = site.job(job_id)
    site.retain()
    after = site.job(job_id)
    for key in ("user", "name", "util_pct", "mem_peak_mib", "gpu_count", "coverage_pct"):
        assert after[key] == before[key]
    assert after["findings"][0]["code"] == before["findings"][0]["code"]
    assert site.gpueff(job_id) == 0
    assert not set("▁▂▃▄▅▆▇█") & set(site.out)


def test_the_file_shrinks_after_a_backlog(tmp_path):
    site, first = Site(tmp_path), run(gpu(50), start=OLD)
    first.records[0].driver = os.urandom(2000).hex()  # As large as a real, rough timeline.
    site.store(*(replace(first, job=replace(first.job, job_id_raw=n)) for n in range(250)))
    size = os.path.getsize(site.settings.paths.database)
    site.retain()
    assert site.with_records() == []
    assert os.path.getsize(site.settings.paths.database) < size / 3


def test_a_months_report_does_the_same_work_however_old_the_site_is(site, monkeypatch):
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: steps.append(1), 10)
        return db

    def work():
        steps.clear()
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            assert site.gpueff("report") == 0, site.err
        return len(steps)

    site.retain()
    young = work()
    throttled = replace(gpu(50), throttled_s=HOUR)
    for year in range(2, 5):
        start = NOW - 365 * DAY * year
        site.store(
            *(run(throttled, start=start + n, nodes=["n1", "n2"], gpu_count=2) for n in range(100))
        )
    site.collect()
    site.add(run(job_id_raw=9, start=RECENT))
    assert work() < young + 30  # Reading each old run would add 10 steps or more, so 300 in all.


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_forgotten_person_stays_out_of_a_backups_totals(site, is_damaged):
    site.retain()
    wasted = "SELECT count(*), total(wasted_gpu_hours) FROM runs"
    before = site.rows(wasted)
    assert site.gpueff("backup", site.root / "backup") == 0
    assert site.gpueff("forget", "alice", "--yes") == 0, site.err
    os.replace(site.root / "backup", site.settings.paths.database)
    if is_damaged:
        site.damage()
    site.collect()
    site.collect()
    assert site.rows(wasted) == before
    assert b"alice" not in Path(site.settings.paths.database).read_bytes()
