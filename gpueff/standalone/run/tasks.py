"""Brings together the copies of `gpueff run` that one srun has started, so that one reports.

They meet in a folder of the user's state directory. Each leaves its result there and goes, and the
last one takes them all. So no task waits for another's command.
"""

import contextlib
import hashlib
import itertools
import os
import re
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass

from gpueff.base.retry import wait_until
from gpueff.base.units import DAY_S
from gpueff.model.codec import encode, read_record
from gpueff.model.record import NodeRecord
from gpueff.slurm.job_environment import in_srun_step, number
from gpueff.spool.own import KEEP_DAYS, OwnDirectory

START_SKEW_S = 10.0  # How much later than this one another task may start.
_TASKS = "tasks"
_STARTED, _RESULT, _CLOSED = ".started", ".json", ".closed"
_MEETING = re.compile(r"[0-9a-f]{8}(\.\d+){4}(\.closed)?")


@dataclass
class Result:
    record: NodeRecord
    status: int  # The exit code, or the fatal signal negated.


def is_task(environ: Mapping[str, str]) -> bool:
    """Whether we are one of srun's tasks, each a whole command; a shell from --pty is none."""
    return in_srun_step(environ) and "SLURM_PTY_PORT" not in environ


def task_count(environ: Mapping[str, str]) -> int:
    """How many tasks run this command."""
    return (is_task(environ) and number(environ, "SLURM_STEP_NUM_TASKS")) or 1


class Meeting:
    def __init__(self, environ: Mapping[str, str], outputs: object) -> None:
        """Joins. `outputs` stands for the files that this task was told to write."""
        self._directory = OwnDirectory()
        self._count = task_count(environ)
        self._joined_s = time.monotonic()
        self.is_apart = False  # The tasks write different files, so each reports on its own.
        self._task = number(environ, "SLURM_PROCID") or 0
        cluster = _digest(environ.get("SLURM_CLUSTER_NAME"))
        ids = ("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID")
        step = ".".join([cluster, *(str(number(environ, name) or 0) for name in ids)])
        # A task may run several commands. Its nth meets the other tasks' nth.
        folders = (f"{_TASKS}/{step}.{turn}" for turn in itertools.count())
        self._folder = next(folder for folder in folders if self._enter(folder))
        self._outputs = _digest(outputs)
        self._directory.write(f"{self._folder}/{self._task}.{self._outputs}{_STARTED}", b"")
        if self._task == 0:
            self._remove_old()

    def _enter(self, folder: str) -> bool:
        """Whether this task has taken its place in a meeting that is still open."""
        closed = self._directory.path(folder + _CLOSED)
        if os.path.exists(closed):
            return False
        return _create(os.path.join(self._directory.make_folder(folder), str(self._task)))

    def leave(self, result: Result) -> list[Result]:
        """All the tasks' results, if this task is the last to end; else none."""
        self._directory.write(f"{self._folder}/{self._task}{_RESULT}", encode(result))
        patience_s = self._joined_s + START_SKEW_S - time.monotonic()
        wait_until(lambda: self._is_closed() or self._all_started(), patience_s, 0.2)
        started, ended = self._names(_STARTED), self._names(_RESULT)
        folder, results = self._directory.path(self._folder), []
        if len(ended) >= len(started) and _create(folder + _CLOSED):
            found = (read_record(Result, os.path.join(folder, name)) for name in ended)
            results = list(filter(None, found))
        self.is_apart = any(self._outputs not in name for name in started)
        # Where they are apart, a task that is still here needs the names to find that out.
        if results and not self.is_apart:
            shutil.rmtree(folder, ignore_errors=True)
        return results

    def _is_closed(self) -> bool:
        return os.path.exists(self._directory.path(self._folder + _CLOSED))

    def _all_started(self) -> bool:
        return len(self._names(_STARTED)) >= self._count

    def _names(self, ending: str) -> list[str]:
        try:
            names = os.listdir(self._directory.path(self._folder))
        except FileNotFoundError:
            return []
        return sorted(name for name in names if name.endswith(ending) and name[0].isdigit())

    def _remove_old(self) -> None:
        """Removes closed meetings after a day. One that a kill left open could still be running."""
        for entry in list(os.scandir(self._directory.path(_TASKS))):
            if not _MEETING.fullmatch(entry.name):
                continue
            with contextlib.suppress(OSError):
                age_days = (time.time() - entry.stat().st_mtime) / DAY_S
                if age_days > (1 if entry.name.endswith(_CLOSED) else KEEP_DAYS):
                    shutil.rmtree(entry.path.removesuffix(_CLOSED), ignore_errors=True)
                    os.unlink(entry.path)


def _create(path: str) -> bool:
    """Whether we are the one who made the file."""
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        return False
    return True


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:8]
