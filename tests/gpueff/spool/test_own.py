import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from gpueff.inventory.model import Inventory
from gpueff.inventory.own import cached_inventory, own_sightings
from gpueff.settings.load import Settings
from gpueff.spool import own
from gpueff.spool.own import OwnDirectory
from tests.rigs.builders import make_gpu, make_run

RUN = make_run(make_gpu((60, 10, 100)))


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "gpueff"


def save(number, node="n1", **record):
    job = replace(RUN.job, job_id=str(number), job_id_raw=number)
    OwnDirectory().save(replace(RUN.records[0], job_id_raw=number, node=node, **record), job)


def kept():
    return sorted((file.job_id_raw, file.node) for file in OwnDirectory().files("lab"))


def age(number, days):
    for file in OwnDirectory().files_of("lab", number):
        os.utime(file.path, (time.time() - days * 86400,) * 2)


@pytest.mark.parametrize("value", ["", "relative"])
def test_the_default_is_under_the_home(monkeypatch, value):
    monkeypatch.setenv("XDG_STATE_HOME", value)
    monkeypatch.setenv("HOME", "/home/alice")
    assert OwnDirectory().root == "/home/alice/.local/state/gpueff"


def test_tasks_that_end_at_once_lose_nothing_and_all_is_private(state):
    def end(number):
        save(number)
        OwnDirectory().prune()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(end, range(950, 1050)))
    assert kept() == [(number, "n1") for number in range(950, 1050)]
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (state, *state.rglob("*"))}
    assert modes == {0o700, 0o600}


def test_pruning_takes_old_jobs_and_then_whole_jobs_past_the_limit(monkeypatch):
    for number, days in ((1, own.KEEP_DAYS + 1), (2, 2), (3, 1)):
        save(number), save(number, "n2"), age(number, days)
    monkeypatch.setattr(own, "MAX_FILES", 3)
    OwnDirectory().prune()
    assert kept() == [(3, "n1"), (3, "n2")]


def test_one_job_past_the_limit_takes_no_other_with_it(monkeypatch):
    save(1), age(1, 1)
    for node in ("n1", "n2", "n3"):
        save(2, node)
    monkeypatch.setattr(own, "MAX_FILES", 2)
    OwnDirectory().prune()
    assert kept() == [(1, "n1")]


def test_pruning_removes_only_gpueffs_files(state):
    others = {state / "runs/model.pt", state / "workloads/sweep.json"}
    ours = {state / "runs/lab/0/.7+sacct.json.0a1b.tmp", state / "workloads/0123456789ab.json"}
    for path in others | ours:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (0, 0))
    OwnDirectory().prune()
    assert {path for path in others | ours if path.exists()} == others


def test_root_keeps_out_of_a_users_directory(state, monkeypatch):
    if os.geteuid() == 0:
        os.chown(state.parent, 4242, -1)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert OwnDirectory().root == os.path.expanduser("~root/.local/state/gpueff")


def test_only_a_living_recorder_has_a_checkpoint():
    now = time.time()
    save(1, start=now - 60, ended_by=None), save(2, start=now - 60), save(3, ended_by=None)
    found = [OwnDirectory().checkpoint("lab", number, "n1") for number in (1, 2, 3)]
    assert [bool(record) for record in found] == [True, False, False]


def test_the_inventory_is_asked_for_again_when_a_new_node_has_a_record():
    asked = []

    def ask():
        asked.append([each.node for each in own_sightings("lab")])
        return Inventory("lab", time.time())

    for number, node in enumerate(("n1", "n1", "n2"), 1):
        save(number, node)
        cached_inventory(Settings(), "lab", ask)
    assert asked == [["n1"], ["n2", "n1"]]
