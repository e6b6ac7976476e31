"""gpueff run -- COMMAND"""

import argparse
import contextlib
import errno
import os
import sys
from typing import TextIO

from reports.cli.main import warn
from reports.cli.output import show
from reports.cli.output_options import add_output_arguments
from reports.inventory.model import Inventory
from reports.inventory.published import load_inventory
from reports.job_environment import cpu_time_s, number
from reports.run.outcome import command_run
from reports.run.process import end_by, run_command
from reports.run.sidecar import Sidecar
from reports.views.status import is_slurm_job
from slurm_hooks.config.settings import ConfigError, Settings, load_settings, settings_from
from slurm_hooks.errors import GpueffError, UsageError
from slurm_hooks.records.run import Run

_CANNOT_EXECUTE, _NOT_FOUND = 126, 127


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT...]"
    parser.epilog = "The report goes to standard error. The exit status is the command's."
    parser.add_argument(
        "words", metavar="COMMAND", nargs=argparse.REMAINDER, help="what to run, with its arguments"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="write the report to this file")
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    words = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not words:
        raise UsageError("name a command, as in `gpueff run -- python train.py`")
    settings = _settings(args.config)
    # Opened now, so that a wrong path does not show only after hours.
    stream = open(args.output, "w", encoding="utf-8") if args.output else sys.stderr  # noqa: SIM115
    sidecar = Sidecar(settings.recorder.interval_s)
    sidecar.start()
    cpu_before_s = _job_cpu_s()
    try:
        status = run_command(words)
    except OSError as error:
        sidecar.stop()
        missing = error.errno == errno.ENOENT
        warn(f"{words[0]}: {'command not found' if missing else error.strerror}")
        return _NOT_FOUND if missing else _CANNOT_EXECUTE
    # Nothing that goes wrong from here on may change the command's status.
    try:
        recorded = command_run(words, sidecar.stop(), status, os.environ)
        recorded.job.cpu_time_s = max(0, _job_cpu_s() - cpu_before_s) or None
        _report(recorded, settings, args, stream)
    except (Exception, KeyboardInterrupt) as error:
        cause = error if isinstance(error, GpueffError | OSError) else repr(error)
        _say(f"cannot finish the report: {cause}")
    return end_by(-status) if status < 0 else status


def _settings(config: str | None) -> Settings:
    try:
        return load_settings(config)
    except ConfigError as error:
        _say(f"{error}; using the defaults")
        return settings_from({})


def _job_cpu_s() -> float:
    job_id = number(os.environ, "SLURM_JOB_ID")
    return (cpu_time_s(job_id) if job_id else None) or 0


def _report(recorded: Run, settings: Settings, args: argparse.Namespace, stream: TextIO) -> None:
    if not recorded.gpus and not (args.json or args.csv or args.output):
        _say(f"GPU use not measured: {recorded.figures.not_measured}")
        return
    site = (
        load_inventory(settings, recorded.job.cluster or None) if is_slurm_job(recorded) else None
    )
    inventory = site if site and site.types else Inventory(without_slurm=True)
    if stream:  # With standard error closed, `show` would take the command's standard output.
        show([recorded], inventory, settings, args, stream)


def _say(message: str) -> None:
    """Python would exit with 120 if it found standard error broken at the end."""
    with contextlib.suppress(OSError):
        if sys.stderr:
            warn(message)
        return
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
