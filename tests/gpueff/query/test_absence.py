"""A job without figures gets the true reason."""

import base64
import gzip
import json
import os
import time

import pytest

from gpueff.advice.findings import Verdict
from gpueff.model.codec import encode
from gpueff.model.js1 import js1_comment
from gpueff.query.judged import Judged, judge_jobs
from gpueff.query.sources import Sources
from gpueff.reports.job.data import job_data
from gpueff.reports.job.report import job_report
from gpueff.reports.job.status import no_figures_reason, status
from gpueff.settings.load import load_settings
from gpueff.slurm.sacct import Row
from gpueff.spool.collector_status import Status
from gpueff.spool.names import STATUS, archive_path
from gpueff.spool.shared import SharedDirectory
from tests.rigs.builders import make_gpu, make_run

DAY_S = 86400


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    (tmp_path / "slurm.conf").write_text("ClusterName=lab\nProlog=/etc/gpueff/hooks/prolog\n")
    paths = f'shared_dir = "{tmp_path}/nfs"\ndatabase = "{tmp_path}/none.db"'
    (tmp_path / "gpueff.toml").write_text(f"[paths]\n{paths}")
    for folder in ("inbox", "live", "archive"):
        (tmp_path / "nfs" / folder).mkdir(parents=True)
    return load_settings(str(tmp_path / "gpueff.toml"))


def job_that_ended(ago_s):
    return make_run(make_gpu((60, 10, 100)), start=int(time.time()) - ago_s - 60).job


def told(settings, job):
    (run,) = Sources(settings).runs([Row(job)])
    return status(run, settings), no_figures_reason(run, settings)


@pytest.mark.parametrize(
    ("ago_s", "codes"),
    [(5, []), (10 * DAY_S, ["too-little-data"]), (100 * DAY_S, []), (300 * DAY_S, [])],
)
def test_a_run_has_a_finding_where_the_collector_stores_it_without_a_record(settings, ago_s, codes):
    now = time.time()
    SharedDirectory(settings).publish(STATUS, encode(Status(now, first_pass=now - 200 * DAY_S)))
    groups = judge_jobs([Sources(settings).runs([Row(job_that_ended(ago_s))])], settings)
    (entry,) = map(json.loads, job_data(groups[0], settings, with_detail=True).runs)
    assert [finding["code"] for finding in entry["findings"]] == codes
    assert entry["wasted_gpu_hours"] is entry["freeable_gpu_hours"] is None


@pytest.mark.parametrize(
    ("age_days", "word", "reason"),
    [
        (10, "not-recorded", "has no record of it"),
        (100, "not-available", "older than the archive"),
        (300, "not-recorded", "before gpueff was installed"),
    ],
)
def test_only_a_run_that_the_archive_would_hold_is_called_unmeasured(
    settings, age_days, word, reason
):
    now = time.time()
    SharedDirectory(settings).publish(STATUS, encode(Status(now, first_pass=now - 200 * DAY_S)))
    found, text = told(settings, job_that_ended(age_days * DAY_S))
    assert found == word
    assert reason in text
    assert ("not measured" in text) == (word == "not-recorded")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"{", "not a gpueff record"), (b'{"format":99}', "a newer gpueff")]
)
def test_a_record_that_cannot_be_read_is_not_a_missing_one(settings, content, cause):
    job = job_that_ended(5)
    path = archive_path(job.cluster, job.job_id, job.base_id, job.start)
    SharedDirectory(settings).publish(path, content)
    word, text = told(settings, job)
    assert word == "not-available"
    assert cause in text


@pytest.mark.parametrize("own_prolog", ["", "Prolog=/bin/true"])
@pytest.mark.parametrize("is_running", [False, True])
def test_a_site_without_hooks_is_told_at_once(settings, tmp_path, own_prolog, is_running):
    (tmp_path / "slurm.conf").write_text(f"ClusterName=lab\n{own_prolog}\n")
    job = job_that_ended(5)
    job.end = None if is_running else job.end
    assert "none of gpueff's hooks" in told(settings, job)[1]
    (tmp_path / "plugstack.conf").write_text("optional gpueff.so\n")
    assert "hooks" not in told(settings, job)[1]


def test_a_missing_mount_is_named(settings):
    os.rmdir(SharedDirectory(settings).path("inbox"))
    word, text = told(settings, job_that_ended(5))
    assert word == "not-available"
    assert "is not mounted" in text


def test_a_retry_is_advised_only_while_the_node_keeps_trying(settings):
    assert "Try again" in told(settings, job_that_ended(5))[1]
    assert "Try again" not in told(settings, job_that_ended(600))[1]


def test_a_jobstats_comment_keeps_its_gpus_numbers_and_gets_no_bar(settings):
    node = {"gpu_used_memory": {"2": 1 << 30, "3": 17 << 30}, "gpu_utilization": {"3": 9.5}}
    packed = gzip.compress(json.dumps({"nodes": {"n1": node}}).encode())
    job = make_run(make_gpu((600, 0, 0)), gpu_count=2).job
    (run,) = Sources(settings).runs([Row(job, "JS1:" + base64.b64encode(packed).decode())])
    text = " ".join(job_report(Judged(run, Verdict()), settings).split())
    assert "n1 GPU 3 9.5% busy 17.0 GiB" in text
    assert "n1 GPU 2 not measured 1.0 GiB" in text
    assert "·" not in text


def test_our_own_js1_comment_gives_nvmls_index_and_not_the_minor_number(settings):
    gpus = [make_gpu((600, 50, 100), uuid=f"GPU-{n}", index=n, minor=3 - n) for n in (0, 1)]
    stored = make_run(*gpus)
    (run,) = Sources(settings).runs([Row(stored.job, js1_comment(stored))])
    assert [gpu.device.index for gpu in run.gpus] == [0, 1]
