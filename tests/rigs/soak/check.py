"""Compares what the soak stored with Slurm's accounting and with the stand-in's truth."""

import json
import statistics
import time
from collections import Counter

from tests.rigs.lab.helpers import query

# A sample of the ring straddles each end of a recording.
_SLACK_S = 0.4


def gpu_runs(lab):
    """By job id and start: the run's own amount of memory, and its comment."""
    fields = "JobID,Start,JobName,AllocTRES,AdminComment"
    sacct = f"sacct -anPXD -S now-1days -o {fields}"
    listing = lab.run(sacct, env={"SLURM_TIME_FORMAT": "%s"}).stdout
    runs, restarts = {}, Counter()
    for job_id, start, name, tres, comment in sorted(
        row.split("|") for row in listing.splitlines()
    ):
        if "gres/gpu" in tres:
            mem_mib = int(name) + int(job_id.partition("_")[2] or 0) + 4 * restarts[job_id]
            runs[job_id, int(start)] = mem_mib, comment
        restarts[job_id] += 1
    return runs


def true_work(gpu, mem_mib, loads):
    """The busy seconds and the busy share of the job's load on this GPU."""
    to_wall_s = time.time() - time.monotonic()
    for load in loads[gpu["uuid"]]:
        levels = load.rows[0][1]
        if levels.mem_mib == mem_mib and -5 < load.start_us / 1e6 + to_wall_s - gpu["start"] < 60:
            return max(0, load.end_us - load.start_us) / 1e8 * levels.util, levels.util / 100
    return 0.0, 0.0


def compare_utilization(lab, runs):
    """The GPUs whose mean cannot be that of their covered time, and the others' errors."""
    loads = {
        device.uuid: machine.loads(device)
        for machine in (lab.machine(name) for name, node in lab.nodes.items() if node.gpus)
        for device in machine.devices
    }
    wrong, errors = [], []
    for gpu in query(lab, "SELECT * FROM run_gpus WHERE util_pct IS NOT NULL"):
        mem_mib, _ = runs.get((gpu["job_id"], gpu["start"]), (None, None))
        busy_s, share = true_work(gpu, mem_mib, loads)
        # Slurm's times are whole seconds, so the run may have been up to one longer.
        unread_s = gpu["end"] + 1 - gpu["start"] - gpu["covered_s"]
        stated_s = gpu["covered_s"] * gpu["util_pct"] / 100
        least_s = busy_s - share * max(0, unread_s)
        if unread_s < -_SLACK_S or not least_s - _SLACK_S <= stated_s <= busy_s + _SLACK_S:
            wrong.append({**gpu, "true_busy_s": busy_s})
        elif unread_s <= 1:
            errors.append(abs(stated_s - busy_s) / gpu["covered_s"] * 100)
    return wrong, errors


def archived_with_readings(lab):
    runs = (json.loads(path.read_text()) for path in lab.shared.glob("archive/*/*/[!.]*.json"))
    return [
        (run["job"]["job_id"], run["job"]["start"])
        for run in runs
        if any(record["gpus"] for record in run["records"])
    ]


def check(lab):
    runs = gpu_runs(lab)
    rows = query(lab, "SELECT job_id, start, util_pct, mem_peak_mib, not_measured FROM runs")
    times_stored = Counter((row["job_id"], row["start"]) for row in rows)
    with_gpus = {(row["job_id"], row["start"]) for row in query(lab, "SELECT * FROM run_gpus")}
    newest = dict(sorted(runs))  # sacctmgr reaches no other run of a job.
    known = [(row, *runs[key]) for row in rows if (key := (row["job_id"], row["start"])) in runs]
    wrong, errors = compare_utilization(lab, runs)
    failures = {
        "drained nodes": list(lab.drained_nodes().items()),
        "stray processes": lab.gpueff_processes(),
        "runs not stored once": [
            key for key in {*runs, *times_stored} if times_stored[key] != 1 or key not in runs
        ],
        "archived runs whose readings the database lacks": [
            key for key in archived_with_readings(lab) if key not in with_gpus
        ],
        "runs with another run's memory": [
            row for row, mem_mib, _ in known if row["mem_peak_mib"] not in (None, 0, mem_mib)
        ],
        "GPUs whose utilization is not the truth": wrong,
        "measured runs without a comment": [
            row
            for row, _, comment in known
            if row["util_pct"] is not None and newest[row["job_id"]] == row["start"] and not comment
        ],
        "files left in the inbox": list(lab.shared.glob("inbox/[!.]*")),
        "files set aside": list(lab.shared.glob("rejected/*")),
    }
    print(f"{len(runs)} GPU runs, {len(rows)} stored, {len(runs) - len(newest)} of them requeued")
    for reason, count in Counter(row["not_measured"] for row in rows).most_common():
        print(f"{count:6} {f'not measured: {reason}' if reason else 'measured'}")
    if errors:
        median = statistics.median(errors)
        print(f"{len(errors):6} GPUs read throughout, with a median error of {median:.2f} points")
    for what, found in failures.items():
        print(f"{len(found):6} {what} {found[:5] or ''}")
    return not any(failures.values())
