"""`gpueff workloads [NAME]`."""

import argparse
import os
import shutil

from gpueff.base.errors import GpueffError
from gpueff.base.log import warn
from gpueff.base.people import user_name
from gpueff.cli.config import command_settings
from gpueff.cli.list_options import add_list_arguments, listed_users, nothing_found
from gpueff.cli.periods import period
from gpueff.model.workload import Workload, named_workload, script_workload
from gpueff.query.names import is_named
from gpueff.query.workloads import find_workloads
from gpueff.reports.formats.output import Output
from gpueff.reports.formats.workloads import show_workloads
from gpueff.reports.job.status import HOW_TO_RECORD
from gpueff.settings.load import Settings
from gpueff.spool.own import OwnDirectory
from gpueff.spool.workloads import uids_with_histories


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "workload",
        nargs="?",
        metavar="NAME",
        help="show this one with its runs: a name or key from the list, or a script's path",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON, an entry per workload")
    form.add_argument("--csv", action="store_true", help="print CSV, a row per workload")
    add_list_arguments(parser, "the site's workload_days, 30, before the end")


def run(args: argparse.Namespace) -> int:
    settings, name = command_settings(args.config), args.workload
    start, end = period(args, settings.advice.workload_days)
    users = _visible(settings, listed_users(args))

    def wanted(cluster: str, uid: int, workload: Workload) -> bool:
        return name is None or _is_meant(name, cluster, uid, workload)

    found = find_workloads(settings, users, start, end, args.cluster, wanted)
    output, reader = Output(args.json, args.csv), user_name(os.getuid())
    width = shutil.get_terminal_size().columns
    if show_workloads(found, settings, output, reader, width, with_runs=name is not None):
        return 0
    filters = {"of": users, "on": [args.cluster] if args.cluster else []}
    if name is not None:
        missing = nothing_found(f"there is no workload '{name[:80]}'", filters, start, end)
        raise GpueffError(f"{missing} `gpueff workloads` lists their names.")
    if not output.is_data:
        print(nothing_found("No workloads", filters, start, end))
        print("A workload is the finished GPU jobs of one script, or of one job name.")
        if settings.file is None and not OwnDirectory().clusters():
            print(HOW_TO_RECORD)
    return 0


def _visible(settings: Settings, users: list[str]) -> list[str]:
    """The users to list. On a closed site, "everyone" is the reader alone, who is told so."""
    own = [user_name(os.getuid())]
    if users != own:
        try:
            uids_with_histories(settings)
        except PermissionError:
            warn("other users' jobs are private on this site")
            return users or own
    return users


def _is_meant(name: str, cluster: str, uid: int, workload: Workload) -> bool:
    """Whether the name is the workload's key, its label, its script, or one of its jobs' names."""
    if name == workload.key or is_named(workload.label, name):
        return True
    if workload.kind != "script":
        return workload == named_workload(cluster, uid, name)
    # sbatch may have been given the path with its links or without.
    paths = (os.path.abspath(name), os.path.realpath(name))
    return any(script_workload(cluster, uid, path) == workload for path in paths)
