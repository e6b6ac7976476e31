"""The lines that end a job's own output. TaskEpilog runs this as the user, on local files alone."""

import argparse
import os
import sys
import time
from collections.abc import Mapping, Sequence

from reports.advice.findings import Verdict
from reports.advice.judge import judge
from reports.inventory.published import load_inventory
from reports.job_environment import cpu_time_s, job_from, number, was_given_gpus
from reports.views.ending import ending, ending_without_readings
from reports.views.layout import for_stream
from slurm_hooks.config.settings import Settings, load_settings
from slurm_hooks.node.local import NodeDirectory
from slurm_hooks.records.run import Run


def summary(
    settings: Settings, local_dir: str, environ: Mapping[str, str], interactive: bool, now: float
) -> str | None:
    job_id_raw = number(environ, "SLURM_JOB_ID")
    if not settings.summary.enabled or not job_id_raw:
        return None
    node = environ.get("SLURMD_NODENAME") or os.uname().nodename.partition(".")[0]
    directory = NodeDirectory(local_dir, node)
    record = directory.snapshot(job_id_raw)
    if record is None:
        return ending_without_readings(job_id_raw) if was_given_gpus(environ, settings) else None
    # A snapshot lags by a poll. Beyond that the recorder has stopped, and the rest is uncovered.
    fresh = now - record.end <= 2 * settings.recorder.interval_s + 1
    job = job_from(environ, record, record.end if fresh else now)
    job.batch, job.cpu_time_s = not interactive, cpu_time_s(job_id_raw)
    several_nodes = (number(environ, "SLURM_JOB_NUM_NODES") or 1) > 1
    run = Run(job, [record], partial=several_nodes or "SLURM_HET_SIZE" in environ)
    if run.partial or job.is_array_task:
        return ending(run, Verdict())
    inventory = load_inventory(settings, job.cluster, str(directory.inventory_path))
    return ending(run, judge(run, inventory, settings))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--config")
    parser.add_argument("--local-dir")
    parser.add_argument("--interactive", action="store_true")
    try:
        args, _ = parser.parse_known_args(argv)
        settings = load_settings(args.config)
        local_dir = args.local_dir or settings.paths.local_dir
        if text := summary(settings, local_dir, os.environ, args.interactive, time.time()):
            # One unbuffered write: other tasks may share the file, and nothing is left to flush.
            os.write(2, f"\n{for_stream(text, sys.stderr)}\n".encode())
    except Exception:
        return 0  # No fault of ours may show in a job's output.
    return 0


if __name__ == "__main__":
    sys.exit(main())
