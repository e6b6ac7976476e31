"""gpueff run -- COMMAND"""

import argparse
import contextlib
import errno
import os
import sys
from typing import TextIO

from gpueff.base.errors import GpueffError, UsageError, cause_of, is_expected
from gpueff.base.log import failure_facts, log_lightly, warn
from gpueff.cli.config import named_unknown_keys
from gpueff.cli.output_options import add_output_arguments, chosen_output
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import load_inventory
from gpueff.model.run import Run
from gpueff.reports.formats.runs import show
from gpueff.reports.job.status import is_slurm_job
from gpueff.settings.load import ConfigError, Settings, load_settings, settings_from
from gpueff.slurm.job_environment import cpu_time_s, number
from gpueff.standalone.run.outcome import command_run
from gpueff.standalone.run.process import end_by, run_command
from gpueff.standalone.run.sidecar import Sidecar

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
    # What is wrong with an output is said now, not after hours, and the command runs all the same.
    stream = _report_stream(args.output)
    args.plot = args.plot if args.plot and _can_plot() else None
    sidecar = Sidecar(settings)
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
    except KeyboardInterrupt:
        _say("the report was interrupted")
    except Exception as error:
        _say(f"cannot finish the report: {cause_of(error)}")
        if sys.stderr and not is_expected(error):
            log_lightly("error", "report failed", **failure_facts(error))
    return end_by(-status) if status < 0 else status


def _settings(config: str | None) -> Settings:
    try:
        settings = load_settings(config)
    except ConfigError as error:
        _say(f"{error}; using the defaults")
        return settings_from({})
    for sentence in named_unknown_keys(settings, config):
        _say(sentence)
    return settings


def _report_stream(path: str | None) -> TextIO:
    try:
        return open(path, "w", encoding="utf-8") if path else sys.stderr
    except OSError as error:
        _say(f"{cause_of(error)}; the report will go to standard error")
        return sys.stderr


def _can_plot() -> bool:
    from gpueff.reports.charts.plot import check_matplotlib

    try:
        check_matplotlib()
    except GpueffError as error:
        _say(f"{error}; going on without the plot")
        return False
    return True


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
        show([recorded], inventory, settings, chosen_output(args), stream)


def _say(message: str) -> None:
    """Python would exit with 120 if it found standard error broken at the end."""
    with contextlib.suppress(OSError):
        if sys.stderr:
            warn(message)
        return
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
