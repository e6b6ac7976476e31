"""Runs a command beside a recorder, and reports on it."""

import contextlib
import errno
import os
import sys
from dataclasses import replace
from typing import TextIO

from gpueff.base.errors import GpueffError, cause_of, is_expected
from gpueff.base.log import failure_facts, log_lightly, warn
from gpueff.base.proc import job_cpu_s
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import load_inventory
from gpueff.model.run import Run
from gpueff.reports.charts.plot import check_matplotlib
from gpueff.reports.formats.output import Output
from gpueff.reports.formats.runs import show
from gpueff.settings.load import Settings
from gpueff.slurm.job_environment import number
from gpueff.standalone.run.in_job import InJob, in_job
from gpueff.standalone.run.outcome import Gathered, command_run
from gpueff.standalone.run.process import end_by, run_command
from gpueff.standalone.run.sidecar import Sidecar
from gpueff.standalone.run.tasks import Result

_CANNOT_EXECUTE, _NOT_FOUND = 126, 127


def record_command(
    words: list[str], settings: Settings, output: Output, report_path: str | None
) -> int:
    """The command's exit code. Its report goes to the path, or to standard error."""
    # What is wrong with an output is said now, not after hours, and the command runs all the same.
    stream = _report_stream(report_path)
    if output.plot:
        try:
            check_matplotlib()
        except GpueffError as error:
            warn_safely(f"{error}; going on without the plot")
            output = replace(output, plot=None)
    if job := in_job(settings, warn_safely):
        job.start(outputs=(report_path, output.plot, output.html))
    sidecar = Sidecar(settings, job.keeper if job else None)
    cpu_before_s = _cpu_so_far_s()
    try:
        status = run_command(words)
    except OSError as error:
        missing = error.errno == errno.ENOENT
        status = _NOT_FOUND if missing else _CANNOT_EXECUTE
        warn(f"{words[0]}: {'command not found' if missing else error.strerror}")
        _gather(sidecar, job, status)  # Or the other tasks would take this one to be running.
        return status
    # Nothing that goes wrong from here on may change the command's status.
    try:
        if gathered := _gather(sidecar, job, status):
            run = command_run(words, gathered, os.environ)
            if len(gathered.records) == 1:  # Other nodes' and tasks' time may be missing.
                run.job.cpu_time_s = max(0, _cpu_so_far_s() - cpu_before_s) or None
            if not (run.gpus or output.is_data or report_path):
                warn_safely(f"GPU use not measured: {run.figures.not_measured}")
            elif stream:  # Without it, `show` would take the command's standard output.
                show([run], _inventory(run, settings), settings, output, stream)
    except KeyboardInterrupt:
        warn_safely("the report was interrupted")
    except Exception as error:
        warn_safely(f"cannot finish the report: {cause_of(error)}")
        if sys.stderr and not is_expected(error):
            log_lightly("error", "report failed", **failure_facts(error))
    return end_by(-status) if status < 0 else status


def _gather(sidecar: Sidecar, job: InJob | None, status: int) -> Gathered | None:
    """What to report on, once all recording has stopped; None if another task reports."""
    records = sidecar.stop()
    if job:
        return job.finish(Result(records.command, status), records.job)
    return Gathered([records.command], status)


def warn_safely(message: str) -> None:
    """Warns, and mutes a broken standard error, for which Python would exit with 120."""
    with contextlib.suppress(OSError):
        if sys.stderr:
            warn(message)
        return
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _report_stream(path: str | None) -> TextIO:
    try:
        return open(path, "w", encoding="utf-8") if path else sys.stderr
    except OSError as error:
        warn_safely(f"{cause_of(error)}; the report will go to standard error")
        return sys.stderr


def _cpu_so_far_s() -> float:
    job_id = number(os.environ, "SLURM_JOB_ID")
    return (job_cpu_s(job_id) if job_id else None) or 0


def _inventory(run: Run, settings: Settings) -> Inventory:
    is_job = run.source.is_slurm_job
    return load_inventory(settings, run.job.cluster or None) if is_job else Inventory()
