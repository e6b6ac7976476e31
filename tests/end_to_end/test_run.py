"""`gpueff run` inside Slurm jobs."""

import json
import re

import pytest

pytestmark = pytest.mark.lab


def test_in_a_job_it_speaks_for_the_job_and_advises_in_the_sites_terms(lab):
    lab.configure(advice={"min_elapsed_s": 1})
    run = "gpueff run --json -o run-$SLURM_JOB_ID.json --"
    load = "gpu-load --util 10 --mem-mib 4096 --seconds 15"
    jobs = [
        lab.sbatch(f"{run} {load}", "--gres=gpu:1"),
        lab.sbatch(f"{run} srun {load}", "--gres=gpu:1"),
        lab.sbatch(
            f"CUDA_VISIBLE_DEVICES=${{CUDA_VISIBLE_DEVICES#*,}} {run} {load}", "--gres=gpu:2"
        ),
    ]
    lab.wait(*jobs)
    *whole, part = (
        json.loads((lab.home("alice") / f"run-{job}.json").read_text())["runs"][0] for job in jobs
    )
    for job, each in zip(jobs, whole, strict=False):
        assert (each["job_id"], each["gpu_count"], each["mem_peak_mib"]) == (job, 1, 4096)
        assert each["util_pct"] == pytest.approx(10, abs=3)
        assert "--partition=mig" in each["findings"][0]["sbatch"]
    # One of the job's two GPUs says nothing of what the job should request.
    assert (part["gpu_count"], part["mem_peak_mib"]) == (1, 4096)
    assert [(each["code"], each["sbatch"]) for each in part["findings"]] == [("too-large", [])]


def test_slurms_signals_reach_the_command_once(lab):
    listener = "trap 'echo heard' USR1; touch ready-$SLURM_JOB_ID; while :; do sleep 0.1; done"
    job = lab.sbatch(f'exec gpueff run -- sh -c "{listener}"', "--gres=gpu:1")
    lab.wait_for((lab.home("alice") / f"ready-{job}").exists)
    lab.run(["scancel", "--batch", "--signal=USR1", job])
    lab.wait_for(lambda: "heard" in lab.output(job))
    lab.run(["scancel", job])
    lab.wait(job)
    assert lab.output(job).count("heard") == 1
    assert re.search(rf"Job ID: {job} .* State: CANCELLED", lab.output(job))


def test_srun_on_two_nodes_gives_no_totals_and_inside_srun_each_node_its_own(lab):
    load = "gpu-load --util 95 --mem-mib 4096 --seconds 3"
    job = lab.sbatch(
        f"gpueff run --json -o around-$SLURM_JOB_ID.json -- srun {load}\n"
        f"srun sh -c 'gpueff run --json -o inside-$SLURM_JOB_ID-$SLURM_NODEID.json -- {load}'",
        "--nodes=2",
        "--gres=gpu:1",
    )
    lab.wait(job)
    around, *inside = (
        json.loads((lab.home("alice") / f"{name}.json").read_text())["runs"][0]
        for name in (f"around-{job}", f"inside-{job}-0", f"inside-{job}-1")
    )
    assert (around["util_pct"], around["wasted_gpu_hours"], around["gpu_count"]) == (None, None, 2)
    assert around["missing_nodes"] == inside[1]["nodes"]
    assert [(each["gpu_count"], each["mem_peak_mib"]) for each in inside] == [(1, 4096)] * 2
