"""Chooses the subcommand, and turns every failure into one line and an exit code."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from gpueff import __version__
from gpueff.base.errors import GpueffError, UsageError, cause_of
from gpueff.base.log import warn

# Each has a module here with `add_arguments(parser)` and `run(args) -> int`, loaded when needed.
COMMANDS = {
    "workloads": "see your repeated jobs, with their trend and advice",
    "fix": "show the advice as a change to your script, and apply it",
    "watch": "see a running job's GPUs, live",
    "compare": "see two jobs side by side, and whether a change helped",
    "gpus": "list this site's GPU types and how to request each",
    "record": "in a batch script: record this job, without root or hooks",
    "run": "record any command, without root or hooks",
    "log": "report on an nvidia-smi log",
    "demo": "try gpueff on simulated GPUs",
    "snooze": "pause your own mail",
    "setup": "admins: write the configuration and hooks",
    "doctor": "admins: check the installation",
    "collect": "admins: store finished runs and write their comments",
    "notify": "admins: mail users about wasteful and idle jobs",
    "import": "admins: bring in past GPU jobs from sacct, for the report",
    "report": "admins: the whole site's use and waste",
    "forget": "admins: remove a person from all that gpueff stores",
    "void": "admins: keep a run or a node out of mail and waste figures",
    "backup": "admins: write a private copy of the database",
}
_DESCRIPTION = "How much of its GPUs a Slurm job used, and what to request next time."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def parser_for(command: str | None) -> Parser:
    """The parser of a subcommand or, for None, of plain `gpueff [JOBID...]`."""
    if command:
        summary = COMMANDS[command].removeprefix("admins: ")
        description = f"{summary[0].upper()}{summary[1:]}."
        parser = Parser(prog=f"gpueff {command}", description=description, allow_abbrev=False)
    else:
        listing = "".join(f"\n  gpueff {name:<11}{text}" for name, text in COMMANDS.items())
        parser = Parser(
            prog="gpueff",
            description=_DESCRIPTION,
            epilog=f"other commands, each with its own --help:{listing}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.add_argument("--version", action="version", version=f"gpueff {__version__}")
    module = importlib.import_module(f"gpueff.cli.{command or 'jobs'}")
    module.add_arguments(parser)
    parser.add_argument("--config", metavar="FILE", help="the gpueff.toml to use")
    parser.set_defaults(handler=module.run)
    return parser


def _parse(words: list[str]) -> argparse.Namespace:
    # `--config FILE` may stand before the subcommand.
    first = words[0] if words else ""
    position = 2 if first == "--config" else 1 if first.startswith("--config=") else 0
    if len(words) > position and words[position] in COMMANDS:
        return parser_for(words.pop(position)).parse_args(words)
    return parser_for(None).parse_intermixed_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = _parse(list(sys.argv[1:] if argv is None else argv))
        exit_code: int = args.handler(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return 0
    except KeyboardInterrupt:
        return 130
    except GpueffError as error:
        warn(str(error))
        return error.exit_code
    except OSError as error:
        warn(cause_of(error))
        return 1
    return exit_code
