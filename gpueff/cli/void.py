"""gpueff void: keeps a job, or some nodes for a period, out of mail and waste figures."""

import argparse
import os
import re
import time

from gpueff.admin.database import open_as_admin
from gpueff.base.errors import GpueffError, UsageError
from gpueff.base.people import user_name
from gpueff.base.text import printable
from gpueff.base.units import counted
from gpueff.cli.config import warn_of_unknown_keys
from gpueff.cli.periods import parse_time
from gpueff.model.void import Void
from gpueff.query.lookup import find_runs, parse_job_id
from gpueff.settings.load import Settings, load_settings
from gpueff.slurm.values import count_hosts, expand_hosts
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.voids import describe
from gpueff.store.database import open_database, transaction
from gpueff.store.voids import add_void, load_voids, remove_void

_MAX_REASON = 500
_MAX_NODES = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument("job", nargs="?", metavar="JOBID", help="a job, a task or a whole array")
    what.add_argument("--node", metavar="NODES", help="a host list, such as gpu[01-04]; needs -S")
    what.add_argument("--list", action="store_true", help="list the voids (the default)")
    what.add_argument("--undo", type=int, metavar="NUMBER", help="take back a void from the list")
    parser.add_argument("--reason", metavar="TEXT", help="why (required); the runs' owners see it")
    parser.add_argument(
        "-S",
        "--starttime",
        metavar="TIME",
        help="only runs that went on after this time, such as 2026-03-01T14:00 or now-2days",
    )
    parser.add_argument(
        "-E", "--endtime", metavar="TIME", help="and began before this time (for --node: now)"
    )
    parser.add_argument("-M", "--cluster", help="the job's or the nodes' cluster")


def run(args: argparse.Namespace) -> int:
    adding = args.job is not None or args.node is not None
    if not adding and (args.reason or args.starttime or args.endtime or args.cluster):
        raise UsageError("name a job or --node to void; --list and --undo take no other options")
    settings = load_settings(args.config)
    warn_of_unknown_keys(settings)
    if adding:
        _add(_void_from(args, settings), settings)
    elif args.undo is not None:
        _undo(args.undo, settings)
    else:
        with open_database(settings.paths.database) as db:
            print("\n".join(map(describe, load_voids(db))) or "Nothing is voided.")
    return 0


def _void_from(args: argparse.Namespace, settings: Settings) -> Void:
    reason, now = " ".join((args.reason or "").split()), int(time.time())
    if not 0 < len(reason) <= _MAX_REASON:
        raise UsageError(f"a void needs a --reason of at most {_MAX_REASON} characters")
    author = os.environ.get("SUDO_USER") or user_name(os.getuid())
    void = Void(printable(reason), author, now, cluster=args.cluster)
    if args.node is None:
        _aim_at_job(void, args.job, settings)
    elif args.starttime is None:
        raise UsageError("--node needs -S, the time from which the nodes' runs are void")
    else:
        void.nodes, void.end = _hosts(args.node), now + 1
    if args.starttime is not None:
        void.start = max(void.start, parse_time(args.starttime, now))
    if args.endtime is not None:
        void.end = parse_time(args.endtime, now)
    if void.start >= void.end:
        raise UsageError("the period ends before it, or the job, starts")
    return void


def _aim_at_job(void: Void, text: str, settings: Settings) -> None:
    job_id = parse_job_id(text)
    runs = find_runs(settings, job_id, void.cluster)
    job = runs[-1].job
    # The array's own id stands for all its tasks, even while only one is known.
    whole = str(job_id) == str(job.base_id)
    void.cluster, void.uid = job.cluster, job.uid
    void.job_id = str(job.base_id) if whole else job.job_id
    void.start = min(run.job.start or void.made for run in runs)


def _hosts(text: str) -> list[str]:
    listed = ",".join(text.split())
    if count_hosts(listed) > _MAX_NODES:
        raise UsageError(f"--node names more than {_MAX_NODES:,} nodes")
    hosts = list(dict.fromkeys(expand_hosts(listed)))
    if not hosts or not all(re.fullmatch(r"[\w.-]+", host) for host in hosts):
        raise UsageError(f"'{text[:40]}' is not a host list; write it like gpu01 or gpu[01-04]")
    return hosts


def _add(void: Void, settings: Settings) -> None:
    with open_as_admin(settings, "change voids") as db, transaction(db):
        runs = add_void(db, void)
        SharedDirectory(settings).publish_voids(load_voids(db), void.uid)
    print(f"{describe(void)}\nIt covers {counted(runs, 'run')} so far.", end=" ")
    print(f"To take it back: gpueff void --undo {void.id}")


def _undo(number: int, settings: Settings) -> None:
    with open_as_admin(settings, "change voids") as db, transaction(db):
        void = next((each for each in load_voids(db) if each.id == number), None)
        if void is None:
            raise GpueffError(f"there is no void {number}; see `gpueff void --list`")
        remove_void(db, void)
        SharedDirectory(settings).publish_voids(load_voids(db), void.uid)
    print(f"Taken back:\n{describe(void)}")
