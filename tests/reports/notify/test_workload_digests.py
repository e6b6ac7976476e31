"""What a digest says of a workload."""

import time
from dataclasses import replace

import pytest

from gpueff.model.workload import Workload
from gpueff.standalone.demo.flow import publish
from gpueff.store import mail_due
from gpueff.store.database import open_database
from gpueff.store.workloads import State, settle
from tests.reports.notify.mail_site import DAY
from tests.reports.notify.relay import text_of, words_of
from tests.reports.site.histories import keep, light, of_script, on_slice
from tests.reports.site.stored_site import gpu, inventory

LATELY = {"first": int(time.time()) - 6 * DAY}


@pytest.fixture
def site(site):
    publish(inventory(), site.settings)
    return site


def wasteful(count):
    return [light(day, name=f"try-{'abc'[day]}", **LATELY) for day in range(count)]


@pytest.mark.parametrize("is_collected", [True, False])
def test_a_scripts_runs_are_one_line_that_names_fix(site, is_collected):
    if is_collected:
        keep(site, *wasteful(3))
    else:
        site.store(*wasteful(3))
    (mail,) = site.send()
    assert "and 2 like it" in words_of(mail)
    assert "The last 3 runs of train.sh were alike." in words_of(mail)
    assert "\ngpueff fix train.sh\n" in text_of(mail)
    assert text_of(mail).count("#SBATCH --gres") == 1


def outdate_before_selecting(site, monkeypatch, workload, times):
    """As a collector does that writes the workload's history at the worst moment."""
    select_due, gists = mail_due.select_due, iter(range(times))

    def racing(db, *args):
        if (gist := next(gists, None)) is not None:
            with open_database(site.settings.paths.database, write=True) as collector:
                settle(collector, State(workload.key, 0, 0, str(gist)), [])
        return select_due(db, *args)

    monkeypatch.setattr(mail_due, "select_due", racing)


def test_a_digest_counts_the_runs_that_the_collector_has_just_outdated(site, monkeypatch):
    runs = wasteful(3)
    keep(site, *runs)
    site.add()
    outdate_before_selecting(site, monkeypatch, runs[0].job.workload, times=1)
    (mail,) = site.send()
    assert "4 of your jobs" in words_of(mail)


def test_only_a_user_whose_verdicts_stay_outdated_waits_for_the_next_pass(site, monkeypatch):
    runs = wasteful(3)
    keep(site, *runs)
    site.add()
    site.add(user="bob")
    with monkeypatch.context() as patch:
        outdate_before_selecting(site, patch, runs[0].job.workload, times=100)
        assert site.send_to() == ["bob@example.org"]
    assert "Digests wait for 1 user with runs not yet judged" in site.out
    (mail,) = site.send()
    assert "4 of your jobs" in words_of(mail)


def test_no_digest_waits_for_exempt_runs(site, monkeypatch):
    runs = [light(day, qos="course", **LATELY) for day in range(3)]
    keep(site, *runs)
    site.add()
    site.configure(notify={"exempt_qos": ["course"]})
    outdate_before_selecting(site, monkeypatch, runs[0].job.workload, times=100)
    assert site.send_to() == ["alice@example.org"]
    assert "wait" not in site.out


def test_a_replay_is_the_same_while_the_collector_outdates_runs(site, monkeypatch):
    runs = wasteful(3)
    keep(site, *runs)
    replay = ("notify", "--replay", "-S", "now-10days", "-E", "today")
    site.gpueff(*replay)
    undisturbed = site.out
    outdate_before_selecting(site, monkeypatch, runs[0].job.workload, times=1)
    assert (site.gpueff(*replay), site.out) == (0, undisturbed)
    assert "alice" in undisturbed


def test_the_advice_suits_a_run_that_wasted_less(site):
    keep(site, *wasteful(2), of_script(2, gpu(10, 1, 70_000), **LATELY))
    (mail,) = site.send()
    assert "--gres" not in text_of(mail)


def test_a_workload_that_followed_its_advice_gets_no_digest(site):
    keep(site, *wasteful(3), on_slice(3, **LATELY))
    assert site.send() == []


def test_withdrawn_advice_is_not_repeated(site):
    keep(site, *wasteful(3), on_slice(3, 0.5, state="FAILED", **LATELY))
    (mail,) = site.send()
    assert "is withdrawn" in words_of(mail)
    assert "#SBATCH --gres=gpu:a100:1" in text_of(mail)
    assert "1g.10gb:1" not in text_of(mail)


def test_a_short_failure_on_the_slice_is_not_told_of_the_job_that_wasted(site):
    keep(site, *wasteful(3), on_slice(3, 0.01, state="FAILED", **LATELY))
    (mail,) = site.send()
    assert "is withdrawn" in words_of(mail)
    assert "too short" not in words_of(mail)


def test_going_back_after_withdrawn_advice_is_not_reported_as_ignoring_it(site):
    site.program("sacctmgr", "echo 'vision|carol'")
    site.configure(notify={"copy_coordinators_after": 1})
    runs = [*wasteful(2), on_slice(2, 0.5, state="FAILED", **LATELY)]
    for day in (3, 4):
        runs.append(light(day, account="vision", **LATELY))
        keep(site, *runs)
        assert site.send_to() == ["alice@example.org"]
        site.age_mail(8 * DAY)


def test_a_workflows_user_gets_its_own_terms(site):
    rule = Workload("0123456789ab", "align", "snakemake")
    keep(site, *(replace(run, job=replace(run.job, workload=rule)) for run in wasteful(2)))
    (mail,) = site.send()
    assert "align (job" in words_of(mail)
    assert "slurm_partition" in words_of(mail)
    assert "#SBATCH" not in text_of(mail)
    assert "gpueff fix" not in text_of(mail)
