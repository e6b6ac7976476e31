"""`gpueff watch`: finds what to watch, on the cluster or on this machine.

Without an id: the job that the caller is in, else the user's running GPU job, else a pending one,
else this machine's GPUs. Several jobs give a list to choose from, and another user's is refused.
"""

import os
from contextlib import closing

from gpueff.base.errors import GpueffError
from gpueff.model.job import Job
from gpueff.model.source import Source
from gpueff.query.lookup import parse_job_id
from gpueff.reports.live import choose
from gpueff.reports.live.feed import Feed, agent_command
from gpueff.reports.live.follow import Follower, final_report, stored_runs
from gpueff.reports.live.frames import Frame
from gpueff.reports.live.pace import Pace
from gpueff.reports.live.scene import Scenes, memory_full_in_s, scene_of
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError
from gpueff.slurm.job_environment import has_gpu_shares, job_id_from, number
from gpueff.slurm_hooks.devices.bindings import check_bindings


def what_to_watch(job: str | None, settings: Settings, pace: Pace) -> Scenes | str:
    """Scenes; or text where there are none: jobs to choose from, or a finished job's report."""
    if job is not None:
        job_id = str(parse_job_id(job))
        found = choose.named_jobs(settings, job_id)
        if not found:
            return final_report(settings, stored_runs(settings, job_id))
    else:
        try:
            found, why = choose.own_jobs(settings), "you have no GPU job in the queue"
        except SlurmError as error:
            found, why = [], str(error)
        if not found:
            return _local_scenes(pace, settings, f"{why}; and this machine has no GPU to watch")
    return choose.listing(found) if len(found) > 1 else Follower(settings, found[0], pace).scenes()


def _local_scenes(pace: Pace, settings: Settings, without_gpus: str) -> Scenes:
    """Yields scenes of this machine's GPUs. `without_gpus` begins the error if it has none."""
    check_bindings()  # Here it is one line; in the agent, a traceback.
    # Inside a job whose container lacks Slurm's commands, only that job's GPUs are shown.
    job_id = number(os.environ, "SLURM_JOB_ID") or 0
    shared = bool(job_id) and has_gpu_shares(os.environ)
    with closing(Feed(agent_command(job_id, settings.file, shared), dict(os.environ), 1)) as feed:
        while not pace.stopped.is_set():
            if not feed.ask():
                continue
            frames = feed.frames()
            frame = frames[0][0] if frames else Frame("", problem=feed.complaint or "NVML hangs")
            if frame.record is None or not feed.alive:
                reason = frame.problem or feed.complaint or "the agent has ended"
                raise GpueffError(f"{without_gpus}: {reason}")
            name = f"job {job_id_from(os.environ, job_id)} on {frame.node}"
            job = Job("", "0", 0, name=name if job_id else frame.node)
            job.gpu_count, job.gpu_shares = len(frame.record.gpus), int(shared)
            scene = scene_of(job, frames, [frame.node], Source.WATCH)
            scene.full_in_s = memory_full_in_s(scene.run, settings.advice)
            yield scene
            pace.next_turn(feed)
