"""`gpueff run` on a site with no admin: one report for a step, and a run for `gpueff JOBID`."""

import json

import pytest

from tests.rigs.lab.helpers import load
from tests.rigs.lab.site import Site, a100_node

pytestmark = pytest.mark.lab
RUN = "gpueff run --json -o $SLURM_JOB_ID.json --"
SCRIPTS = {
    "same GPUs": (
        f"srun gpueff run -- {load(20, 1000, 3)}",
        "-N2 --ntasks-per-node=2 --gres=gpu:1",
    ),
    "own GPUs": (f"srun {RUN} {load(60, 3000, 3)}", "-N1 -n2 --gpus-per-task=1"),
    "around": (f"{RUN} srun {load(60, 3000, 3)}", "-N2 -n2 --gres=gpu:1"),
    "in turn": (f"{RUN} {load(90, 50000, 2)}\nsleep 3\n{RUN} {load(30, 900, 3)}", "--gres=gpu:1"),
    "at once": (
        f"gpueff run -- {load(30, 2000, 4)} &\n{RUN} {load(30, 5000, 4)}\nwait",
        "--gres=gpu:1",
    ),
}


@pytest.fixture(scope="module")
def lab(open_lab):
    nodes = [a100_node("n1"), a100_node("n2")]
    with open_lab(Site(nodes, {"gpu": "Nodes=ALL"}, setup=False, hooks=False)) as lab:
        lab.env.pop("GPUEFF_CONFIG", None)
        yield lab


@pytest.fixture(scope="module")
def jobs(lab):
    jobs = {
        name: lab.sbatch(script, "--mem=1G", *options.split())
        for name, (script, options) in SCRIPTS.items()
    }
    lab.wait(*jobs.values())
    return jobs


def reported(lab, job):
    (run,) = json.loads((lab.home("alice") / f"{job}.json").read_text())["runs"]
    return run


def busy_s(run):
    return [gpu["util_pct"] / 100 * gpu["covered_s"] for gpu in run["gpus"]]


def test_tasks_that_share_gpus_make_one_report_and_one_run(lab, jobs):
    job = jobs["same GPUs"]
    assert lab.output(job).count("GPU Efficiency") == 1
    (run,) = lab.runs(job)
    assert (run["gpu_count"], run["missing_nodes"]) == (2, [])
    assert busy_s(run) == pytest.approx([1.2, 1.2], rel=0.4)


@pytest.mark.parametrize("name", ["own GPUs", "around"])
def test_the_report_and_the_kept_run_have_every_gpu_once(lab, jobs, name):
    for run in (reported(lab, jobs[name]), *lab.runs(jobs[name])):
        assert (run["gpu_count"], run["mem_peak_mib"]) == (2, 3000)
        assert len({gpu["uuid"] for gpu in run["gpus"]}) == 2
        assert busy_s(run) == pytest.approx([1.8, 1.8], rel=0.3)
    assert lab.output(jobs[name]) == ""


def test_commands_in_turn_add_up_and_the_pause_is_uncovered(lab, jobs):
    (run,) = lab.runs(jobs["in turn"])
    assert (run["mem_peak_mib"], reported(lab, jobs["in turn"])["mem_peak_mib"]) == (50000, 900)
    assert busy_s(run) == pytest.approx([2.7], rel=0.3)
    assert run["gpus"][0]["covered_s"] <= run["elapsed_s"] - 2


def test_commands_on_one_gpu_report_apart_and_count_together(lab, jobs):
    (run,) = lab.runs(jobs["at once"])
    assert (run["mem_peak_mib"], reported(lab, jobs["at once"])["mem_peak_mib"]) == (7000, 5000)
    assert busy_s(run) == pytest.approx([2.4], rel=0.4)


def test_a_cancelled_job_keeps_its_run_and_leaves_nothing(lab, jobs):
    job = lab.sbatch(f"srun gpueff run -- {load(50, 3000, 0)}", "-N2", "--gres=gpu:1")

    def peaks():
        return [gpu["mem_peak_mib"] for run in lab.runs(job) for gpu in run["gpus"]]

    lab.wait_for(lambda: lab.sacct(job, "State") == [{"State": "RUNNING"}])
    lab.wait_for(lambda: peaks() == [3000, 3000])
    lab.run(["scancel", job])
    lab.wait(job)
    assert peaks() == [3000, 3000]
    lab.wait_for(lambda: not lab.gpueff_processes())
