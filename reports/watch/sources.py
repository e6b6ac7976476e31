"""How scenes are made: by a generator that keeps the pace. This machine's are the simplest."""

import os
import threading
import time
from collections.abc import Generator
from contextlib import closing

from reports.watch.feed import Feed, agent_command
from reports.watch.scene import Scene, scene_of
from slurm_hooks.errors import GpueffError
from slurm_hooks.records.job import Job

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


def local_scenes(pace: Pace, without_gpus: str) -> Scenes:
    """`without_gpus` begins the message for a machine that has none."""
    host = os.uname().nodename.partition(".")[0]
    job = Job("", "0", 0, name=host)
    with closing(Feed(agent_command(), dict(os.environ), 1)) as feed:
        while not pace.stopped.is_set():
            if not pace.ask(feed):
                continue
            frames = feed.frames()
            if not (frames and frames[0][0].record and feed.alive):
                problem = frames[0][0].problem if frames else None
                raise GpueffError(f"{without_gpus}: {problem or feed.complaint or 'NVML hangs'}")
            yield scene_of(job, frames, [frames[0][0].node])
            pace.next_turn(feed)
