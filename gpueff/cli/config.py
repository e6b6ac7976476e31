"""Loads the settings that --config names, and warns of keys that mean nothing."""

import argparse
import os

from gpueff.base.log import warn
from gpueff.settings.load import ConfigError, Settings, describe_unknown, load_settings
from gpueff.spool.reach import require_answer


def unknown_note(settings: Settings) -> str | None:
    """What is wrong, if [advice.notes] has a code that no rule gives."""
    if settings.advice.notes:
        from gpueff.advice.rules import CODES  # Otherwise the rules load while sacct works.

        if unknown := settings.advice.notes.keys() - set(CODES):
            return (
                f"the configuration {settings.file} is broken: advice has a note for "
                f"{min(unknown)!r:.40}, not one of {', '.join(CODES)}"
            )
    return None


def checked_settings(config: str | None) -> Settings:
    """The settings, unless they have a note for an unknown code."""
    settings = load_settings(config)
    if problem := unknown_note(settings):
        raise ConfigError(problem)
    return settings


def command_settings(config: str | None) -> Settings:
    """The settings for a user's command."""
    settings = checked_settings(config)
    for sentence in named_unknown_keys(settings, config):
        warn(sentence)
    require_answer(settings)
    return settings


def admin_settings(config: str | None) -> Settings:
    """The settings for an admin's command, which warns of unknown keys in any file."""
    settings = checked_settings(config)
    warn_of_unknown_keys(settings)
    require_answer(settings)
    return settings


def named_unknown_keys(settings: Settings, config: str | None) -> list[str]:
    """A sentence for each, in a file that was named. The site's own is the admins' to mend."""
    is_named = config or os.environ.get("GPUEFF_CONFIG")
    return [describe_unknown(key) for key in settings.unknown_keys] if is_named else []


def warn_of_unknown_keys(settings: Settings) -> None:
    for key in settings.unknown_keys:
        warn(describe_unknown(key))


def add_dir_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dir",
        metavar="DIR",
        help="the directory of imported jobs "
        "(default: the site's database, else ~/.local/share/gpueff)",
    )
