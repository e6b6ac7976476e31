"""How scenes are made: by a generator that keeps the pace. This machine's are the simplest."""

import os
import threading
import time
from collections.abc import Generator
from contextlib import closing

from gpueff.base.errors import GpueffError
from gpueff.model.job import Job
from gpueff.reports.live.feed import Feed, agent_command
from gpueff.reports.live.frames import Frame
from gpueff.reports.live.scene import Scene, scene_of
from gpueff.settings.load import Settings
from gpueff.slurm.job_environment import has_gpu_shares, number
from gpueff.slurm_hooks.devices.bindings import check_bindings

Scenes = Generator[Scene, None, None]
_FIRST_FRAME_WAIT_S = 45.0  # Without persistence mode, NVML takes seconds for each GPU.
_ANSWER_WAIT_S = 1.0


class Pace:
    """Lets a generator wait for its next turn, until another thread stops it."""

    def __init__(self, interval_s: float) -> None:
        self.interval_s = interval_s
        self.stopped = threading.Event()
        self._turn_s = time.monotonic()

    def next_turn(self, feed: Feed | None = None) -> None:
        """Comes early if the feed ends."""
        self._turn_s = max(self._turn_s + self.interval_s, time.monotonic())
        while (left_s := self._turn_s - time.monotonic()) > 0 and (feed is None or feed.alive):
            if self.stopped.wait(min(left_s, _ANSWER_WAIT_S)):
                return

    def ask(self, feed: Feed) -> bool:
        """False while the first frames are still to come."""
        feed.ask(_ANSWER_WAIT_S)
        starting = len(feed.frames()) < feed.tasks and feed.alive
        return not starting or time.monotonic() - feed.began_s > _FIRST_FRAME_WAIT_S


def local_scenes(pace: Pace, settings: Settings, without_gpus: str) -> Scenes:
    """`without_gpus` begins the message for a machine that has none."""
    check_bindings()  # Here it is one line; in the agent, a traceback.
    # Inside a job whose container lacks Slurm's commands, only that job's GPUs are shown.
    around = number(os.environ, "SLURM_JOB_ID") or 0
    shared = bool(around) and has_gpu_shares(os.environ)
    with closing(Feed(agent_command(around, settings.file, shared), dict(os.environ), 1)) as feed:
        while not pace.stopped.is_set():
            if not pace.ask(feed):
                continue
            frames = feed.frames()
            frame = frames[0][0] if frames else Frame("", problem=feed.complaint or "NVML hangs")
            if frame.record is None or not feed.alive:
                reason = frame.problem or feed.complaint or "the agent has ended"
                raise GpueffError(f"{without_gpus}: {reason}")
            job = Job("", "0", 0, name=f"job {around} on {frame.node}" if around else frame.node)
            job.gpu_count, job.gpu_shares = len(frame.record.gpus), int(shared)
            yield scene_of(job, frames, [frame.node])
            pace.next_turn(feed)
