"""`make soak`: many short jobs of mixed kinds through the lab, while faults strike at random."""

import argparse
import random
import sys
import time
from collections import Counter

from tests.lab import SLICE_TYPE, Lab
from tests.test_lab import faults
from tests.test_lab.helpers import load, query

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
]
QUEUE_LENGTH = 25
GPU_NODES = ("n1", "n2", "m1")


def submit(lab, rng, mem_mib):
    """Each submission holds its own amount of memory, which shows a mix-up of GPUs or jobs."""
    work = load(rng.choice([0, 10, 50, 100]), mem_mib, rng.choice([0.2, 2, 3, 4]))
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
    lab.sbatch(script, *options.split(), f"--job-name={mem_mib}", "--no-requeue", user=user)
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
                    submitted += submit(lab, rng, 1000 + submitted % 8000)
            time.sleep(0.5)

    while submitted < total:
        keep_busy(rng.uniform(3, 9))
        # Some passes are killed part of the way through.
        lab.run(
            f"timeout -s KILL {rng.choice([0.4, 0.8, 60])} gpueff collect",
            host="admin",
            check=False,
        )
        fault = rng.choice(FAULTS)
        with fault(lab, rng.choice(GPU_NODES)):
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


def check(lab):
    listing = lab.run("sacct -anPXD -S now-1days -o JobID,JobName,AllocTRES,AdminComment").stdout
    jobs = [line.split("|") for line in listing.splitlines()]
    gpu_jobs = {
        job_id: (int(name), line) for job_id, name, tres, line in jobs if "gres/gpu" in tres
    }
    rows = query(lab, "SELECT job_id, util_pct, mem_peak_mib, not_measured FROM runs")
    times_stored = Counter(row["job_id"] for row in rows)
    failures = {
        "drained nodes": list(lab.drained_nodes().items()),
        "stray processes": lab.gpueff_processes(),
        "runs not stored once": [
            job
            for job in {*gpu_jobs, *times_stored}
            if times_stored[job] != 1 or job not in gpu_jobs
        ],
        "runs with another job's memory": [
            row
            for row in rows
            if row["mem_peak_mib"] not in (None, 0, gpu_jobs.get(row["job_id"], [None])[0])
        ],
        "measured runs without a comment": [
            row for row in rows if row["util_pct"] is not None and not gpu_jobs[row["job_id"]][1]
        ],
        "files left in the inbox": list(lab.shared.glob("inbox/[!.]*")),
    }
    print(f"{len(gpu_jobs)} GPU runs, {len(rows)} stored")
    for reason, count in Counter(row["not_measured"] for row in rows).most_common():
        print(f"{count:6} {f'not measured: {reason}' if reason else 'measured'}")
    for what, found in failures.items():
        print(f"{len(found):6} {what} {found[:5] or ''}")
    return not any(failures.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    began = time.monotonic()
    with Lab(faults.SITE) as lab:
        jobs, struck = run_jobs(lab, args.jobs, random.Random(args.seed))
        drain(lab)
        print(
            f"{jobs} jobs and {struck} faults in {time.monotonic() - began:.0f} s, seed {args.seed}"
        )
        return 0 if check(lab) else 1


if __name__ == "__main__":
    sys.exit(main())
