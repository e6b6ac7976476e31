"""What the site report says of advice, and of repeated jobs."""

import csv
import io
import os
import time

import pytest

from gpueff.reports.site import outcomes as gathering
from gpueff.spool.snoozes import set_snooze
from tests.reports.site.histories import keep, light, of_script, on_slice
from tests.reports.site.stored_site import DAY, gpu, run
from tests.rigs.builders import START

COUNTS = ("given", "followed", "ignored", "withdrawn")


def counts(outcomes):
    return [outcomes[name] for name in COUNTS]


def words(site, *options):
    return " ".join(site.text(*options).split())


def test_followed_advice_gives_back_what_the_runs_show(site):
    keep(site, light(0), light(1), light(2), on_slice(3, 8.4), on_slice(4, 8.4))
    outcomes = site.report()["outcomes"]
    assert counts(outcomes) == [1, 1, 0, 0]
    assert outcomes["given_back_gpu_hours"] == pytest.approx(2 * (7 - 8.4 / 7))
    assert outcomes["real_slowdown"] == pytest.approx(1.2)
    assert outcomes["estimated_slowdown"] == outcomes["advice"][0]["estimated_slowdown"] > 1
    assert outcomes["backtest"] == {"runs": 3, "right": 3, "right_pct": 100}
    assert outcomes["ignoring"] == []
    assert "gave back 11.6 GPU-hours" in words(site, "--html", site.root / "page.html")
    assert "gave back 11.6 GPU-hours" in (site.root / "page.html").read_text()
    assert max(map(len, site.text().splitlines())) <= 80
    (row,) = csv.DictReader(io.StringIO(site.text("--csv", "outcomes")))
    assert (row["name"], row["status"], row["following_runs"]) == ("train.sh", "followed", "2")


def test_periods_add_up_and_later_runs_do_not_change_an_earlier_one(site):
    keep(site, light(0), light(1), light(2), on_slice(3), on_slice(4))
    first = site.report("-E", START + 3 * DAY)["outcomes"]
    second = site.report("-S", START + 3 * DAY, "-E", START + 4 * DAY)["outcomes"]
    third = site.report("-S", START + 4 * DAY)["outcomes"]
    assert list(map(counts, (first, second, third))) == [[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert [each["given_back_gpu_hours"] for each in (first, second, third)] == [None, 6, 6]


def test_ignored_advice_saves_nothing_and_names_its_user(site):
    keep(site, *(light(day) for day in range(3)))
    keep(site, *(light(day, user="bob", uid=2002) for day in range(5)))
    keep(site, light(0, user="carol", uid=2003))
    outcomes = site.report()["outcomes"]
    assert counts(outcomes) == [3, 0, 2, 0]
    assert (outcomes["given_back_gpu_hours"], outcomes["real_slowdown"]) == (None, None)
    assert outcomes["ignoring"] == [
        {"user": "bob", "runs": 4, "names": ["train.sh"]},
        {"user": "alice", "runs": 2, "names": ["train.sh"]},
    ]
    assert "bob 4 train.sh" in words(site)


def test_advice_that_ended_in_a_failure_is_withdrawn_and_saves_nothing(site):
    keep(site, light(0), light(1), on_slice(2, 0.5, state="FAILED"))
    outcomes = site.report()["outcomes"]
    assert counts(outcomes) == [1, 1, 0, 1]
    assert outcomes["given_back_gpu_hours"] is None
    assert "No run shows a saving yet." in words(site)


def test_another_clusters_advice_is_left_out(site):
    keep(site, light(0), light(1))
    site.store(run(cluster="other"))
    assert counts(site.report("-M", "other")["outcomes"]) == [0, 0, 0, 0]


def test_who_is_snoozed_is_told_to_admins_alone(site, monkeypatch):
    site.store(run(uid=os.geteuid()))
    (site.root / "shared" / "snooze").mkdir()
    monkeypatch.setenv("HOME", str(site.root))
    set_snooze(site.settings, until := int(time.time()) + DAY)
    snoozed = site.report()["outcomes"]["snoozed"]
    assert snoozed == [{"user": "alice", "uid": os.geteuid(), "until": until}]
    assert "1 user is snoozed now." in words(site)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(gathering, "snooze_ends", refuse)  # The tests may run as root.
    assert site.report()["outcomes"]["snoozed"] is None
    assert "Only admins can see who is snoozed." in words(site)


def test_the_worst_jobs_are_grouped_by_workload(site):
    hours = {"a": 3, "b": 5, "c": 4}
    repeats = [of_script(n, gpu(0, hours[name]), name=name) for n, name in enumerate(hours)]
    others = [of_script(0, gpu(0, 6), script="old/train.sh"), run(name="bash"), run(name="bash")]
    site.store(*repeats, *others)
    jobs = site.report()["worst_jobs"]
    assert [(job["workload_name"], job["runs"], job["wasted_gpu_hours"]) for job in jobs] == [
        ("train.sh", 3, 12),
        (None, 1, 10),
        (None, 1, 10),
        ("train.sh", 1, 6),
    ]
    assert jobs[0]["job_id"] == repeats[1].job.job_id
