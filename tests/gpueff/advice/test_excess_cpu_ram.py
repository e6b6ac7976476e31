"""Unused CPUs and RAM beyond a GPU's share, which here is 8 CPUs and 62.5 GiB."""

import pytest

from gpueff.model.step import Step
from gpueff.reports.job.guidance import worded
from tests.gpueff.advice.sites import A100S, SLICES, codes, options, verdict_at, with_t4
from tests.rigs.builders import START, make_gpu, make_run

HOUR = 3600
BUSY, LIGHT, IDLE = (make_gpu((HOUR, pct, 4096 if pct else 0)) for pct in (95, 10, 0))
GREEDY = {"cpus": 30, "ram_mib": 204800.0, "cpu_time_s": 2.5 * HOUR}


def steps(*starts):
    return [Step(str(n), start=START + at, elapsed_s=600) for n, at in enumerate(starts)]


def partition(rules):
    return A100S.replace("Default=YES", f"Default=YES {rules}")


@pytest.mark.parametrize(
    ("gpus", "job", "advised"),
    [
        (1, GREEDY, "--ntasks=1 --cpus-per-task=5 --mem=13G"),
        (1, {"cpus": 30}, "--ntasks=1 --cpus-per-task=4 --mem=32G"),
        (1, {"ram_mib": 204800.0}, "--mem=13G"),
        (1, {"ram_mib": 204800.0, "ram_used_mib": 40000}, "--mem=62G"),
        (1, GREEDY | {"ram_used_mib": None}, "--ntasks=1 --cpus-per-task=5 --mem=200G"),
        (1, {"ram_mib": 204800.0, "steps": steps(0, 600, 1200)}, "--mem=13G"),
        (2, GREEDY, "--cpus-per-gpu=4 --mem=16G"),
    ],
)
def test_the_amounts_to_request(gpus, job, advised):
    verdict = verdict_at(A100S, make_run(*[BUSY] * gpus, **job))
    assert codes(verdict) == ["excess-cpu-ram"]
    assert " ".join(options(verdict)) == advised
    assert verdict.wasted_gpu_hours == 0


SOUND = {
    "within its share": (A100S, make_run(BUSY, cpus=8, ram_mib=65536.0)),
    "used": (A100S, make_run(BUSY, **GREEDY | {"cpu_time_s": 9 * HOUR, "ram_used_mib": 90000})),
    "unknown": (A100S, make_run(BUSY, **GREEDY | {"cpu_time_s": None, "ram_used_mib": None})),
    "steps side by side": (
        A100S,
        make_run(BUSY, ram_mib=204800.0, ram_used_mib=20000, steps=steps(0, 0, 0, 0)),
    ),
    "failed": (A100S, make_run(BUSY, **GREEDY, state="FAILED")),
    "all GPUs": (A100S, make_run(*[BUSY] * 4, **GREEDY)),
    "one GPU a node": (A100S.replace("gpu:a100:4", "gpu:a100:1"), make_run(BUSY, **GREEDY)),
    "whole nodes": (partition("OverSubscribe=EXCLUSIVE"), make_run(BUSY, **GREEDY)),
    "default CPUs": (partition("DefCpuPerGPU=16"), make_run(BUSY, cpus=16, cpus_requested=1)),
    "default RAM": (partition("DefMemPerNode=204800"), make_run(BUSY, ram_mib=204800.0)),
    "RAM is not handed out": (A100S, make_run(BUSY, ram_mib=256000.0)),
    "CPUs for its RAM": (
        partition("MaxMemPerCPU=4096"),
        make_run(BUSY, cpus=30, ram_mib=122880.0, ram_used_mib=100000),
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_no_finding(name):
    assert "excess-cpu-ram" not in codes(verdict_at(*SOUND[name]))


@pytest.mark.parametrize(
    ("conf", "gpus", "first"),
    [(with_t4(), [LIGHT], "too-large"), (A100S, [BUSY, IDLE], "some-unused")],
)
def test_there_is_one_set_of_options(conf, gpus, first):
    verdict = verdict_at(conf, make_run(*gpus, **GREEDY), advice={"max_slowdown": 5})
    assert codes(verdict) == [first, "excess-cpu-ram"]
    assert [bool(finding.sbatch) for finding in worded(verdict)] == [True, False]
    assert [option for option in options(verdict) if "--mem" in option] == ["--mem=13G"]


def test_a_move_brings_its_cpus_and_ram_within_the_share_there():
    """Otherwise the first run on the slice would be told to change its request again."""
    job = {"cpus": 8, "cpus_requested": 8, "ram_mib": 61440.0, "cpu_time_s": HOUR / 2}
    verdict = verdict_at(SLICES, make_run(LIGHT, **job))
    assert codes(verdict) == ["too-large", "excess-cpu-ram"]
    assert {"--cpus-per-task=3", "--mem=13G"} <= set(options(verdict))
    assert "The share for the smaller GPU is 3 CPUs" in worded(verdict)[1].text


def test_default_cpus_do_not_move_with_the_job():
    conf = SLICES.replace("Default=YES", "Default=YES DefCpuPerGPU=16")
    run = make_run(LIGHT, cpus=16, cpus_requested=1, cpu_time_s=HOUR / 2)
    assert codes(verdict_at(conf, run)) == ["too-large"]
