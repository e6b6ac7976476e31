"""Whether a job still runs, for a recorder whose Epilog may never come."""

from dataclasses import replace

from gpueff.base.proc import find_stepd, is_running, is_suspended, stepd_job
from gpueff.settings.recording import Slurm
from gpueff.slurm.command import SlurmError, run

_OVER = (
    *("PENDING", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED"),
    *("BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "REQUEUE_HOLD", "SPECIAL_EXIT", "COMPLETING"),
)


class Presence:
    def __init__(self, slurm: Slurm, job_names: tuple[str, ...], check_s: float) -> None:
        self._slurm = slurm
        self._job_names = job_names
        self._check_s = check_s
        self._stepd: int | None = None
        self._searches_left = self._batch_searches_left = 5  # Steps appear within the first polls.
        self._checked_s = self._title_read_s = 0.0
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
        """Whether the job runs; None if unknown. Slurm is asked only if it has no step here."""
        if not self._stepd_lives(now_s):
            overdue = now_s - self._checked_s >= self._check_s
            if not (overdue or self._searches_left > 0):
                return None
            self._searches_left -= 1
            self._stepd = find_stepd(self._job_names)
            if self._stepd is None:
                self._checked_s = now_s if overdue else self._checked_s
                return self._ask_slurm() if overdue else None
        self._checked_s = now_s
        self.steps_seen_s = round(now_s, 3)
        return True

    def _stepd_lives(self, now_s: float) -> bool:
        """Whether the slurmstepd runs. Its title is read now and then, as pids are reused."""
        if self._stepd is None or not is_running(self._stepd):
            return False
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
        job_id = self._job_names[0]
        brief = replace(self._slurm, timeout_s=2)  # The Epilog's signal waits meanwhile.
        try:
            listing = run(brief, "squeue", "-h", "-t", "all", "-j", job_id, "-o", "%A %T")
        except SlurmError as error:
            return [] if "Invalid job id" in str(error) else None
        return [line.split()[-1] for line in listing.splitlines() if line.startswith(f"{job_id} ")]
