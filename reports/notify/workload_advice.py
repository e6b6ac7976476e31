"""What a digest says of a workload: the advice that holds now, and none that was followed."""

from dataclasses import replace

from gpueff.advice.briefs import brief_of, latest_submitted, recent, same_request
from gpueff.advice.findings import Verdict
from gpueff.advice.history import MAX_RUNS, history_from
from gpueff.advice.judge import judge, judge_together
from gpueff.advice.workload import InWorkload, judge_workload
from gpueff.inventory.model import Inventory
from gpueff.model.history import History
from gpueff.model.run import Run
from gpueff.settings.load import Settings
from gpueff.spool.workloads import read_history
from gpueff.store import mail_due
from gpueff.store.database import Database
from gpueff.store.runs import load_brief


def leave_out_mended(db: Database, settings: Settings, user: str) -> None:
    """Leaves out the user's jobs from before their workload followed its advice."""
    for cluster, uid, key in mail_due.workloads(db, user):
        history = read_history(settings, cluster, uid, key)
        for advice in history.advice if history else []:
            if advice.status == "followed" and advice.status_job_id:
                mail_due.leave_out_before(db, user, key, advice.status_job_id)


def verdict_to_mail(
    db: Database, worst: Run, key: str | None, inventory: Inventory, settings: Settings
) -> Verdict:
    """The workload's verdict or, if that is fine on the whole, its worst job's.

    It has no findings if the workload is fine since its request changed, or was hurt by that.
    """
    job = worst.job
    if key is None:
        if job.is_array_task:  # One task's advice could starve another of memory or time.
            return judge_together(mail_due.array_tasks(db, job), inventory, settings)
        return judge(worst, inventory, settings)
    history = _history(db, worst, key, inventory, settings)
    briefs = recent(history, settings)
    is_current = same_request(brief_of(worst, inventory, settings), latest_submitted(briefs))
    if not is_current or len({brief.submission for brief in briefs}) > 1:
        runs = [run for brief in briefs if (run := load_brief(db, job.cluster, brief))]
        verdict = judge_workload(history, runs, inventory, settings)
        if verdict.withdrawn and not is_current:  # Its findings are of other GPUs than this job's.
            return replace(verdict, findings=[])
        if verdict.wasted_gpu_hours or verdict.freeable_gpu_hours or verdict.withdrawn:
            return verdict
        if not is_current:
            return Verdict()
    tasks = mail_due.array_tasks(db, job) if job.is_array_task else [worst]
    return InWorkload(history, inventory, settings).judge_together(tasks)


def _history(db: Database, run: Run, key: str, inventory: Inventory, settings: Settings) -> History:
    """The workload's history; from the stored runs if the collector has not written it yet."""
    history = read_history(settings, run.job.cluster, run.job.uid or 0, key)
    if history and history.runs:
        return history
    return history_from(mail_due.latest_runs(db, key, MAX_RUNS) or [run], inventory, settings)
