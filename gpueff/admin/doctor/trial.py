"""`doctor --submit`: runs a job of a few seconds, and follows it from Prolog to comment."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from gpueff.admin.doctor.diagnosis import Diagnosis, fault, ok, warning
from gpueff.admin.doctor.host import Host
from gpueff.admin.setup.commands import own_command
from gpueff.base.errors import GpueffError
from gpueff.base.retry import attempts
from gpueff.base.units import counted
from gpueff.collector.privacy import comments_allowed
from gpueff.inventory.published import load_inventory
from gpueff.model.job import Job
from gpueff.model.record import is_unsupported
from gpueff.model.run import Run
from gpueff.query.absence import AbsentRun
from gpueff.query.lookup import JobId, find_runs
from gpueff.slurm.accounting import rows_for_ids
from gpueff.slurm.command import SlurmError, run
from gpueff.spool.shared import SharedDirectory

T = TypeVar("T")

_SCRIPT = "#!/bin/sh\n/bin/sleep 6\n"
_OPTIONS = ("--job-name=gpueff-doctor", "--time=2", "--output=/dev/null", "--chdir=/")
_GPU_OPTIONS = ("--gres", "--gpus", "-G")
_RUN_S = 180  # The job's time limit, and the time that Slurm takes to notice.
_TIMER_S = 120  # Two passes of a cluster's collector.


def longest_s(queue_s: float, step_s: float) -> float:
    return queue_s + _RUN_S + 4 * step_s + 2 * _TIMER_S


def default_options(host: Host, given: Sequence[str]) -> list[str]:
    """One GPU, in a partition that is recorded. The admin's own options come later, and win."""
    default = _default_partition(host)
    offers = [
        (not offer.up, offer.partition != default, offer.partition, each.has_gres)
        for each in load_inventory(host.settings).types
        for offer in each.offers
        if host.settings.recorder.covers(offer.partition)
    ]
    options, has_gres = [], True
    if offers:
        *_, partition, has_gres = min(offers)
        options.append(f"--partition={partition}")
    if has_gres and not any(option.startswith(_GPU_OPTIONS) for option in given):
        options.append("--gres=gpu:1")
    return options


def _default_partition(host: Host) -> str | None:
    marked = (line for line in host.slurm_conf.lines if line.get("default", "").upper() == "YES")
    return next((line.get("partitionname") for line in marked), None)


def submit(host: Host, options: Sequence[str]) -> int:
    answer = run(host.settings.slurm, "sbatch", "--parsable", *_OPTIONS, *options, stdin=_SCRIPT)
    job_id = answer.strip().rpartition("\n")[2].partition(";")[0]
    if not job_id.isdecimal():
        raise SlurmError("Slurm's sbatch printed no job id")
    return int(job_id)


def cancel(host: Host, job_id: int) -> None:
    with contextlib.suppress(SlurmError):
        run(host.settings.slurm, "scancel", "--name=gpueff-doctor", str(job_id), check=False)


def follow(host: Host, job_id: int, queue_s: float, step_s: float) -> Iterator[Diagnosis]:
    def latest() -> Run:
        return find_runs(host.settings, JobId(job_id))[-1]

    if not _await(lambda: latest().job.start, queue_s):
        cause = (
            f"Job {job_id} did not start in {queue_s:g} s, so it is cancelled and shows nothing."
        )
        yield warning(cause, "Try again with a longer --queue-timeout, or in another partition.")
        return
    _await(lambda: latest().job.end, _RUN_S)
    job = latest().job
    nodes = ", ".join(job.nodes)
    if job.state != "COMPLETED":
        yield fault(f"Job {job_id} is {job.state} on {nodes}.", "Look at slurmd's log there.")
        return
    yield ok(f"Job {job_id} ran on {nodes}.")
    _await(lambda: latest().is_final, step_s)
    yield (recorded := _check_record(latest(), nodes))
    if recorded.level != "FAULT":
        timer_s = 0 if host.settings.one_machine else _TIMER_S
        yield from _follow_collector(host, job, step_s + timer_s)


def _check_record(trial: Run, nodes: str) -> Diagnosis:
    if isinstance(trial, AbsentRun) and trial.is_out_of_reach:
        return warning(f"The job {trial.why}")
    cure = f"Run doctor on {nodes}, and read gpueff.log in its [paths] local_dir."
    if not trial.is_final:
        return fault(f"No final record of the job came from {nodes}.", cure)
    figures = trial.figures
    if is_unsupported(figures.not_measured):
        cause = f"The hooks ran on {nodes}, but {figures.not_measured}."
        return warning(cause, "To try an NVIDIA GPU, name its partition after --.")
    if figures.util_pct is None and figures.mem_peak_mib is None:
        reason = figures.not_measured or "its comment has no figures"
        return fault(f"The hooks ran, but the job was not measured: {reason}.", cure)
    gpus = f"{counted(figures.gpu_count or 0, 'GPU')}: {figures.gpu_name}"
    if figures.util_pct is None:
        reason = f": {figures.not_measured}" if figures.not_measured else ""
        return warning(f"The hooks measured the memory of {gpus}, but no utilization{reason}.")
    return ok(f"Its Prolog, recorder and Epilog measured {gpus}.")


def _follow_collector(host: Host, job: Job, patience_s: float) -> Iterator[Diagnosis]:
    def comment() -> str:
        return rows_for_ids(host.settings.slurm, [str(job.job_id_raw)])[-1].comment

    shared, collect = SharedDirectory(host.settings), own_command(host.settings, "collect")
    cure = "See what this says on the collector's host:"
    # A comment proves it too, where the archive is on another host.
    archived = shared.archive_file(job)
    if not _await(lambda: os.path.exists(archived) or comment(), patience_s):
        yield fault(f"The collector did not store it in {patience_s:g} s.", cure, collect)
        return
    yield ok("The collector stored it.")
    if not comments_allowed(host.settings):
        return
    if written := _await(comment, patience_s):
        yield ok("sacct has its comment:", written)
    else:
        yield fault(f"Its comment was not written in {patience_s:g} s.", cure, collect)


def _await(look: Callable[[], T], limit_s: float) -> T | None:
    """The first answer that is not empty, or None once the time is over."""
    for _ in attempts(limit_s, pause_s=0.25, growth=1.2, max_pause_s=3):
        with contextlib.suppress(GpueffError):  # Accounting learns of a job a little later.
            if found := look():
                return found
    return None
