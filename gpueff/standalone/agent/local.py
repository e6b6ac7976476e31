"""Scenes of this machine's GPUs, from an agent that runs without Slurm."""

import os
from contextlib import closing

from gpueff.base.errors import GpueffError
from gpueff.model.job import Job
from gpueff.model.source import Source
from gpueff.reports.live.feed import Feed, agent_command
from gpueff.reports.live.frames import Frame
from gpueff.reports.live.pace import Pace
from gpueff.reports.live.scene import Scenes, scene_of
from gpueff.settings.load import Settings
from gpueff.slurm.job_environment import has_gpu_shares, number
from gpueff.slurm_hooks.devices.bindings import check_bindings


def local_scenes(pace: Pace, settings: Settings, without_gpus: str) -> Scenes:
    """Yields a scene each turn. `without_gpus` begins the error for a machine that has none."""
    check_bindings()  # Here it is one line; in the agent, a traceback.
    # Inside a job whose container lacks Slurm's commands, only that job's GPUs are shown.
    job_id = number(os.environ, "SLURM_JOB_ID") or 0
    shared = bool(job_id) and has_gpu_shares(os.environ)
    with closing(Feed(agent_command(job_id, settings.file, shared), dict(os.environ), 1)) as feed:
        while not pace.stopped.is_set():
            if not pace.ask(feed):
                continue
            frames = feed.frames()
            frame = frames[0][0] if frames else Frame("", problem=feed.complaint or "NVML hangs")
            if frame.record is None or not feed.alive:
                reason = frame.problem or feed.complaint or "the agent has ended"
                raise GpueffError(f"{without_gpus}: {reason}")
            job = Job("", "0", 0, name=f"job {job_id} on {frame.node}" if job_id else frame.node)
            job.gpu_count, job.gpu_shares = len(frame.record.gpus), int(shared)
            yield scene_of(job, frames, [frame.node], Source.WATCH)
            pace.next_turn(feed)
