"""Which of the queue's jobs a watch means."""

import os
import re

from gpueff.base import units
from gpueff.base.errors import GpueffError
from gpueff.base.layout import blocks, shortened, table
from gpueff.settings.load import Settings
from gpueff.settings.recording import Slurm
from gpueff.slurm.job_environment import number
from gpueff.slurm.step import Queued, queued


def in_queue(slurm: Slurm, job_id: str) -> list[Queued]:
    """The job, or the tasks of the array, or the components, that the id names."""
    task = ["--array"] if "_" in job_id else []
    found = queued(slurm, *task, f"--jobs={job_id.partition('+')[0]}")
    return [
        each
        for each in found
        if job_id
        in (each.job.job_id, re.split("[_+]", each.job.job_id)[0], str(each.job.job_id_raw))
    ]


def with_gpus(found: list[Queued], settings: Settings) -> list[Queued]:
    """The jobs with GPUs: those that have started, if any has; else those that wait."""
    whole_node = settings.recorder.whole_node_partitions
    fitting = [each for each in found if each.wants_gpus or each.job.partition in whole_node]
    going = [each for each in fitting if each.job.state != "COMPLETING"]
    return [each for each in going if each.job.state != "PENDING"] or going or fitting


def named_jobs(settings: Settings, job_id: str) -> list[Queued]:
    """The caller's GPU jobs that the id names; empty once they have left the queue."""
    found = in_queue(settings.slurm, job_id)
    if others := [each.job for each in found if each.job.uid != os.getuid()]:
        raise GpueffError(f"job {job_id} is {others[0].user}'s; you can watch only your own jobs")
    if found and not with_gpus(found, settings):
        raise GpueffError(f"job {job_id} has no GPUs")
    return with_gpus(found, settings)


def own_jobs(settings: Settings) -> list[Queued]:
    """The GPU job that the caller is in, else all of the user's."""
    found = with_gpus(queued(settings.slurm, f"--user={os.getuid()}"), settings)
    found = [each for each in found if each.job.state != "COMPLETING"]
    around = number(os.environ, "SLURM_JOB_ID")
    same = [each for each in found if each.job.job_id_raw == around]
    return same or [each for each in found if each.job.base_id == around] or found


def listing(found: list[Queued]) -> str:
    jobs = sorted((each.job for each in found), key=lambda job: (job.base_id, job.job_id_raw))
    rows = [("JobID", "Name", "State", "Elapsed", "Nodes")] + [
        (
            job.job_id,
            shortened(job.name or "", 24),
            job.state or "",
            units.clock_time(job.elapsed_s or 0),
            shortened(",".join(job.nodes), 20),
        )
        for job in jobs
    ]
    return blocks(
        table(rows, "<<<><"), [f"Choose one, as in: gpueff watch {watch_id(jobs[0].job_id)}"]
    )


def watch_id(job_id: str) -> str:
    """The id by which to watch the job: its array's for waiting tasks, as in 200_[4-9]."""
    return job_id.partition("_[")[0]
