"""Chooses the subcommand, and turns every failure into one line and an exit code."""

import argparse
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn

from gpueff import __version__
from gpueff.base.errors import GpueffError, UsageError, cause_of
from gpueff.base.text import printable

if TYPE_CHECKING:
    from gpueff.settings.load import Settings

# Each has a module here with `add_arguments(parser)` and `run(args) -> int`, loaded when needed.
COMMANDS = {
    "watch": "see a running job's GPUs, live",
    "gpus": "list this site's GPU types and how to request each",
    "run": "record any command, without root or hooks",
    "log": "report on an nvidia-smi log",
    "demo": "try gpueff on simulated GPUs",
    "snooze": "pause your own mail",
    "setup": "admins: write the configuration and hooks",
    "doctor": "admins: check the installation",
    "collect": "admins: store finished runs and write their comments",
    "notify": "admins: mail users about wasteful and idle jobs",
    "report": "admins: the whole site's use and waste",
    "void": "admins: keep a run or a node out of mail and waste figures",
}
_DESCRIPTION = "How much of its GPUs a Slurm job used, and what to request next time."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """What is imported lives to the end, so searching it for garbage, now or at exit, is futile."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def add_arguments(parser: argparse.ArgumentParser, command: str | None) -> None:
    """`command` is None for plain `gpueff [JOBID...]`."""
    with lasting_imports():
        module = importlib.import_module(f"gpueff.cli.{command or 'jobs'}")
    module.add_arguments(parser)
    parser.add_argument("--config", metavar="FILE", help="the gpueff.toml to use")
    parser.set_defaults(handler=module.run)


def parser_for(command: str | None) -> Parser:
    if command:
        summary = COMMANDS[command].removeprefix("admins: ")
        description = f"{summary[0].upper()}{summary[1:]}."
        parser = Parser(prog=f"gpueff {command}", description=description, allow_abbrev=False)
    else:
        listing = "".join(f"\n  gpueff {name:<9}{text}" for name, text in COMMANDS.items())
        parser = Parser(
            prog="gpueff",
            description=_DESCRIPTION,
            epilog=f"other commands, each with its own --help:{listing}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.add_argument("--version", action="version", version=f"gpueff {__version__}")
    add_arguments(parser, command)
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


def warn(message: str) -> None:
    print(f"gpueff: {printable(message)}", file=sys.stderr)


def command_settings(config: str | None) -> "Settings":
    """The settings for a user's command, after a warning for each key that means nothing."""
    from gpueff.settings.load import load_settings

    settings = load_settings(config)
    for sentence in named_unknown_keys(settings, config):
        warn(sentence)
    return settings


def named_unknown_keys(settings: "Settings", config: str | None) -> list[str]:
    """A sentence for each, in a file that was named. The site's own is the admins' to mend."""
    from gpueff.settings.load import describe_unknown

    is_named = config or os.environ.get("GPUEFF_CONFIG")
    return [describe_unknown(key) for key in settings.unknown_keys] if is_named else []


def warn_of_unknown_keys(settings: "Settings") -> None:
    from gpueff.settings.load import describe_unknown

    for key in settings.unknown_keys:
        warn(describe_unknown(key))
