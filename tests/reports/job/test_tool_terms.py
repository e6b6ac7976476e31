"""Advice in the terms of whoever wrote the batch script."""

from dataclasses import replace

import pytest

from gpueff.advice.request import Gres, RequestChange
from gpueff.model.workload import Workload
from gpueff.reports.job.guidance import advice_lines, worded
from gpueff.reports.job.tool_terms import tool_advice
from tests.gpueff.advice.sites import SLICE, SLICES, verdict_at
from tests.rigs.builders import make_run

SCRIPT = Workload("0" * 12, "my train.sh", "script")
EVERYTHING = RequestChange(
    "mig", 2, Gres("t4", 2), 4, constraint=(), ram_mib=8192, time_s=5401, tasks=4
)


def light(kind):
    run = make_run()
    run.job.workload = kind and replace(SCRIPT, kind=kind)
    return verdict_at(SLICES, run)


def said(*args):
    return " ".join(advice_lines(*args))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (
            "snakemake",
            "slurm_partition='mig', nodes=2, gres='gpu:t4:2', tasks_per_gpu=1, cpus_per_task=4,"
            " constraint='', mem_mb=8192, runtime=91,",
        ),
        (
            "submitit",
            "slurm_partition='mig', nodes=2, slurm_gres='gpu:t4:2', tasks_per_node=2,"
            " cpus_per_task=4, slurm_constraint='', slurm_mem='8G', timeout_min=91,",
        ),
        (
            "nextflow",
            "queue 'mig' cpus 4 memory '8192 MB' time '91m'"
            " clusterOptions '--nodes=2 --gres=gpu:t4:2 --ntasks=4 --constraint=\"\"'",
        ),
    ],
)
def test_every_part_of_a_change_has_the_tools_name(kind, expected):
    assert " ".join(line.strip() for line in tool_advice(kind, EVERYTHING).lines) == expected


@pytest.mark.parametrize("kind", ["snakemake", "submitit", "nextflow"])
def test_a_tools_user_gets_no_sbatch_lines_but_programs_do(kind):
    verdict = light(kind)
    (finding,), report = worded(verdict), said(verdict, replace(SCRIPT, kind=kind))
    for text in (report, finding.text):
        assert (kind in text.lower(), f"gpu:{SLICE}:1" in text) == (True, True)
        assert ("#SBATCH" in text, "gpueff fix" in text) == (False, False)
    assert finding.sbatch[:2] == ["--partition=mig", f"--gres=gpu:{SLICE}:1"]


def test_fix_is_named_only_where_it_can_make_the_change():
    verdict = light("script")
    assert "Run `gpueff fix 'my train.sh'`" in said(verdict, SCRIPT, ["array", "job-name"])
    assert "gpueff fix" not in said(verdict, replace(SCRIPT, kind="name"))
    overridden = said(verdict, SCRIPT, ["gpus-per-node", "array", "partition"])
    assert "gpueff fix" not in overridden
    assert "Take out --gpus-per-node and --partition there." in overridden


def test_runs_are_called_alike_only_if_there_are_several():
    verdict = light("script")
    assert "alike" not in said(verdict, SCRIPT)
    assert "The last 5 runs of my train.sh were alike." in said(
        replace(verdict, alike_runs=5), SCRIPT
    )


@pytest.mark.parametrize("workload", [None, replace(SCRIPT, kind="name")])
def test_options_from_the_command_line_are_changed_there(workload):
    wrapped = said(replace(light("name"), is_wrapped=True), workload, ["gpus", "wrap"])
    assert f"and use: --partition=mig --gres=gpu:{SLICE}:1" in " ".join(wrapped.split())
    assert "script" not in wrapped
    assert "Take out --gpus there." in said(light("name"), workload, ["gpus"])
