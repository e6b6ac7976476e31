import csv
import json
import time

import pytest

from gpueff.advice.history import history_from
from gpueff.cli.main import main
from gpueff.model.comment import text_comment
from gpueff.model.void import Void
from gpueff.model.workload import Workload, script_workload
from gpueff.query.workloads import workload_for
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.workloads import write_history
from gpueff.standalone.demo import cluster
from tests.reports.job.samples import HOSTILE, SLICE_OPTION, a100_slice, words
from tests.rigs.builders import make_gpu, make_run

NOW = int(time.time())
SMALL, LARGE, IDLE = (7200, 10, 4096), (7200, 10, 70000), (540, 0, 0)


@pytest.fixture
def gpueff(host, capsys, monkeypatch):
    def run(*arguments, code=0, columns=80):
        monkeypatch.setenv("COLUMNS", str(columns))
        assert main([*arguments, "--config", str(host.config)]) == code
        printed = capsys.readouterr()
        return printed.err if code else printed.out

    return run


def ran(host, phases, script="/home/alice/train.sh", first=100, kept="history", **job):
    """A run for each phase, one after the other. `kept` is how far the collector's files go."""
    workload, runs = script_workload("lab", 2001, script), []
    for number, phase in enumerate(phases):
        start = NOW - 20 * 86400 + (first + number) * (phase[0] + 100)
        run = make_run(
            make_gpu(phase), job_id_raw=first + number, start=start, workload=workload, **job
        )
        row = {"SubmitLine": f"sbatch {script}", "WorkDir": "/", "JobName": run.job.name}
        row |= {"AllocTRES": "cpu=4,mem=32G,gres/gpu=1,gres/gpu:a100=1", "Partition": "gpu"}
        row |= {"ElapsedRaw": phase[0], "AdminComment": text_comment(run), "Account": "physics"}
        host.add(run, archived=kept != "comment", **row)
        runs.append(run)
    if kept == "history":
        write_history(host.settings, history_from(runs, cluster.inventory(), host.settings))
    return runs


def workloads(gpueff, *arguments):
    return json.loads(gpueff("workloads", "-a", "--json", *arguments))["workloads"]


@pytest.mark.parametrize("kept", ["history", "archive", "comment"])
def test_a_workload_is_the_same_from_every_source(host, gpueff, kept):
    ran(host, [SMALL] * 3, kept=kept)
    (found,) = workloads(gpueff)
    assert (found["name"], found["job_ids"]) == ("train.sh", ["100", "101", "102"])
    assert found["util_pct"] == pytest.approx(10, abs=0.1)
    assert found["wasted_gpu_hours"] == pytest.approx(3 * 2 * 0.9, rel=0.01)
    assert SLICE_OPTION in found["findings"][0]["sbatch"]
    assert json.loads(gpueff("101", "--json"))["runs"][0]["workload"] == found["workload"]
    judged = workload_for(host.settings, 2001, "lab", found["workload"])
    assert [run.job.job_id for run in judged.runs] == found["job_ids"]


@pytest.mark.parametrize("kept", ["history", "comment"])
def test_a_report_names_the_like_runs_and_the_fix(host, gpueff, kept):
    ran(host, [SMALL] * 5, kept=kept)
    report = words(gpueff("104"))
    assert "The last 5 runs of train.sh were alike." in report
    assert "`gpueff fix train.sh`" in report


@pytest.mark.parametrize("kept", ["history", "comment"])
def test_advice_for_one_run_suits_the_others(host, gpueff, kept):
    ran(host, [SMALL, LARGE, SMALL], kept=kept)
    assert SLICE_OPTION not in gpueff("102") + gpueff("workloads", "-a", "train.sh")


def test_runs_that_the_collector_has_not_seen_count_too(host, gpueff):
    ran(host, [SMALL] * 2)
    ran(host, [LARGE], first=102, kept="archive")
    (found,) = workloads(gpueff)
    assert (found["counted_runs"], found["mem_peak_mib"]) == (3, 70000)
    assert SLICE_OPTION not in str(found)


def test_many_short_idle_jobs_count_in_full(host, gpueff):
    runs = ran(host, [IDLE], kept="archive")
    assert workloads(gpueff)[0]["wasted_gpu_hours"] == 0
    runs += [
        make_run(make_gpu(IDLE), job_id_raw=101 + n, start=NOW - 86400 + n, workload=w)
        for n, w in enumerate([runs[0].job.workload] * 299)
    ]
    host.add(
        *runs[1:],
        SubmitLine="sbatch /home/alice/train.sh",
        AllocTRES="gres/gpu=1",
        WorkDir="/",
        JobName="train",
    )
    write_history(host.settings, history_from(runs, cluster.inventory(), host.settings))
    (found,) = workloads(gpueff)
    assert (len(found["job_ids"]), found["counted_runs"]) == (300, 300)
    assert found["wasted_gpu_hours"] == pytest.approx(45)
    assert found["findings"][0]["code"] == "unused"
    assert "Total: 300 jobs, 45.0 GPU-hours, 45.0 of them wasted." in gpueff("-a")


