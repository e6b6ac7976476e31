"""`make soak`: many short jobs of mixed kinds through the lab, while faults strike at random."""

import argparse
import functools
import random
import sys
import time
from dataclasses import replace

from tests.rigs.lab import SLICE_TYPE, Lab, faults
from tests.rigs.lab.helpers import load
from tests.rigs.soak.check import check

FAULTS = [
    faults.recorder_killed,
    faults.slurmd_restarted,
    faults.slurmdbd_down,
    faults.nvml_missing,
    faults.nvml_init_failing,
    faults.nvml_calls_failing,
    faults.nvml_hanging,
    faults.python_broken,
    faults.python_hanging,
    faults.configuration_broken,
    faults.local_disk_full,
    faults.shared_missing,
    faults.shared_read_only,
    faults.shared_full,
    faults.shared_hanging,
    functools.partial(faults.epilog_late, seconds=4),
    functools.partial(faults.clock_skewed, offset_s=20),
    functools.partial(faults.clock_skewed, offset_s=-200),
    faults.database_lost,
    faults.database_restored,
    faults.diskless_reboot,
]
SITE = replace(
    faults.SITE,
    # A requeued job waits until its old credential has expired.
    slurm_conf=[*faults.SITE.slurm_conf, "AuthInfo=cred_expire=20"],
    settings=faults.SITE.settings
    | {"recorder": faults.SITE.settings["recorder"] | {"live_interval_s": 4}},
)
QUEUE_LENGTH = 25
GPU_NODES = ("n1", "n2", "m1")


def submit(lab, rng, mem_mib):
    """Each run holds its own amount of memory, which tells its load and shows a mix-up."""
    own_mib = f"$(({mem_mib} + ${{SLURM_ARRAY_TASK_ID:-0}} + 4 * ${{SLURM_RESTART_COUNT:-0}}))"
    work = load(rng.choice([0, 10, 50, 100]), own_mib, rng.choice([0.2, 2, 4, 8]))
    script, options, count = rng.choice(
        [
            (work, "--gres=gpu:1", 1),
            (work, "--gpus=2 --nodes=1", 1),
            (f"{work}; exit 1", "--gres=gpu:1", 1),
            (f"{work}; scancel $SLURM_JOB_ID; sleep 9", "--gres=gpu:1", 1),
            (f"srun {work}", "--nodes=2 --gres=gpu:1", 1),
            (work, "--gres=gpu:1 --array=1-3", 3),
            (work, f"--partition=mig --gres=gpu:{SLICE_TYPE}:1", 1),
            ("sleep 1", "--partition=gpu", 1),
        ]
    )
    user = rng.choice(["alice", "bob"])
    lab.sbatch(script, *options.split(), f"--job-name={mem_mib}", "--requeue", user=user)
    return count


def run_jobs(lab, total, rng):
    submitted = struck = 0

    def keep_busy(seconds):
        nonlocal submitted
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            queued = len(lab.run("squeue -h -r").stdout.splitlines())
            for _ in range(QUEUE_LENGTH - queued):
                if submitted < total:
                    submitted += submit(lab, rng, 1000 + 16 * (submitted % 500))
            time.sleep(0.5)

    due = []
    while submitted < total:
        keep_busy(rng.uniform(3, 9))
        # Some passes are killed part of the way through.
        lab.run(
            f"timeout -s KILL {rng.choice([0.4, 0.8, 60])} gpueff collect",
            host="admin",
            check=False,
        )
        due = due or rng.sample(FAULTS, len(FAULTS))  # Each strikes once before any does again.
        with due.pop()(lab, rng.choice(GPU_NODES)):
            keep_busy(rng.uniform(1, 5))
        struck += 1
        print(f"{submitted} jobs, {struck} faults", file=sys.stderr, flush=True)
    lab.wait_for(lambda: not lab.run("squeue -h").stdout, "the queue to empty", timeout_s=600)
    return submitted, struck


def drain(lab):
    lab.settle()
    for node in GPU_NODES:
        lab.gpueff("collect", user="root", host=node)
    lab.configure(collector={"node_wait_s": 0, "site_interval_s": 0})
    lab.wait_for(lambda: not lab.run("sacct -anX -s R,PD").stdout, "accounting to catch up")
    time.sleep(2)  # The search for unrecorded jobs goes by whole seconds.
    lab.wait_for(
        lambda: " 0 comments due" in lab.gpueff("collect", user="root", check=False).stdout,
        "the last comments",
        timeout_s=600,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    began = time.monotonic()
    with Lab(SITE) as lab:
        jobs, struck = run_jobs(lab, args.jobs, random.Random(args.seed))
        drain(lab)
        print(
            f"{jobs} jobs and {struck} faults in {time.monotonic() - began:.0f} s, seed {args.seed}"
        )
        return 0 if check(lab) else 1


if __name__ == "__main__":
    sys.exit(main())
