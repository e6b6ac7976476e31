"""The collector keeps each workload's history, and the cached verdicts follow it."""

import itertools
import os
import stat
import struct
from pathlib import Path

import pytest

from gpueff.base.errors import GpueffError
from gpueff.collector import histories, pruning
from gpueff.collector.healing import Refill, notice_gap
from gpueff.collector.merge import Merger
from gpueff.collector.verdicts import Judge, refresh_briefly
from gpueff.model.void import Void
from gpueff.model.workload import script_workload, workload_of
from gpueff.query.judged import judge_jobs
from gpueff.reports.job.submission_note import submission_note
from gpueff.spool import workloads
from gpueff.spool.permissions import set_access
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import transaction
from gpueff.store.recompute import recompute
from gpueff.store.voids import add_void, load_voids, remove_void
from tests.reports.site.stored_site import DAY, HOUR, SLICE, StoredSite, run
from tests.rigs.builders import START, make_gpu
from tests.stored.test_upgrade import load_sample

ALICE, NOW = 2001, START + 10 * DAY
TRAIN = script_workload("lab", ALICE, "/home/alice/train.sh")
LIGHT, IDLE = make_gpu((6 * HOUR, 10, 4096)), make_gpu((540, 0, 0))


class Site(StoredSite):
    def __init__(self, root):
        super().__init__(root)
        self.starts = itertools.count(START, 7 * HOUR)
        self.note = Path(workloads.note_path(self.settings, ALICE, TRAIN.key))
        self.file = Path(workloads.history_path(self.settings, ALICE, TRAIN.key))

    def run(self, gpu=LIGHT, **job):
        return run(gpu, **{"workload": TRAIN, "start": next(self.starts), **job})

    def failure_on_slice(self):
        full = make_gpu((120, None, 9700), **SLICE)
        return self.run(full, state="FAILED", partition="mig", gpu_types={"1g.10gb": 1})

    def add(self, *runs, **options):
        with self.open() as db:
            Merger(self.settings, db, SharedDirectory(self.settings), NOW).store(runs)
        self.collect(**options)
        return runs

    def collect(self, now=NOW, budget_s=60, make_note=submission_note):
        with self.open() as db:
            histories.advance_histories(db, self.settings, make_note, budget_s, now)
            refresh_briefly(db, self.settings, 60, now)

    def void(self, voided=None):
        with self.open() as db, transaction(db):
            if voided:
                add_void(db, Void("bad node", "root", NOW, job_id=voided.job.job_id, uid=ALICE))
            else:
                remove_void(db, load_voids(db)[0])
        self.collect()

    def history(self):
        return workloads.read_history(self.settings, "lab", ALICE, TRAIN.key)

    def statuses(self):
        return [advice.status for advice in self.history().advice]

    def freeable(self):
        assert self.rows("SELECT min(judged) FROM runs") == [(1,)]
        return self.rows("SELECT total(freeable_gpu_hours) FROM runs")[0][0]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def advised(site):
    for _ in range(3):
        site.add(site.run())
    return site


def test_runs_make_a_history_with_advice_and_a_note(advised):
    assert (len(advised.history().runs), advised.statuses()) == (3, ["ignored"])
    assert "1g.10gb" in advised.note.read_text()
    named = advised.rows("SELECT DISTINCT workload, workload_name FROM runs")
    assert named == [(TRAIN.key, "train.sh")]


def test_short_idle_runs_become_waste_with_the_earliest_of_them(site):
    runs = [site.run(IDLE, start=START + 600 * n) for n in range(200)]
    site.add(runs[0])
    assert site.rows("SELECT finding FROM runs") == [("too-little-data",)]
    site.add(*runs[1:])
    assert site.rows("SELECT total(wasted_gpu_hours) FROM runs") == [(pytest.approx(30),)]


def test_a_new_run_that_changes_no_advice_is_the_only_one_judged(advised, monkeypatch):
    judged, judgements = [], Judge.judgements
    monkeypatch.setattr(Judge, "judgements", lambda *a: judged.append(a[1].size) or judgements(*a))
    advised.add(advised.run())
    assert judged == [1]


def test_withdrawn_advice_frees_nothing_and_a_void_of_the_failure_restores_it(advised):
    before = advised.freeable()
    assert before > 10
    (failure,) = advised.add(advised.failure_on_slice())
    assert advised.statuses() == ["withdrawn"]
    assert ("A100 80GB 1g.10gb slice",) not in advised.rows("SELECT fits FROM runs")
    after = advised.freeable()
    assert after < before
    advised.void(failure)
    assert (advised.statuses()[0], advised.freeable()) == ("ignored", pytest.approx(before))
    advised.void()
    assert (advised.statuses()[0], advised.freeable()) == ("withdrawn", pytest.approx(after))


def test_the_cache_agrees_with_a_jobs_own_report(site):
    large = make_gpu((6 * HOUR, 10, 60_000))
    runs = [site.add(site.run(gpu))[0] for gpu in (LIGHT, LIGHT, large)]
    own = [judge_jobs([[each]], site.settings)[0].members[0].verdict for each in runs]
    cached = site.rows("SELECT finding, freeable_gpu_hours FROM runs ORDER BY start")
    assert cached == [(each.leading_code, pytest.approx(each.freeable_gpu_hours)) for each in own]
    assert site.rows("SELECT DISTINCT fits FROM runs") == [(None,)]


def planned_slices(site):
    return site.rows("SELECT DISTINCT slice FROM judgement WHERE slice IS NOT NULL")


def test_the_mig_plan_has_no_slice_for_a_workload_that_one_hurt(advised):
    assert planned_slices(advised) == [("1g.10gb",)]
    advised.add(advised.failure_on_slice())
    assert planned_slices(advised) == []