def test_the_files_do_without_sacct(host, gpueff):
    ran(host, [SMALL] * 2)
    (host.root / "sacct").write_text("#!/bin/sh\nexit 1\n")
    assert workloads(gpueff, "-M", "lab")[0]["job_ids"] == ["100", "101"]


def test_a_voided_run_is_left_out_at_once(host, gpueff):
    runs = ran(host, [SMALL, LARGE])
    void = Void("bad fan", "root", NOW, nodes=["n1"], start=runs[1].job.start)
    SharedDirectory(host.settings).publish_voids([void], None)
    (found,) = workloads(gpueff)
    assert (found["counted_runs"], found["mem_peak_mib"]) == (1, 4096)


def test_scripts_of_one_name_are_told_apart_by_key_or_path(host, gpueff, monkeypatch):
    ran(host, [SMALL] * 2, f"{host.root}/train.sh")
    ran(host, [LARGE] * 3, "/b/train.sh", first=110)
    other, here = workloads(gpueff, "train.sh")
    assert all(each["workload"] in gpueff("workloads", "-a") for each in (here, other))
    monkeypatch.chdir(host.root)
    assert workloads(gpueff, "./train.sh") == workloads(gpueff, here["workload"]) == [here]
    assert [run["job_id"] for run in here["runs"]] == ["100", "101"]
    assert "no workload 'tarin.sh'" in gpueff("workloads", "tarin.sh", code=1)


def test_a_label_stays_text(host, gpueff):
    run = make_run(name=HOSTILE, start=NOW - 86400)
    host.add(run)
    write_history(host.settings, history_from([run], cluster.inventory(), host.settings))
    for text in (gpueff("workloads", "-a"), gpueff("workloads", "-a", "*")):
        assert all(line.isprintable() and len(line) <= 80 for line in text.splitlines())
    (row,) = csv.DictReader(gpueff("workloads", "-a", "--csv").splitlines())
    assert (row["name"][0], row["job_ids"]) == ("'", "41")


def test_no_workloads_is_no_error(gpueff):
    assert gpueff("workloads").startswith("No workloads")
    assert workloads(gpueff) == []


def test_the_job_list_filters_by_name_and_uses_the_width(host, gpueff):
    long_name = "finetune-" + "x" * 50
    (run,) = ran(host, [SMALL], name=long_name)
    ran(host, [SMALL], "/b/eval.sh", first=110, name="eval[1]")
    narrow, wide = (gpueff("-a", "--name", "fine*", columns=n) for n in (80, 200))
    assert max(map(len, narrow.splitlines())) <= 80
    assert time.strftime(f"%Y-%m-%d  {long_name}", time.localtime(run.job.start)) in wide
    assert "Total: 1 job, 2.0 GPU-hours, 1.8 of them wasted." in wide
    assert "Total: 2 jobs" in gpueff("-a", "--name", f"eval[1],{long_name}")
    assert gpueff("-a", "--name", "eval").startswith("No GPU jobs named eval between")


def test_a_snakemake_job_goes_by_its_rule(host, gpueff):
    uuid = "b41d5571-0000-4000-8000-000000000000"
    host.add(make_run(name=uuid, workload=Workload("0123456789ab", "align", "snakemake")))
    assert "Job ID: 41 (align)" in gpueff("41")
    assert " align " in gpueff("-a")
    assert json.loads(gpueff("41", "--json"))["runs"][0]["name"] == uuid


@pytest.mark.parametrize(
    ("state", "word", "sentence"),
    [
        ("COMPLETED", "followed", "1 run followed the advice, and saved 0.7 card-hours."),
        ("TIMEOUT", "change back", "is withdrawn: job 200"),
    ],
)
def test_a_workload_on_a_slice_says_what_the_advice_did(host, gpueff, state, word, sentence):
    runs, gpu = ran(host, [(3000, 10, 3000)] * 3), a100_slice()
    gpu.device.card_share = 1 / 7
    moved = {"partition": "mig", "gpu_types": {"1g.10gb": 1}, "workload": runs[0].job.workload}
    runs.append(make_run(gpu, job_id_raw=200, start=NOW - 9000, state=state, **moved))
    host.add(runs[-1])
    write_history(host.settings, history_from(runs, cluster.inventory(), host.settings))
    assert gpueff("workloads", "-a").splitlines()[1].endswith(word)
    report = words(gpueff("workloads", "-a", "train.sh"))
    assert sentence in report
    assert "In the runs where it was measured, the GPUs were busy 10%" in report
    assert "no advice" not in report + gpueff("200")
