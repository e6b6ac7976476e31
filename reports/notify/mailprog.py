"""The text that the mailprog hook adds to Slurm's END, FAIL and TIME_LIMIT mail."""

from collections.abc import Mapping

from gpueff.base.errors import GpueffError
from gpueff.base.layout import as_ascii
from gpueff.base.retry import attempts
from gpueff.model.run import Run
from gpueff.query.absence import AbsentRun
from gpueff.query.judged import judge_jobs
from gpueff.query.lookup import JobId, find_runs, parse_job_id
from gpueff.reports.job.report import group_report
from gpueff.reports.job.status import status
from gpueff.reports.notify.links import job_url
from gpueff.settings.load import Settings
from gpueff.slurm.control import asked_for_gpus
from gpueff.spool.shared import SharedDirectory

_MAX_WAIT_S = 90  # The stub kills this after 100 s.
_MAX_CHARACTERS = 60_000  # It also travels in a variable, and exec refuses one of 128 KiB.
_MAX_PAUSE_S = 5


def job_of_mail(subject: str, environ: Mapping[str, str]) -> JobId:
    """The job that a mail is about. Only the subject tells an array's summary from a task's."""
    array_id = environ.get("SLURM_ARRAY_JOB_ID")
    if array_id and subject.startswith("Slurm Array Task "):
        return parse_job_id(f"{array_id}_{environ.get('SLURM_ARRAY_TASK_ID')}")
    return parse_job_id(array_id or environ.get("SLURM_JOB_ID", ""))


def addition(settings: Settings, subject: str, environ: Mapping[str, str]) -> str:
    job_id, partition = job_of_mail(subject, environ), environ.get("SLURM_JOB_PARTITION")
    recorder = settings.recorder
    if not recorder.covers(partition):
        return ""
    whole_node = partition in recorder.whole_node_partitions
    if not (whole_node or asked_for_gpus(settings.slurm, str(job_id))):
        return ""
    runs = _await_runs(settings, job_id, environ)
    if runs and all(status(run, settings) == "never-ran" for run in runs):
        return ""
    url = job_url(settings.web, str(job_id), environ.get("SLURM_CLUSTER_NAME"))
    return _report(job_id, runs, settings) + (f"\nSee it in your browser:\n{url}\n" if url else "")


def _report(job_id: JobId, runs: list[Run], settings: Settings) -> str:
    if _stay_hidden(runs, settings):
        return f"This site keeps GPU reports private. For yours, run: gpueff {job_id}\n"
    if not any(run.is_final for run in runs):
        return f"The GPU report was not ready in time for this mail. Run: gpueff {job_id}\n"
    return group_report(judge_jobs([runs], settings)[0], settings) + "\n"


def _await_runs(settings: Settings, job_id: JobId, environ: Mapping[str, str]) -> list[Run]:
    """The job's runs, once they are final or the time is up. Slurm mails before the Epilogs."""
    for _ in attempts(min(settings.mail.record_wait_s, _MAX_WAIT_S), 0.5, 1.5, _MAX_PAUSE_S):
        try:
            found = find_runs(settings, job_id, environ.get("SLURM_CLUSTER_NAME"))
        except GpueffError:
            found = []
        # Until sacct has the job, the id may still be that of someone's old one.
        runs = [run for run in found if str(run.job.uid) == environ.get("SLURM_JOB_UID")]
        if _are_ready(runs, settings) or _stay_hidden(runs, settings):
            break
    return runs


def _stay_hidden(runs: list[Run], settings: Settings) -> bool:
    """Whether the site is closed to SlurmUser, and writes no comments that would stand in."""
    shared = SharedDirectory(settings)
    return (
        any(isinstance(run, AbsentRun) and run.is_out_of_reach for run in runs)
        and settings.comment.format in ("auto", "off")
        and shared.exists()
        and not shared.is_open
    )


def _are_ready(runs: list[Run], settings: Settings) -> bool:
    latest = {run.job.job_id: run for run in runs}.values()
    words = {status(run, settings) for run in latest if not run.is_final}
    # Beside a component with GPUs, one without is final. Alone, sacct just does not track them.
    if any(run.is_final for run in latest):
        words.discard("no-gpus")
    return bool(runs) and words <= {"never-ran"}


def for_mail_program(text: str) -> str:
    """The text as `mail` takes it: in ASCII, with no leading ~ or . that could be a command."""
    lines = as_ascii(text)[:_MAX_CHARACTERS].splitlines(keepends=True)
    return "".join(f" {line}" if line.startswith(("~", ".")) else line for line in lines)
