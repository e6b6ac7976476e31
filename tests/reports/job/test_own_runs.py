"""Runs in the user's own directory read as the site's do."""

import json
import os
import time
from dataclasses import replace

import pytest

from gpueff.cli.main import main
from gpueff.model.js1 import js1_comment
from gpueff.settings.load import load_settings
from gpueff.spool.own import OwnDirectory
from tests.reports.job.samples import SLICE_OPTION, words
from tests.rigs.builders import make_gpu, make_run

NOW = int(time.time())
SMALL, LARGE = (7200, 10, 4096), (7200, 10, 70000)
A100 = "cpu=4,mem=32G,gres/gpu=1,gres/gpu:a100=1"


@pytest.fixture
def gpueff(host, capsys, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(host.root / "state"))
    monkeypatch.setenv("SLURM_CONF", str(host.root / "slurm.conf"))
    (host.root / "slurm.conf").write_text("ClusterName=lab\nAccountingStorageTRES=gres/gpu\n")

    def run(*arguments):
        assert main([*arguments, "--config", str(host.config)]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in arguments else words(printed)

    return run


def a_run(number, *gpus, **job):
    start = job.pop("start", NOW - 5 * 86400 + (number - 100) * 7300)
    return make_run(*gpus, job_id_raw=number, start=start, uid=os.getuid(), **job)


def account(host, job, **fields):
    """Gives sacct the job and its batch step."""
    row = {"SubmitLine": f"sbatch {host.root}/train.sh", "WorkDir": "/", "JobName": job.name}
    row |= {"AllocTRES": A100, "Partition": "gpu", "ElapsedRaw": job.elapsed_s}
    run = replace(a_run(100), job=job)
    host.add(run, archived=False, **{"End": job.end or "Unknown"} | row | fields)
    step = {"JobID": f"{job.job_id}.batch", "JobIDRaw": f"{job.job_id_raw}.batch"}
    host.add(run, archived=False, TRESUsageInTot="mem=6G", TotalCPU="02:00:00", **step)


def recorded(host, number, gpu, **fields):
    run = a_run(number, gpu, state=fields.get("State", "COMPLETED"))
    OwnDirectory().save(run.records[0], replace(run.job, state=None, ram_used_mib=None))
    account(host, run.job, **fields)
    return run


def purge(host):
    (host.root / "sacct-rows").write_text("[]")


def test_a_job_gets_advice_with_cpu_and_ram_and_outlasts_accounting(host, gpueff):
    recorded(host, 100, make_gpu(SMALL))
    report = gpueff("100")
    assert "busy 10% of the time" in report
    assert SLICE_OPTION in report
    assert "6.0 GiB of 32.0 GiB" in report
    purge(host)
    assert gpueff("100") == report


def test_a_job_that_accounting_never_had_is_shown_as_it_saw_itself(host, gpueff):
    recorded(host, 100, make_gpu(SMALL))
    purge(host)
    (run,) = gpueff("100", "--json")["runs"]
    assert (run["util_pct"], run["state"]) == (pytest.approx(10), None)


def test_workloads_fix_compare_and_the_list_know_the_runs(host, gpueff):
    for number in (100, 101, 102):
        recorded(host, number, make_gpu(SMALL))
    script = host.root / "train.sh"
    (host.root / "sbatch").symlink_to("/bin/true")
    script.write_text("#!/bin/bash\n#SBATCH --gres=gpu:a100:1\ngpueff record\n")
    assert gpueff().count("10% 4.0G") == 3
    assert gpueff("workloads", "--json")["workloads"][0]["job_ids"] == ["100", "101", "102"]
    assert "The last 3 runs of train.sh were alike." in gpueff("102")
    assert SLICE_OPTION in gpueff("fix", str(script))
    assert len(gpueff("compare", "100", "101", "--json")["runs"]) == 2


def test_advice_suits_the_workloads_other_runs_also_those_after_the_last_look(host, gpueff):
    recorded(host, 100, make_gpu(SMALL))
    assert SLICE_OPTION in gpueff("100")
    recorded(host, 101, make_gpu(LARGE))
    recorded(host, 102, make_gpu(SMALL))
    assert SLICE_OPTION not in gpueff("102")


def test_advice_that_hurt_is_withdrawn(host, gpueff):
    recorded(host, 100, make_gpu(SMALL))
    assert SLICE_OPTION in gpueff("100")
    name = "NVIDIA A100-SXM4-80GB MIG 1g.10gb"
    full = make_gpu((7200, 60, 9700), name=name, mem_total_mib=9728, slice_profile="1g.10gb")
    tres = "cpu=4,mem=32G,gres/gpu=1,gres/gpu:1g.10gb=1"
    recorded(host, 101, full, AllocTRES=tres, Partition="mig", State="FAILED")
    gpueff("101")
    (history,) = OwnDirectory().histories()
    assert [advice.status for advice in history.advice] == ["withdrawn"]


@pytest.mark.parametrize("tres", ["cpu=4,gres/gpu=2", "cpu=4"])
@pytest.mark.parametrize("nodes", ["n1", "n[1-2]"])
def test_one_node_or_task_does_not_stand_for_the_job(host, gpueff, nodes, tres):
    run = a_run(100, make_gpu(SMALL), gpu_count=2)
    OwnDirectory().save(run.records[0], run.job, "task0")
    account(host, run.job, AllocTRES=tres, NodeList=nodes)
    (found,) = gpueff("100", "--json")["runs"]
    assert found["coverage_pct"] == pytest.approx(50)
    assert [finding["code"] for finding in found["findings"]] == ["too-little-data"]


@pytest.mark.parametrize("is_running", [False, True])
def test_time_before_a_late_recording_is_not_covered(host, gpueff, is_running):
    run = a_run(100, make_gpu((1800, 10, 4096)), start=NOW - 1800)
    job = replace(run.job, start=NOW - 7200, elapsed_s=7200)
    if is_running:
        job.end, job.state = None, "RUNNING"
    OwnDirectory().save(replace(run.records[0], ended_by=None), job)
    account(host, job)
    report = gpueff("100")
    assert "Readings cover only 25%" in report
    assert "Recording began" in report
    assert SLICE_OPTION not in report


def test_a_command_under_a_recording_is_counted_once(host, gpueff):
    run = recorded(host, 100, make_gpu(SMALL))
    command = a_run(100, make_gpu((600, 90, 4096)), start=run.job.start + 60)
    OwnDirectory().save(command.records[0], run.job, "command")
    assert gpueff("100", "--json")["runs"][0]["util_pct"] == pytest.approx(10)


def test_each_run_of_a_requeued_job_gets_its_own_record(host, gpueff):
    for restarts, (util, state) in enumerate([(10, "REQUEUED"), (70, "COMPLETED")]):
        run = a_run(100, make_gpu((60, util, 4096)), start=NOW - 900 + 70 * restarts, state=state)
        OwnDirectory().save(replace(run.records[0], restarts=restarts), run.job)
        account(host, run.job)
    for _ in ("from sacct", "as kept"):
        assert [round(run["util_pct"]) for run in gpueff("100", "--json")["runs"]] == [10, 70]


def test_the_sites_record_comes_first(host, gpueff):
    OwnDirectory().save(a_run(100, make_gpu(SMALL)).records[0], a_run(100).job)
    host.add(a_run(100, make_gpu((7200, 55, 4096))))
    assert gpueff("100", "--json")["runs"][0]["util_pct"] == pytest.approx(55)


@pytest.mark.parametrize(("seconds", "source"), [(7200, "records"), (600, "js1")])
def test_a_comment_gives_way_only_to_a_record_of_the_whole_job(host, gpueff, seconds, source):
    whole = a_run(100, make_gpu(SMALL))
    OwnDirectory().save(a_run(100, make_gpu((seconds, 10, 4096))).records[0], whole.job)
    account(host, whole.job, AdminComment=js1_comment(whole))
    for _ in ("from sacct", "as kept"):
        assert gpueff("100", "--json")["runs"][0]["source"] == source


def test_an_unrecorded_job_and_the_list_name_the_command_once(host, gpueff):
    for number in (100, 101):
        account(host, a_run(number, start=NOW - 21605).job)
    for text in (gpueff("100"), gpueff()):
        assert text.count("`gpueff record`") == 1
        assert "again" not in text
    assert not (host.root / "state").exists()


def test_where_accounting_counts_no_gpus_a_job_is_not_said_to_have_none(host, gpueff):
    account(host, a_run(100).job, AllocTRES="cpu=4")
    assert "had no GPUs" in gpueff("100")
    (host.root / "slurm.conf").write_text("ClusterName=lab\n")
    assert "does not say which jobs had GPUs. To measure" in gpueff("100")


def test_a_damaged_record_is_named(host, gpueff):
    recorded(host, 100, make_gpu(SMALL))
    (file,) = OwnDirectory().files("lab")
    os.truncate(file.path, 10)
    assert "cannot be read: not a gpueff record" in gpueff("100")


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_late_recording_is_drawn_where_it_happened(host, gpueff, has_ended):
    run = a_run(100, make_gpu((3600, 100, 4096)), start=NOW - 3600)
    job = replace(run.job, start=NOW - 7200, elapsed_s=7200)
    if not has_ended:
        job.end, job.state = None, "RUNNING"
    OwnDirectory().save(replace(run.records[0], ended_by=None), job)
    account(host, job)
    assert "measured " + "·" * 12 + "█" * 12 in gpueff("100")


@pytest.mark.parametrize(("unseen_s", "is_said"), [(7, False), (900, True)])
def test_a_smaller_gpu_may_not_fit_work_that_nobody_saw(host, gpueff, capsys, unseen_s, is_said):
    run = a_run(100, make_gpu(SMALL))
    OwnDirectory().save(run.records[0], run.job, "command")
    account(host, replace(run.job, end=run.job.end + unseen_s, elapsed_s=7200 + unseen_s))
    script = host.root / "train.sh"
    (host.root / "sbatch").symlink_to("/bin/true")
    script.write_text("#!/bin/bash\n#SBATCH --gres=gpu:a100:1\ngpueff run -- train\nevaluate\n")
    report = gpueff("100")
    assert SLICE_OPTION in report
    assert main(["fix", str(script), "--config", str(host.config)]) == 0
    for text in (report, words(capsys.readouterr().err)):
        assert ("did not see" in text) == is_said
        assert ("did not see 15 minutes of the job" in text) == is_said


@pytest.mark.parametrize("tres", ["gres/gpu", "cpu"])
def test_an_empty_list_says_if_accounting_counts_no_gpus(host, gpueff, monkeypatch, tres):
    settings = load_settings(str(host.config))
    monkeypatch.setattr(settings, "file", None)
    monkeypatch.setattr("gpueff.cli.jobs.command_settings", lambda *_: settings)
    (host.root / "slurm.conf").write_text(f"ClusterName=lab\nAccountingStorageTRES={tres}\n")
    account(host, a_run(100).job, AllocTRES="cpu=4")
    assert ("only recorded jobs are listed" in gpueff()) == (tres == "cpu")
