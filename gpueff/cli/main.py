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
_COMMANDS_BY_READER = {
    "for users": {
        "workloads": "see your repeated jobs, with their trend and advice",
        "fix": "show the advice as a change to your script, and apply it",
        "compare": "see two jobs side by side, and whether a change helped",
        "watch": "see a running job's GPUs, live",
        "web": "see your jobs in a browser, through an ssh tunnel",
        "gpus": "list this site's GPU types and how to request each",
        "snooze": "pause your own mail",
    },
    "for anyone, with no admin": {
        "demo": "try gpueff on simulated GPUs",
        "record": "in a batch script: record this job, without root or hooks",
        "run": "record any command, without root or hooks",
        "log": "report on an nvidia-smi log",
    },
    "for group leaders and admins": {
        "report": "see the use and waste of a group, or of the whole site",
        "import": "bring in past GPU jobs from sacct, for the report",
    },
    "for admins": {
        "setup": "write the configuration and hooks",
        "doctor": "check the installation",
        "collect": "store finished runs and write their comments",
        "notify": "mail users about wasteful and idle jobs",
        "void": "keep a run or a node out of mail and waste figures",
        "backup": "write a private copy of the database",
        "forget": "remove a person from all that gpueff stores",
    },
}
COMMANDS = {name: text for group in _COMMANDS_BY_READER.values() for name, text in group.items()}
_USAGE = """gpueff JOBID ...      report on a job
       gpueff                list your recent GPU jobs
       gpueff COMMAND ...    each command has its own --help"""
_DESCRIPTION = "How much of its GPUs a Slurm job used, and what to request next time."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _command_list() -> str:
    return "\n\n".join(
        "\n".join([f"{readers}:", *(f"  gpueff {name:<11}{text}" for name, text in group.items())])
        for readers, group in _COMMANDS_BY_READER.items()
    )


def parser_for(command: str | None) -> Parser:
    """The parser of a subcommand or, for None, of plain `gpueff [JOBID...]`."""
    if command:
        summary = COMMANDS[command]
        description = f"{summary[0].upper()}{summary[1:]}."
        parser = Parser(prog=f"gpueff {command}", description=description, allow_abbrev=False)
    else:
        parser = Parser(
            prog="gpueff",
            usage=_USAGE,
            description=_DESCRIPTION,
            epilog=_command_list(),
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
