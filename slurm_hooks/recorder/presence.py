"""Whether a job still runs, for a recorder whose Epilog may never come."""

from dataclasses import replace

from gpueff.base.proc import find_stepd, is_running, is_suspended, stepd_job
from gpueff.settings.recording import Slurm
from gpueff.slurm.control import Phase, job_phase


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
            phase = self._phase()
            self.awaits_epilog = phase is Phase.COMPLETING
            return phase is not Phase.RUNNING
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
                if not overdue:
                    return None
                self._checked_s, phase = now_s, self._phase()
                return None if phase is None else phase is Phase.RUNNING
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

    def _phase(self) -> Phase | None:
        brief = replace(self._slurm, timeout_s=2)  # The Epilog's signal waits meanwhile.
        return job_phase(brief, self._job_names[0])
