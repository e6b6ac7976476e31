"""The cache never shows a verdict that is out of date."""

import os
import pty
import subprocess
import sys
import time
from dataclasses import replace

from gpueff.collector.verdicts import Judge, judged_period, refresh_briefly, refresh_verdicts
from gpueff.reports.site.gather import site_report
from gpueff.store.verdicts import quiet_arrays
from tests.reports.site.stored_site import DAY, HOUR, gpu, inventory, run, task, unrecorded
from tests.rigs.bench.many_runs import make_site
from tests.rigs.builders import START

LENIENT = "[advice]\nmin_elapsed_s = 100000"
CURRENT = "SELECT code, wasted_gpu_hours FROM verdict ORDER BY run_id"


def refreshed(site, *period):
    with site.open() as db:
        refresh_verdicts(db, site.settings, *period)
    return site.rows(CURRENT)


def records_read(db):
    """Gives a list that grows by the number of runs in each read of their records."""
    counts = []

    def note(statement):
        if "stored_record" in statement:
            counts.append(statement.partition("IN (")[2].count(",") + 1)

    db.set_trace_callback(note)
    return counts


def test_a_run_is_judged_once(site):
    site.store(run(), run(gpu(90)))
    with site.open() as db:
        read = records_read(db)
        refresh_briefly(db, site.settings, 60, time.time())
        refresh_briefly(db, site.settings, 60, time.time())
        refresh_verdicts(db, site.settings)
    assert sum(read) == 2
    assert site.rows(CURRENT) == [("unused", 10), (None, 0)]


def test_a_late_record_outdates_the_verdict(site):
    site.store(unrecorded(job_id_raw=5))
    assert refreshed(site) == [("too-little-data", 0)]
    site.store(run(job_id_raw=5))
    assert site.rows(CURRENT) == []
    assert site.rows("SELECT judged, finding, wasted_gpu_hours FROM runs") == [(0, None, None)]
    assert refreshed(site) == [("unused", 10)]


def test_new_thresholds_apply_at_once(site):
    site.store(run(), run(start=START - 39 * DAY))
    assert len(refreshed(site)) == 2
    site.configure(LENIENT)
    assert site.report()["total"]["wasted_gpu_hours"] == 0
    # A run before both periods keeps its hours, and has no verdict until one is needed.
    rows = site.rows("SELECT finding, allocated_gpu_hours FROM runs ORDER BY run_id")
    assert rows == [("too-little-data", 10), (None, 10)]
    with site.open() as db:
        refresh_briefly(db, site.settings, 60, time.time())
    assert site.rows(CURRENT) == [("too-little-data", 0)] * 2


def test_a_new_gpu_type_changes_verdicts_and_a_new_wait_does_not(site):
    site.store(run(gpu(10, mem_mib=4096)))
    whole_cards_only = replace(inventory(), types=inventory().types[1:])
    site.publish(whole_cards_only)
    assert refreshed(site) == [("low-use", 9)]
    site.publish(inventory())
    assert refreshed(site) == [("too-large", 9)]
    busier = replace(inventory(), time=START)
    busier.types[0].offers[0].wait_s, busier.types[0].free = 9000, 0
    site.publish(busier)
    site.configure("[notify]\nmin_wasted_gpu_hours = 7")
    with site.open() as db:
        read = records_read(db)
        refresh_verdicts(db, site.settings)
    assert read == []


def test_short_tasks_are_judged_together(site):
    site.store(*(task(number, gpu(0, 0.1)) for number in range(20)))
    assert {code for code, _ in refreshed(site)} == {"unused"}
    assert site.report()["total"]["wasted_gpu_hours"] == 2


def test_a_new_task_outdates_its_array_even_from_outside_the_period(site):
    site.store(task(0), run())
    assert refreshed(site) == [("unused", 10)] * 2
    site.store(task(1, gpu(95, 200), start=START + 40 * DAY))
    assert len(site.rows(CURRENT)) == 1
    assert len(refreshed(site, START, START + DAY)) == 3


def test_another_users_array_with_the_same_id_is_apart(site):
    site.store(task(0), task(1, gpu(95), user="bob", uid=2002, start=START + DAY))
    assert refreshed(site) == [("unused", 10), (None, 0)]


def test_a_growing_array_costs_the_collector_linear_work(site):
    with site.open() as db:
        read = records_read(db)
        for minute in range(60):
            start = START + 60 * minute
            site.store(*(task(5 * minute + i, gpu(0, 1), start=start) for i in range(5)))
            refresh_briefly(db, site.settings, 60, now=start + HOUR + 30)
        assert site.rows("SELECT total(allocated_gpu_hours) FROM runs") == [(300,)]
        refresh_briefly(db, site.settings, 60, now=START + DAY)
    assert site.rows(CURRENT) == [("unused", 1)] * 300
    assert sum(read) <= 3 * 300


def test_the_collector_sizes_an_array_by_all_its_tasks(site):
    site.store(*(task(number) for number in range(3)))
    with site.open() as db:
        db.execute("UPDATE judgement SET generation = 0 WHERE run_id = 1")
        sizes = [[each.size for each in quiet_arrays(db, START + DAY, 6, most)] for most in (2, 3)]
    assert sizes == [[], [3]]


def test_a_pass_without_time_leaves_the_work_to_the_next(site):
    site.store(run())
    with site.open() as db:
        refresh_briefly(db, site.settings, 0, now=START)
        assert site.rows(CURRENT) == []
        refresh_briefly(db, site.settings, 60, now=START)
    assert site.rows(CURRENT) == [("unused", 10)]


def test_a_run_that_changes_while_it_is_judged_stays_due(site):
    site.store(unrecorded(job_id_raw=5))
    late = [run(job_id_raw=5)]
    with site.open() as db:
        Judge(db, site.settings, adopt=True)
        # The collector gets in just before the verdict is saved, which also shows it unblocked.
        db.set_trace_callback(lambda sql: "BEGIN" in sql and late and site.store(late.pop()))
        refresh_verdicts(db, site.settings)
    assert (late, site.rows(CURRENT)) == ([], [])
    assert refreshed(site) == [("unused", 10)]


def test_a_reader_who_cannot_write_gets_the_same_report(site):
    site.store(run(), task(0), task(1, start=START - 9 * DAY), run(gpu(10, mem_mib=4096)))
    for change in ("", LENIENT):
        site.configure(change)
        with site.open(write=False) as db:
            unsaved = site_report(
                db, site.settings, judged_period(db, site.settings, START, START + DAY)
            )
        refreshed(site)
        with site.open(write=False) as db:
            assert (
                site_report(db, site.settings, judged_period(db, site.settings, START, START + DAY))
                == unsaved
            )
        assert unsaved.total.wasted == (0 if change else 29)


def test_long_judging_shows_progress_on_a_terminal(tmp_path):
    config = make_site(tmp_path, 2500)
    config.write_text(config.read_text() + LENIENT)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "gpueff", "report", "--config", config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, text=True) as process:
        assert "2,500 runs held" in process.stdout.read()
    os.set_blocking(ours, False)
    assert b"Judging runs: 0 of 2,500" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_new_prices_judge_nothing_again(site):
    site.store(run())
    with site.open() as db:
        refresh_verdicts(db, site.settings)
        site.configure('[cost]\ngpu_hour = 2\ncurrency = "EUR"\nco2_g_per_kwh = 250')
        read = records_read(db)
        refresh_verdicts(db, site.settings)
    assert read == []
