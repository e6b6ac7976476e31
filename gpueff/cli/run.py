"""gpueff run -- COMMAND"""

import argparse

from gpueff.base.errors import UsageError
from gpueff.cli.config import checked_settings, named_unknown_keys
from gpueff.cli.output_options import add_output_arguments, chosen_output
from gpueff.settings.load import ConfigError, Settings, settings_from
from gpueff.standalone.run.command import record_command, warn_safely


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
    return record_command(words, _settings(args.config), chosen_output(args), args.output)


def _settings(config: str | None) -> Settings:
    try:
        settings = checked_settings(config)
    except ConfigError as error:
        warn_safely(f"{error}; using the defaults")
        return settings_from({})
    for sentence in named_unknown_keys(settings, config):
        warn_safely(sentence)
    return settings
