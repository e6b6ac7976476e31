"""Why a run has no figures, as a word for programs and as a sentence for people."""

import time
from collections.abc import Iterable

from gpueff.base import units
from gpueff.base.layout import shortened
from gpueff.model.run import Run
from gpueff.query.absence import AbsentRun
from gpueff.settings.load import Settings

_QUEUED_STATES = ("PENDING", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_SLACK_S = 60
_UNSENT = "Its nodes lack gpueff, or cannot send it."
HOW_TO_RECORD = "To measure a job, add the line `gpueff record` near the top of its batch script."


def has_started(run: Run) -> bool:
    return bool(run.job.start) and run.job.state not in _QUEUED_STATES


def record_hint(runs: Iterable[Run]) -> str:
    """How to get figures, if some of the runs lack them because nobody recorded; else nothing."""
    is_needed = any(isinstance(run, AbsentRun) and run.can_record for run in runs)
    return HOW_TO_RECORD if is_needed else ""


def status(run: Run, settings: Settings) -> str:
    job = run.job
    if run.is_recorded:
        return "recorded"
    if job.state in _QUEUED_STATES:
        return "pending"
    if not job.start:
        return "never-ran"
    if isinstance(run, AbsentRun) and run.is_out_of_reach:
        return "not-available"
    whole_node = job.partition in settings.recorder.whole_node_partitions
    may_have = whole_node or (isinstance(run, AbsentRun) and run.may_have_gpus)
    if not (job.gpu_count or job.gpus_requested or job.gpu_shares or may_have):
        return "no-gpus"
    return "no-figures-yet" if job.end is None else "not-recorded"


def no_figures_reason(run: Run, settings: Settings) -> str | None:
    """The reason as a sentence; None for a run that was recorded."""
    job, word = run.job, status(run, settings)
    subject = f"Job {shortened(job.job_id, 40)}"
    if word == "recorded":
        return None
    if word == "pending":
        return f"{subject} is pending, so there is nothing to report yet."
    if job.state == "REVOKED":
        return f"{subject} went to another cluster of the federation; name that one with -M."
    if word == "never-ran":
        return f"{subject} never ran, so there is nothing to report."
    if word == "no-gpus":
        verb = "has" if job.end is None else "had"
        return f"{subject} {verb} no GPUs: Slurm lists none, and gpueff recorded none."
    if isinstance(run, AbsentRun):
        return f"{subject} {run.why} {record_hint([run])}".rstrip()
    if not settings.recorder.covers(job.partition):
        cause = f"gpueff does not record partition {job.partition}"
        return f"{subject} was not measured: {cause}. {HOW_TO_RECORD}"
    patience_s = settings.shipper.retry_s + _SLACK_S
    if job.end is None and (job.elapsed_s or 0) > settings.recorder.live_interval_s + patience_s:
        return (
            f"{subject} is running, but no figures have arrived yet, and they are overdue. Its "
            f"nodes may lack gpueff. `gpueff watch {job.job_id}` shows its GPUs now."
        )
    if job.end is None:
        return (
            f"{subject} is running, and no figures have arrived yet; nodes send them every "
            f"{units.rough_time(settings.recorder.live_interval_s)}. "
            f"`gpueff watch {job.job_id}` shows its GPUs now."
        )
    if (ago_s := time.time() - job.end) < settings.collector.node_wait_s:
        is_due = ago_s < patience_s
        return (
            f"{subject} ended {units.rough_time(max(1, ago_s))} ago, and gpueff has no "
            "record of it so far. "
            + ("Try again in a minute." if is_due else f"{_UNSENT} {HOW_TO_RECORD}")
        )
    return (
        f"{subject} was not measured: gpueff has no record of it. It may have run before "
        f"gpueff was installed, or on nodes without it. {HOW_TO_RECORD}"
    )
