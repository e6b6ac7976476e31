"""`gpueff compare`, and what the first run after a changed request says by itself."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from gpueff.advice.history import history_from
from gpueff.model.codec import encode
from gpueff.model.workload import script_workload
from gpueff.query.judged import judge_group
from gpueff.reports.job.compared import compare
from gpueff.reports.job.comparison import comparison_data, comparison_report
from gpueff.reports.job.report import group_report
from gpueff.reports.job.summary import summary
from gpueff.spool.local import NodeDirectory
from gpueff.standalone.demo.cluster import inventory
from tests.reports.job.samples import HOSTILE, every_kind, group_of, queued, settings_with, words
from tests.rigs.builders import START, make_gpu, make_run

HOUR, DAY = 3600, 86400
TRAIN = script_workload("lab", 2001, "/home/alice/train.sh")
SLICE = {
    "name": "NVIDIA A100-SXM4-80GB MIG 1g.10gb",
    "mem_total_mib": 9728,
    "slice_profile": "1g.10gb",
    "card_share": 1 / 7,
}


def nth(number, *gpus, **job):
    job = {"workload": TRAIN, "job_id_raw": number, "start": START + (number - 41) * DAY, **job}
    return make_run(*gpus, **job)


def on_slice(number=44, hours=7, mem_mib=4096, **job):
    gpu = make_gpu((hours * HOUR, None, mem_mib), **SLICE)
    return nth(number, gpu, partition="mig", gpu_types={"1g.10gb": 1}, **job)


def on_t4(hours):
    gpu = make_gpu((hours * HOUR, 40, 4096), name="Tesla T4", mem_total_mib=15360)
    return nth(44, gpu, gpu_types={"t4": 1})


def compared(one, other, **sections):
    groups = [group_of(*(each if isinstance(each, list) else [each])) for each in (one, other)]
    return compare(*groups, settings_with(**sections))


def test_the_figures_stand_side_by_side():
    comparison = compared(nth(41), on_slice(), cost={"gpu_hour": 2.0, "currency": "EUR"})
    text = words(comparison_report(comparison))
    for row in (
        "GPUs A100 80GB A100 80GB 1g.10gb slice",
        "Wait 00:01:00 00:01:00",
        "Run time 06:00:00 07:00:00",
        "Card-hours 6.0 1.0",
        "Energy 0.54 kWh not measured",
        "Cost 12.00 EUR 2.00 EUR",
        "It helped: compared with job 41, job 44 saved 5.0 card-hours (83%), and ran 1.2 times",
    ):
        assert row in text


def test_the_later_job_is_judged_whichever_is_named_first():
    data = comparison_data(compared(on_slice(), nth(41)))
    assert [job["job_id"] for job in data["jobs"]] == ["44", "41"]
    assert (data["after"], data["verdict"], data["saved_card_hours"]) == ("44", "helped", 5)


def array(base, run_of, tasks):
    return [run_of(base + n, job_id=f"{base}_{n}") for n in range(tasks)]


@pytest.mark.parametrize(
    ("before", "after", "code", "saved"),
    [
        (nth(41), on_slice(hours=49), "hurt", -1),
        (nth(41), on_slice(hours=21), "traded", 3),
        (nth(41), on_t4(8), "helped", None),
        (on_slice(40), nth(41), "traded", -5),
        (nth(41), nth(44, ram_mib=8192), "no-difference", 0),
        (nth(41), nth(44, make_gpu((3 * HOUR, 20, 4096)), cpus=8), "helped", 3),
        (array(100, nth, 3), array(200, on_slice, 3), "helped", 15),
        (array(100, nth, 3), array(200, on_slice, 2), "other-work", None),
        (nth(41), on_slice(hours=1), "other-work", None),
        (nth(41), on_slice(mem_mib=500), "other-work", None),
        (nth(41), on_slice(workload=None, name="other"), "other-workload", None),
        (nth(41), nth(44, make_gpu((4 * HOUR, 10, 4096))), "same-request", None),
        (nth(41), on_slice(state="FAILED"), "later-unfinished", None),
        (nth(41), on_slice(state="CANCELLED"), "later-unfinished", None),
        (nth(41, state="TIMEOUT"), on_slice(), "earlier-unfinished", None),
        (nth(41), on_slice(state="RUNNING", end=None), "running", None),
        (nth(41), queued(), "not-run", None),
        (nth(41), [on_slice(state="REQUEUED"), on_slice(start=START + 5 * DAY)], "requeued", None),
    ],
)
def test_a_saving_is_claimed_only_where_the_jobs_show_one(before, after, code, saved):
    data = comparison_data(compared(before, after))
    assert (data["verdict"], data["saved_card_hours"]) == (code, saved)
    assert ("saved" in data["text"]) == bool(saved and saved > 0)


def test_any_job_can_be_compared_and_its_text_stays_text():
    for runs in [*every_kind(), [nth(44, name=HOSTILE, partition=HOSTILE)]]:
        comparison = compared(nth(41), runs)
        text = comparison_report(comparison)
        assert "\x1b" not in text
        assert max(map(len, text.splitlines())) <= 80
        json.dumps(comparison_data(comparison), allow_nan=False)


def test_the_command(host):
    host.add(nth(41), on_slice())
    data = json.loads(host.gpueff("compare", "41", "slurm-44.out", "--json").stdout)
    assert data["comparison"]["saved_card_hours"] == 5
    for ids, exit_code in (("41 41", 2), ("41", 2), ("41 44.0", 2), ("41 x", 2), ("41 99", 1)):
        result = host.gpueff("compare", *ids.split())
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (exit_code, "", 1)


def history_of(*more):
    runs = [nth(41), nth(42), nth(43), *more]
    return history_from(runs, inventory(), settings_with())


def report_of(*later):
    group = judge_group([later[-1]], inventory(), settings_with(), history_of(*later))
    return words(group_report(group, settings_with()))


def test_only_the_first_run_after_a_change_says_what_it_saved():
    text = report_of(on_slice())
    assert "It saved 5.0 card-hours (83%), and ran 1.2 times as long" in text
    assert "gpueff compare 43 44" in text
    assert "saved" not in report_of(on_slice(), on_slice(45))


@pytest.mark.parametrize("step", [1, -1])
def test_an_array_says_what_all_its_tasks_saved(step):
    tasks = [on_slice(44 + n, job_id=f"44_{n}", start=START + 3 * DAY) for n in range(3)][::step]
    group = judge_group(tasks, inventory(), settings_with(), history_of(*tasks))
    text = words(group_report(group, settings_with()))
    assert "3 finished tasks saved 15.0 card-hours, and ran 1.2 times as long" in text
    assert "gpueff compare 43 44" in text


def test_hours_of_different_cards_are_not_subtracted():
    assert "took 8.0 card-hours of T4 in place of 6.0 of A100 80GB" in report_of(on_t4(8))


@pytest.mark.parametrize("run", [on_slice(state="FAILED"), on_slice(hours=30)])
def test_advice_that_hurt_is_withdrawn_with_the_way_back(run):
    text = report_of(run)
    assert "is withdrawn: job 44" in text
    assert "#SBATCH --partition=gpu #SBATCH --gres=gpu:a100:1" in text


def ending(host, run, history, output=""):
    node, record = NodeDirectory(host.settings.paths.local_dir, "n1"), run.records[0]
    node.create()
    Path(node.inventory_path).write_bytes(host.inventory)
    Path(node.snapshot_path(44)).write_bytes(encode(replace(record, ended_by=None)))
    Path(node.history_path(44)).write_bytes(history)
    environ = {"SLURM_JOB_ID": "44", "SLURMD_NODENAME": "n1", "SLURM_JOB_CPUS_PER_NODE": "4"}
    environ |= {"SLURM_JOB_PARTITION": run.job.partition, "SLURM_GPUS_ON_NODE": "1"}
    text = summary(host.settings, node.local_dir, environ, False, record.end, output)
    return words(text)


def test_the_summary_knows_the_history(host):
    text = ending(host, nth(44), encode(history_of()))
    assert "The last 4 runs of train.sh were alike" in text
    assert "gpueff fix train.sh" in text
    text = ending(host, on_slice(), encode(history_of()))
    assert "If it did all its work, it saved 5.0 card-hours" in text


@pytest.mark.parametrize("copy", [b"{", encode(replace(history_of(), uid=7))])
def test_the_summary_does_without_a_copy_that_is_broken_or_anothers(host, copy):
    text = ending(host, nth(44), copy)
    assert "#SBATCH" in text
    assert "train.sh" not in text


def test_the_first_run_by_submitit_gets_advice_in_its_terms(host):
    text = ending(host, nth(44), b"", "/logs/44_0_log.err")
    assert "slurm_partition" in text
    assert "#SBATCH" not in text


def test_the_summary_does_not_repeat_withdrawn_advice(host):
    history = history_of(on_slice(50, start=START + 2 * DAY + 7 * HOUR, state="FAILED"))
    assert "1g.10gb:1" not in ending(host, nth(44), encode(history))


def test_the_summary_claims_no_saving_after_an_error(host, tmp_path):
    output = tmp_path / "slurm-44.out"
    output.write_text("KeyError: 'x'\n")
    text = ending(host, on_slice(), encode(history_of()), str(output))
    assert "saved" not in text
    assert "withdrawn" not in text
    assert "If the new request is the cause, go back." in text


def test_the_summary_gives_the_way_back_when_memory_runs_out(host, tmp_path):
    output = tmp_path / "slurm-44.out"
    output.write_text("torch.OutOfMemoryError: CUDA out of memory.\n")
    run = on_slice(mem_mib=9600, start=START + 3 * DAY)
    run.records[0].gpus[0].usage.working = None
    text = ending(host, run, encode(history_of()), str(output))
    assert "is withdrawn: job 44 ran out of memory" in text
    assert text.count("#SBATCH --gres") == text.count("#SBATCH --gres=gpu:a100:1") == 1
