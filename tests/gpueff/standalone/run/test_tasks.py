"""Of the copies that one srun starts, exactly one reports."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpueff.model.record import NodeRecord
from gpueff.standalone.run import tasks
from gpueff.standalone.run.tasks import Meeting, Result


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "gpueff" / "tasks"


def environ(task, count):
    values = {"JOB_ID": 7, "STEP_ID": 0, "STEP_NUM_TASKS": count, "PROCID": task}
    return {f"SLURM_{name}": str(value) for name, value in values.items()}


def result(status):
    return Result(NodeRecord("", 0, "n1", 0, 0.0), status)


def test_one_of_many_that_end_at_once_gets_all_results(folder):
    meetings = [Meeting(environ(task, 40), None) for task in range(40)]
    with ThreadPoolExecutor(40) as pool:
        answers = pool.map(Meeting.leave, meetings, map(result, range(40)))
        (results,) = filter(None, answers)
    assert sorted(each.status for each in results) == list(range(40))
    assert [path.suffix for path in folder.iterdir()] == [".closed"]


def test_a_task_that_is_a_command_ahead_is_not_mixed_up():
    slow = Meeting(environ(1, 2), None)
    assert Meeting(environ(0, 2), None).leave(result(1)) == []
    ahead = Meeting(environ(0, 2), None)
    assert slow.leave(result(2)) == [result(1), result(2)]
    assert Meeting(environ(1, 2), None).leave(result(4)) == []
    assert ahead.leave(result(3)) == [result(3), result(4)]


def test_a_task_that_never_comes_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(tasks, "START_SKEW_S", 0.1)
    assert Meeting(environ(0, 2), None).leave(result(0)) == [result(0)]


def test_old_meetings_are_removed(folder):
    Meeting(environ(1, 2), None)
    (folder / "0123abcd.1.0.0.0").mkdir()
    (folder / "0123abcd.1.0.0.1.closed").touch()
    (folder / "notes").mkdir()
    for name in ("0123abcd.1.0.0.0", "0123abcd.1.0.0.1.closed", "notes"):
        os.utime(folder / name, (0, 0))
    Meeting(environ(0, 2), None)
    (folder / "notes").rmdir()  # It is no meeting, so it is still there.
    assert len(list(folder.iterdir())) == 1


def test_without_a_home_the_task_runs_and_reports_by_itself(tmp_path):
    (tmp_path / "gpueff").touch()
    options = ["--config", os.devnull, "--json", "-o", tmp_path / "report"]
    done = subprocess.run(
        [sys.executable, "-m", "gpueff", "run", *options, "--", "sh", "-c", "exit 3"],
        env=os.environ | environ(0, 2),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (3, 1)
    assert "each task reports by itself" in done.stderr
    assert len(json.loads((tmp_path / "report").read_text())["runs"]) == 1