@pytest.mark.parametrize(("peak_mib", "planned"), [(14_000, 1), (60_000, 0)])
def test_the_mig_plan_sizes_every_run_for_the_workloads_largest(advised, peak_mib, planned):
    advised.add(advised.run(make_gpu((6 * HOUR, 10, peak_mib))))
    assert len(planned_slices(advised)) == planned
    assert ("1g.10gb",) not in planned_slices(advised)


def test_a_void_of_every_run_takes_the_note_away(site):
    (only,) = site.add(site.run())
    assert site.note.exists()
    site.void(only)
    assert (site.note.exists(), site.history().runs) == (False, [])


def test_new_settings_renew_the_note(advised):
    advised.configure("[advice]\nmin_elapsed_s = 1e7\n")
    advised.collect()
    assert not advised.note.exists()


def test_advice_as_given_outlasts_the_database(advised):
    advised.add(advised.failure_on_slice())
    history, freeable = advised.history(), advised.freeable()
    for path in advised.root.glob("gpueff.db*"):
        path.unlink()
    with advised.open() as db:
        notice_gap(advised.settings, db, None, NOW)
        Refill(db, SharedDirectory(advised.settings)).run()
    advised.collect()
    assert (advised.history(), advised.freeable()) == (history, freeable)


def test_a_pass_that_dies_before_the_database_knows_is_repeated(advised, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    before = advised.freeable()
    with monkeypatch.context() as patch:
        patch.setattr("gpueff.store.workloads.settle", die)
        with pytest.raises(KeyboardInterrupt):
            advised.add(advised.failure_on_slice())
    written = advised.history()
    advised.collect()
    assert advised.history() == written
    assert advised.freeable() < before


def test_a_damaged_history_is_made_anew_from_the_stored_runs(advised):
    advised.file.write_text("{")
    advised.add(advised.run())
    assert len(advised.history().runs) == 4


def test_a_later_releases_history_is_kept_and_holds_up_no_other(advised):
    advised.file.write_text('{"format": 99}')
    other = advised.run(workload=None, name="other")
    with pytest.raises(GpueffError, match="needs a newer gpueff"):
        advised.add(other, advised.run())
    assert advised.file.read_text() == '{"format": 99}'
    assert [h.workload.label for h in workloads.all_histories(advised.settings)] == ["other"]


def test_a_backlog_is_worked_off_in_parts_with_the_latest_run_first(site, monkeypatch):
    monkeypatch.setattr(histories, "_RUNS_AT_ONCE", 2)
    old = [site.run(workload=None) for _ in range(5)]
    site.add(*old, site.run(), budget_s=0)
    assert [h.workload for h in workloads.all_histories(site.settings)] == [TRAIN]
    site.collect()
    history = workloads.read_history(site.settings, "lab", ALICE, workload_of(old[0].job).key)
    assert [brief.job_id for brief in history.runs] == [each.job.job_id for each in old]


@pytest.mark.parametrize("sample", ["format-1", "format-2"])
def test_runs_of_an_earlier_release_get_a_workload_by_name(site, sample):
    for path in site.root.glob("gpueff.db*"):
        path.unlink()
    load_sample(site.settings.paths.database, sample)
    with site.open() as db:
        recompute(db)
    ((key, end),) = site.rows("SELECT workload, end FROM runs")
    site.collect(now=end + DAY)
    (history,) = workloads.all_histories(site.settings)
    assert (history.workload.key, history.runs[0].job_id) == (key, "41")


def test_one_off_names_push_out_each_other_but_no_repeated_workload(advised, monkeypatch):
    monkeypatch.setattr(pruning, "_MAX_HISTORIES", 3)
    advised.add(*(advised.run(workload=None, name=name) for name in ("ant", "bee", "cat", "dog")))
    kept = {history.workload.label for history in workloads.user_histories(advised.settings, ALICE)}
    assert kept == {"train.sh", "cat", "dog"}


@pytest.mark.parametrize(
    ("days", "kept"), [(80, {"train.sh", "good"}), (100, {"train.sh"}), (410, set())]
)
def test_histories_with_advice_are_kept_longest(advised, days, kept):
    advised.add(advised.run(make_gpu((HOUR, 95, 70_000)), workload=None, name="good", cpus=1))
    shared = SharedDirectory(advised.settings)
    for name in ("inbox", "live", "rejected"):
        os.mkdir(shared.path(name))
    with advised.open() as db:
        pruning.prune(advised.settings, db, shared, START + days * DAY)
    assert {history.workload.label for history in workloads.all_histories(advised.settings)} == kept
    assert advised.note.exists() == bool(kept)


def test_closing_the_site_leaves_a_users_folder_to_that_user_alone(site):
    def others_rights():
        folder = site.file.parents[1]
        return [path.stat().st_mode & stat.S_IRWXO for path in (folder.parent, folder)]

    set_access(site.settings, is_open=True)
    site.add(site.run())
    assert others_rights() == [5, 1]
    set_access(site.settings, is_open=False)
    assert others_rights() == [1, 0]
    acl = os.getxattr(site.file.parents[1], "system.posix_acl_access")
    named = [entry for entry in struct.iter_unpack("<HHI", acl[4:]) if entry[0] == 2]
    assert named == [(2, os.X_OK, ALICE)]
    assert site.file.parents[1].stat().st_mode & stat.S_IXGRP  # The ACL's mask.


def test_on_a_closed_site_a_folder_does_not_tell_who_runs_jobs(site):
    set_access(site.settings, is_open=False)
    site.add(site.run())
    assert {0, ALICE} <= set(workloads.uids_with_histories(site.settings))
    changed = site.file.parents[1].stat().st_ctime_ns
    site.add(site.run(workload=None))
    assert site.file.parents[1].stat().st_ctime_ns == changed
