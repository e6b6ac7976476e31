"""`gpueff fix SCRIPT`."""

import argparse

from gpueff.cli.config import command_settings
from gpueff.query.lookup import parse_job_id
from gpueff.standalone.fix.flow import fix_script


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", help="the batch script that you give sbatch")
    parser.add_argument("--job", metavar="JOBID", help="use this job's advice, not the script's")
    parser.add_argument("--write", action="store_true", help="change the script")
    parser.add_argument("-M", "--cluster", "--clusters", help="another cluster than this one")


def run(args: argparse.Namespace) -> int:
    job_id = None if args.job is None else parse_job_id(args.job)
    fix_script(command_settings(args.config), args.script, job_id, args.cluster, args.write)
    return 0
