"""gpueff import: past GPU jobs from sacct, for the site report."""

# ruff: noqa: N999  # A command's module has its name.

import argparse
import contextlib
import os
import shlex
import time

from gpueff.admin.import_jobs import Imported, import_jobs, open_for_import
from gpueff.admin.import_place import database_in, with_database
from gpueff.base.errors import GpueffError, UsageError
from gpueff.base.log import warn
from gpueff.base.people import user_name
from gpueff.base.units import counted, local_time
from gpueff.cli.config import add_dir_argument, admin_settings
from gpueff.cli.periods import add_period_arguments, period
from gpueff.settings.load import Settings
from gpueff.slurm.accounting import OPERATOR_LEVELS, admin_level, private_jobs_setting
from gpueff.slurm.command import SlurmError, impatient
from gpueff.slurm.past_jobs import tracks_gpus
from gpueff.store.database import open_database
from gpueff.store.imported import copy_imported

_UNTRACKED = (
    "Slurm's accounting does not note which jobs held GPUs: "
    "AccountingStorageTRES in slurm.conf lacks gres/gpu. Adding it helps for later jobs only"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It writes nothing to Slurm. Stop it at any time; the same command goes on."
    add_period_arguments(parser, None)
    parser.add_argument("-M", "--cluster", help="this cluster's jobs (default: the local one's)")
    add_dir_argument(parser)
    parser.add_argument(
        "--again", action="store_true", help="also read the times that an earlier import has read"
    )
    parser.add_argument(
        "--from", dest="source", metavar="DIR", help="copy an earlier import, and ask Slurm nothing"
    )


def run(args: argparse.Namespace) -> int:
    if args.source is not None:
        return _copy(args)
    if args.starttime is None:
        raise UsageError("say how far back to go, as in `gpueff import -S now-90days`")
    start, end = period(args, 0)
    now = int(time.time()) + 1  # A run that ended in this very second belongs to "up to now".
    end = now if args.endtime is None else min(end, now)
    if start >= end:
        raise UsageError("no job can have ended in that period; give an earlier -S")
    cluster = args.cluster.lower() if args.cluster else None
    if cluster and ("," in cluster or cluster in ("all", "-1")):
        raise UsageError("-M takes one cluster; import each with a command of its own")
    settings, is_sites = with_database(admin_settings(args.config), args.dir, write=True)
    try:
        with open_for_import(settings, is_sites) as db:
            _warn_of_private_jobs(settings)
            outcome = import_jobs(db, settings, start, end, cluster, args.again)
    except KeyboardInterrupt:
        warn("stopped; what was read is kept, and the same command goes on from there")
        raise
    if tracks_gpus(settings.slurm, cluster) is False:
        if not outcome.runs and not outcome.recorded:
            raise GpueffError(_UNTRACKED)
        warn(f"some GPU jobs may be missing. {_UNTRACKED}")
    print(*_summary(outcome, start, end, cluster), sep="\n")
    if outcome.runs:
        print(f"They are kept in {settings.paths.database}. To see them, run:")
        print(f"  {_report_command(args)}")
    return 0


def _copy(args: argparse.Namespace) -> int:
    if args.starttime or args.endtime or args.cluster or args.again:
        raise UsageError("--from copies a whole import, so it takes no -S, -E, -M or --again")
    settings, is_sites = with_database(admin_settings(args.config), args.dir, write=True)
    path, target = database_in(args.source), settings.paths.database
    if not os.path.exists(path):
        raise GpueffError(f"there is no import at {path}")
    if os.path.realpath(path) == os.path.realpath(target):
        raise UsageError(f"{path} cannot be copied into itself")
    with open_database(path) as source, open_for_import(settings, is_sites) as db:
        print(f"Copied {counted(copy_imported(db, source), 'run')} into {target}.")
    return 0


def _warn_of_private_jobs(settings: Settings) -> None:
    slurm, uid = impatient(settings.slurm), os.geteuid()
    user = user_name(uid)
    with contextlib.suppress(SlurmError):
        if uid and private_jobs_setting(slurm) and admin_level(slurm, user) not in OPERATOR_LEVELS:
            warn(f"jobs are private at this site, so this imports only those that {user} may see")


def _summary(outcome: Imported, start: int, end: int, cluster: str | None) -> list[str]:
    when = f"from {local_time(start)} to {local_time(end)}"
    bare = outcome.runs - outcome.with_comment - outcome.with_peaks
    kinds = {
        "with real use, from a Jobstats or gpueff comment": outcome.with_comment,
        "with Slurm's peaks, which give only an estimate": outcome.with_peaks,
        "with hours and waits only": bare,
    }
    if outcome.runs:
        lines = [f"Imported {counted(outcome.runs, 'GPU run')} that ended {when}:"]
        width = len(f"{outcome.runs:,}")
        lines += [f"  {count:{width},} {kind}" for kind, count in kinds.items() if count]
    elif outcome.recorded or outcome.skipped_time:
        lines = [f"There is nothing to import {when}."]
    elif outcome.jobs_read:
        jobs = counted(outcome.jobs_read, "job")
        lines = [f"sacct has {jobs} that ended {when}, but none with gres/gpu in its AllocTRES."]
    else:
        lines = [f"sacct has no job that ended {when}."]
        if cluster:
            lines.append(f"Check that `sacctmgr show clusters` lists {cluster}.")
    if outcome.recorded:
        lines.append(f"Left as gpueff had stored them: {counted(outcome.recorded, 'run')}.")
    if outcome.runs > outcome.new:
        lines.append(f"An earlier import had {outcome.runs - outcome.new:,} of them already.")
    elif outcome.skipped_time:
        lines.append("An earlier import read some of this time. Add --again to read it anew.")
    return lines


def _report_command(args: argparse.Namespace) -> str:
    given = {"-S": args.starttime, "-E": args.endtime, "--dir": args.dir, "--config": args.config}
    words = [word for flag, value in given.items() if value for word in (flag, value)]
    return shlex.join(["gpueff", "report", *words])
