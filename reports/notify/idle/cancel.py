"""Cancels jobs that stayed idle after their warning. Any doubt spares a job.

A live record can be minutes old, and the job may have resumed since. So nothing is cancelled on
the records that made it a candidate: each of its nodes must send a newer one while we wait.
"""

import time
from collections.abc import Callable
from dataclasses import replace

from gpueff.base.log import log
from gpueff.base.retry import attempts
from gpueff.base.units import rough_time
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.reports.notify.idle.idle_periods import IdlePeriod, is_due_cancellation
from gpueff.reports.notify.idle.survey import actionable_idle_period
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError
from gpueff.slurm.control import cancel_job, is_still_there, running_jobs
from gpueff.spool.idle_warnings import Cancellation, Cancellations, IdleWarning, last_warning
from gpueff.spool.mail import Ledger
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import Database
from gpueff.store.runs import select_runs

_POLL_S = 1.0


class Canceller:
    def __init__(self, db: Database, settings: Settings, say: Callable[[str], None]) -> None:
        self._db, self._settings, self._idle, self._say = db, settings, settings.idle, say
        self._ledger, self._cancellations = Ledger(settings), Cancellations(settings)
        self._earlier = self._cancellations.recent(time.time())
        self._arrivals: dict[tuple[str, int, str, float], float] = {}
        self.count = 0

    def follow_up(self) -> None:
        """Finds out what became of jobs for which a pass failed or died around its scancel."""
        for each in self._earlier:
            if each.state not in ("asked", "taken"):
                continue
            key = [each.cluster, each.job_id_raw, each.start]
            stored = select_runs(self._db, "cluster = ? AND job_id_raw = ? AND start = ?", key)
            state = next((run.job.state or "" for _, run in stored), None)
            if self._is_still_there(each) or (state and not state.startswith("CANCELLED")):
                self._cancellations.discard(each)
            elif state or each.state == "taken":
                self._note_done(each)

    def candidates(self, periods: list[IdlePeriod]) -> list[IdlePeriod]:
        return [period for period in periods if self._expired_warning(period)]

    def cancel_confirmed(self, candidates: list[IdlePeriod]) -> None:
        wait_s = self._settings.recorder.live_interval_s + self._idle.max_reading_age_s
        shared, waiting = SharedDirectory(self._settings), candidates
        for _ in attempts(wait_s, _POLL_S):
            waiting = [p for p in waiting if not self._settle(p, shared.live_records_of(p.job))]
            if not waiting or self._is_full():
                break
        for period in waiting:
            why = "max_cancels_per_pass" if self._is_full() else "not every node sent new readings"
            _log_spared(period.job, why)

    def _is_full(self) -> bool:
        return self.count >= self._idle.max_cancels_per_pass

    def _expired_warning(self, period: IdlePeriod) -> IdleWarning | None:
        """The warning on which the job may be cancelled now."""
        warning = last_warning(self._ledger, self._earlier, period.job, trial=False)
        return warning if is_due_cancellation(period, warning, self._idle, time.time()) else None

    def _settle(self, old: IdlePeriod, records: list[NodeRecord]) -> bool:
        """Spares or cancels the job if the records allow; False while it has to wait."""
        period = actionable_idle_period(old.job, records, self._settings)
        if period is None or period.took_memory_since(old) or not self._expired_warning(period):
            _log_spared(old.job, "it resumed or ended, or its readings are incomplete")
            return True
        known_s = {record.node: record.elapsed_s for record in old.run.records}
        is_new = all(record.elapsed_s > known_s[record.node] for record in records)
        for record in records:
            self._arrivals.setdefault(_version(record), time.monotonic() - _POLL_S)
        if self._is_full() or not (is_new and self._is_fresh(period)):
            return False
        self._check_and_cancel(old.job, records)
        return True

    def _is_fresh(self, period: IdlePeriod) -> bool:
        """Whether all readings are recent, also by our clock: a node's may be ahead."""
        first = min(self._arrivals[_version(record)] for record in period.run.records)
        age_s, max_age_s = time.monotonic() - first + period.unread_s, self._idle.max_reading_age_s
        return age_s <= max_age_s and period.is_fresh(time.time(), max_age_s)

    def _check_and_cancel(self, job: Job, records: list[NodeRecord]) -> None:
        """Cancels the job, if Slurm says that it is still that run, with those nodes."""
        running = running_jobs(self._settings.slurm, job.cluster, job.uid)
        identity = (job.job_id_raw, job.job_id, job.uid, job.start)
        same = [j for j in running if (j.job_id_raw, j.job_id, j.uid, j.start) == identity]
        period = actionable_idle_period(same[0], records, self._settings) if same else None
        warning = self._expired_warning(period) if period else None
        if not (period and warning and self._is_fresh(period)):
            _log_spared(job, "it changed, or Slurm was slow to answer")
            return
        dry_run = self._idle.cancel != "on"
        facts = {**_facts(job), "idle_s": round(period.idle_s), "dry_run": dry_run}
        log("info", "cancelling an idle job", **facts)
        cancellation = _cancellation(period, warning)
        if dry_run:
            self._cancellations.save(replace(cancellation, state="dry-run"))
            self.count += 1
        else:
            self._cancel(job, cancellation)
        self._say(f"{'Dry run: would have cancelled' if dry_run else 'Cancelled'} {named(period)}.")

    def _cancel(self, job: Job, cancellation: Cancellation) -> None:
        """Runs scancel, and notes each step so that `follow_up` can go on after a failure."""
        self._cancellations.save(cancellation)
        cancel_job(self._settings.slurm, job)
        self._cancellations.save(replace(cancellation, state="taken"))
        if self._is_still_there(cancellation):
            self._cancellations.discard(cancellation)
            raise SlurmError(
                f"job {job.job_id} still runs after scancel; is this account an Operator?"
            )
        self._note_done(cancellation)

    def _is_still_there(self, of: Cancellation) -> bool:
        return is_still_there(self._settings.slurm, of.cluster, of.uid, of.job_id, of.start)

    def _note_done(self, cancellation: Cancellation) -> None:
        self._cancellations.save(replace(cancellation, state="done"))
        self.count += 1


def _cancellation(period: IdlePeriod, warning: IdleWarning) -> Cancellation:
    job = period.job
    return Cancellation(
        time=time.time(),
        state="asked",
        cluster=job.cluster,
        job_id_raw=job.job_id_raw,
        start=job.start,
        job_id=job.job_id,
        user=job.user or "",
        uid=job.uid,
        name=job.name,
        idle_s=period.idle_s,
        warned_at=warning.time,
    )


def _version(record: NodeRecord) -> tuple[str, int, str, float]:
    return record.cluster, record.job_id_raw, record.node, record.elapsed_s


def named(period: IdlePeriod) -> str:
    return f"job {period.job.job_id} of {period.job.user}, idle for {rough_time(period.idle_s)}"


def _facts(job: Job) -> dict[str, object]:
    return {"cluster": job.cluster, "job_id": job.job_id, "user": job.user}


def _log_spared(job: Job, why: str) -> None:
    log("info", "idle job spared", **_facts(job), why=why)
