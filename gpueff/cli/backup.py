"""gpueff backup: writes a private copy of the database."""

import argparse

from gpueff.admin.backup import back_up
from gpueff.base.text import printable
from gpueff.base.units import counted
from gpueff.cli.config import warn_of_unknown_keys
from gpueff.settings.load import load_settings
from gpueff.spool.reach import require_answer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a new file, or an earlier backup to replace")


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args.config)
    warn_of_unknown_keys(settings)
    require_answer(settings)
    runs = counted(back_up(settings, args.file), "run")
    print(f"Saved {runs} in {printable(args.file)}. Only you can read it.")
    print("These are not in it, so back them up too:")
    print(f"  {settings.paths.shared_dir}: mail, advice as given, snoozes and forgotten people")
    if settings.file:
        print(f"  {settings.file}: the settings")
    return 0
