"""Whether a job still runs, for a recorder whose Epilog may never come."""

import os
from dataclasses import replace

from gpueff.settings.recording import Slurm
from gpueff.slurm_hooks.devices.owners import find_stepd, is_suspended, stepd_job

_OVER = (
    *("PENDING", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED"),
    *("BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "REQUEUE_HOLD", "SPECIAL_EXIT", "COMPLETING"),
)


class Presence:
    def __init__(self, slurm: Slurm, job_names: tuple[str, ...], check_s: float) -> None:
        self._slurm = slurm
        self._job_names = job_names
        self._check_s = check_s
        self._stepd: str | None = None
        self._searches_left = self._batch_searches_left = 5  # Steps appear within the first polls.
        self._seen_s = self._title_read_s = 0.0
        self._follows_batch_step = False
        self.awaits_epilog = False  # It has ended, and Slurm gives its GPUs to no other job yet.
        self.steps_seen_s: float | None = None

    def has_just_ended(self, now_s: float) -> bool:
        """Whether the batch step, and with it the job, has ended since the last call."""
        if self._follows_batch_step:
            if self._stepd_lives(now_s):
                return False
            self._follows_batch_step = False
            states = self._states() or []
            self.awaits_epilog = "COMPLETING" in states
            return all(state in _OVER for state in states)
        if self._batch_searches_left > 0:
            self._batch_searches_left -= 1
            if stepd := find_stepd(self._job_names, step="batch"):
                self._stepd, self._follows_batch_step = stepd, True
        return False

    def check(self, now_s: float) -> bool | None:
        """None while it is not known. Slurm is asked only for a job that has no step here."""
        if not self._stepd_lives(now_s):
            overdue = now_s - self._seen_s >= self._check_s
            if not (overdue or self._searches_left > 0):
                return None
            self._searches_left -= 1
            self._stepd = find_stepd(self._job_names)
            if self._stepd is None:
                self._seen_s = now_s if overdue else self._seen_s
                return self._ask_slurm() if overdue else None
        self._seen_s = now_s
        self.steps_seen_s = round(now_s, 3)
        return True

    def _stepd_lives(self, now_s: float) -> bool:
        """Its title is read only now and then, to notice that the pid has been reused."""
        if self._stepd is None or not os.path.exists(f"/proc/{self._stepd}/ns/mnt"):
            return False  # Not even a zombie has that entry.
        if now_s - self._title_read_s < self._check_s:
            return True
        if stepd_job(self._stepd) not in self._job_names:
            return False
        self._title_read_s = now_s
        return True

    def is_suspended(self) -> bool:
        return self._stepd is not None and is_suspended(self._stepd)

    def _ask_slurm(self) -> bool | None:
        states = self._states()
        return None if states is None else any(state not in _OVER for state in states)

    def _states(self) -> list[str] | None:
        """What squeue says of the job; None if it does not answer."""
        # After an upgrade, this loads the new release's file among the old one's modules.
        from gpueff.slurm.command import SlurmError, run

        job_id = self._job_names[0]
        brief = replace(self._slurm, timeout_s=2)  # The Epilog's signal waits meanwhile.
        try:
            listing = run(brief, "squeue", "-h", "-t", "all", "-j", job_id, "-o", "%A %T")
        except SlurmError as error:
            return [] if "Invalid job id" in str(error) else None
        return [line.split()[-1] for line in listing.splitlines() if line.startswith(f"{job_id} ")]
