"""gpueff void: keeps a job, or some nodes for a period, out of mail and waste figures."""

import argparse
import re

from gpueff.admin.voids import describe, job_void, list_voids, node_void, save_void, undo_void
from gpueff.base.errors import UsageError
from gpueff.base.units import counted
from gpueff.cli.config import admin_settings
from gpueff.cli.periods import parse_time
from gpueff.model.void import Void
from gpueff.query.lookup import parse_job_id
from gpueff.settings.load import Settings
from gpueff.slurm.values import count_hosts, expand_hosts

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
    settings = admin_settings(args.config)
    if adding:
        void = _void_from(args, settings)
        runs = counted(save_void(settings, void), "run")
        print(describe(void))
        print(f"It covers {runs} so far. To take it back: gpueff void --undo {void.id}")
    elif args.undo is not None:
        print(f"Taken back:\n{describe(undo_void(settings, args.undo))}")
    else:
        print("\n".join(map(describe, list_voids(settings))) or "Nothing is voided.")
    return 0


def _void_from(args: argparse.Namespace, settings: Settings) -> Void:
    reason = " ".join((args.reason or "").split())
    if not 0 < len(reason) <= _MAX_REASON:
        raise UsageError(f"a void needs a --reason of at most {_MAX_REASON} characters")
    if args.node is None:
        void = job_void(settings, parse_job_id(args.job), args.cluster, reason)
    elif args.starttime is None:
        raise UsageError("--node needs -S, the time from which the nodes' runs are void")
    else:
        void = node_void(_hosts(args.node), args.cluster, reason)
    if args.starttime is not None:
        void.start = max(void.start, parse_time(args.starttime, void.made))
    if args.endtime is not None:
        void.end = parse_time(args.endtime, void.made)
    if void.start >= void.end:
        raise UsageError("the period ends before it, or the job, starts")
    return void


def _hosts(text: str) -> list[str]:
    listed = ",".join(text.split())
    if count_hosts(listed) > _MAX_NODES:
        raise UsageError(f"--node names more than {_MAX_NODES:,} nodes")
    hosts = list(dict.fromkeys(expand_hosts(listed)))
    if not hosts or not all(re.fullmatch(r"[\w.-]+", host) for host in hosts):
        raise UsageError(f"'{text[:40]}' is not a host list; write it like gpu01 or gpu[01-04]")
    return hosts
