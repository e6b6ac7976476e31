"""Long lists and large arrays read the same whole, in parts, and from the collector's files."""

import json
import time
from dataclasses import replace

import pytest

from gpueff.admin import long_lists
from gpueff.advice.judge import totals_of
from gpueff.advice.saved_totals import SavedTotals, restored, saved
from gpueff.cli import jobs
from gpueff.cli.main import main
from gpueff.model.codec import decode, encode
from gpueff.model.void import Void
from gpueff.query import arrays, lookup, recent
from gpueff.settings.load import settings_from
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.workloads import cache_names, cache_path
from gpueff.standalone.demo.month import month, month_inventory
from gpueff.store.database import open_database
from tests.rigs.busy_user import FIRST_ID, UID, USER, BusySite, many_runs

LIST, REPORT = ("-u", USER), (str(FIRST_ID),)


@pytest.fixture
def site(tmp_path):
    return BusySite(tmp_path)


@pytest.fixture
def shown(site, monkeypatch, capsys):
    """Runs a command, and returns its output and how many archived runs it opened."""
    opened, archived_run = [], SharedDirectory.archived_run

    def counting(self, job):
        opened.append(job.job_id)
        return archived_run(self, job)

    def run(*words, at_once=8, short_list=None):
        for module in (long_lists, jobs, arrays, lookup, recent):
            monkeypatch.setattr(module, "RUNS_AT_ONCE", at_once)
        for module in (long_lists, recent):
            monkeypatch.setattr(module, "SHORT_LIST", short_list or at_once)
        opened.clear()
        assert main([*words, "--config", str(site.config)]) == 0
        return capsys.readouterr().out, len(set(opened))

    monkeypatch.setattr(SharedDirectory, "archived_run", counting)
    return run


def same_in_all_ways(site, shown, *words):
    """The output, and how many runs it takes with the collector's files."""
    whole, _ = shown(*words, at_once=1000)
    assert shown(*words)[0] == whole
    site.renew()
    text, opened = shown(*words)
    assert text == whole
    return text, opened


def test_an_array_with_tasks_of_every_kind(site, shown):
    runs = list(many_runs(40, is_array=True))
    runs[20].job.state = "CANCELLED"
    site.store(runs[:37])
    lost, running, queued = (run.job for run in runs[37:])
    running = replace(running, state="RUNNING", end=None)
    queued = replace(queued, job_id=f"{FIRST_ID}_[39-50]", state="PENDING", nodes=[])
    site.account([lost, running, replace(queued, start=None, end=None, elapsed_s=0)])
    text, opened = same_in_all_ways(site, shown, *REPORT)
    assert "37 COMPLETED, 12 PENDING, 1 CANCELLED, 1 RUNNING" in text
    assert "Not measured: 2 of 39 runs." in text
    assert opened < 8
    text, opened = same_in_all_ways(site, shown, *LIST)
    assert "39 tasks" in text
    assert opened < 8


def test_tasks_that_end_later_are_added_to_the_sums(site, shown):
    runs = list(many_runs(30, is_array=True))
    site.store(runs[:20])
    assert "#SBATCH" in same_in_all_ways(site, shown, *REPORT)[0]
    site.store(runs[20:])
    assert shown(*REPORT)[1] == 10 + 2
    assert same_in_all_ways(site, shown, *REPORT)[1] == 2


def test_a_list_of_some_tasks_does_not_take_the_sums_of_all(site, shown):
    site.store(many_runs(30, is_array=True))
    same_in_all_ways(site, shown, *LIST)
    del site.jobs[:10]
    site.account([])
    assert "20 tasks" in same_in_all_ways(site, shown, *LIST)[0]


def test_a_long_list_opens_no_run(site, shown):
    site.store(many_runs(30, is_array=False))
    text, opened = same_in_all_ways(site, shown, *LIST)
    assert ("Total: 30 jobs" in text, opened) == (True, 0)
    assert "Total: 9 jobs" in shown(*LIST, "--name", "train[123].sh")[0]
    runs = json.loads(shown(*LIST, "--json")[0])["runs"]
    assert [run["job_id_raw"] for run in runs] == list(range(FIRST_ID, FIRST_ID + 30))


@pytest.mark.parametrize("is_array", [True, False])
def test_lines_are_saved_before_a_list_needs_parts(site, shown, is_array):
    site.store(many_runs(12, is_array))
    text, opened = shown(*LIST, at_once=20, short_list=10)
    assert opened == 12
    site.renew()
    assert shown(*LIST, at_once=20, short_list=10) == (text, 0)


@pytest.mark.parametrize(("is_array", "words"), [(True, REPORT), (False, LIST)])
def test_a_void_and_new_settings_count_at_once(site, shown, is_array, words):
    site.store(many_runs(20, is_array))
    plain, _ = same_in_all_ways(site, shown, *words)
    void = Void("bad node", "root", 0, job_id=site.jobs[13].job_id, uid=UID)
    SharedDirectory(site.settings).publish_voids([void], UID)
    voided, _ = same_in_all_ways(site, shown, *words)
    site.config.write_text(site.config.read_text() + "[advice]\nmin_elapsed_s = 1000000\n")
    assert len({plain, voided, same_in_all_ways(site, shown, *words)[0]}) == 3
    assert len(cache_names(site.settings, UID)) == 1 + is_array


def test_damaged_files_only_cost_time_and_old_ones_go(site, shown):
    site.store(many_runs(20, is_array=True))
    text, _ = same_in_all_ways(site, shown, *LIST)
    for name in cache_names(site.settings, UID):
        with open(cache_path(site.settings, UID, name), "r+") as file:
            file.truncate(9)
    assert shown(*LIST) == (text, 20)
    with open_database(site.settings.paths.database, write=True) as db:
        db.execute("DELETE FROM bookmark")
        long_lists.renew_long_lists(db, site.settings, time.time() + 40 * 86400)
    assert cache_names(site.settings, UID) == []


def test_a_running_job_needs_no_call_after_the_first_two(site, shown, monkeypatch):
    (run,) = many_runs(1, is_array=False)
    site.account([replace(run.job, state="RUNNING", end=None)])
    record = replace(run.records[0], cluster=run.job.cluster, ended_by=None)
    SharedDirectory(site.settings).publish_live(record, encode(record))
    with monkeypatch.context() as patch:
        patch.setattr(lookup, "_seems_to_run", lambda *_: False)
        in_turn, _ = shown(*REPORT, "--json")
    monkeypatch.delattr(lookup.accounting, "rows_for_ids")
    (entry,) = json.loads(shown(*REPORT, "--json")[0])["runs"]
    assert (entry["qos"], entry["gpu_count"], entry["status"]) == ("normal", 1, "recorded")
    assert [entry] == json.loads(in_turn)["runs"]


def test_saved_totals_lose_nothing():
    inventory, settings = month_inventory(), settings_from({})
    runs = [run for run in month(int(time.time())) if run.records]
    for run in {run.job.name: run for run in runs}.values():
        totals = totals_of([run], inventory, settings)
        data = decode(SavedTotals, encode(saved(totals)))
        again = restored(data, inventory, settings.advice)
        assert {name: getattr(again, name) for name in vars(totals)} == vars(totals)
