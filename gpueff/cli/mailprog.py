"""The mailprog hook's entry: prints what it adds to Slurm's mail."""

import argparse
import os
import sys

from gpueff.base.errors import GpueffError
from gpueff.base.log import warn
from gpueff.reports.notify.mailprog import addition, for_mail_program
from gpueff.settings.load import load_settings


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config")
    parser.add_argument("words", nargs="*", help="-s SUBJECT RECIPIENT, as Slurm gives them")
    args = parser.parse_args(arguments)
    try:
        subject = args.words[1] if len(args.words) > 1 else ""
        text = addition(load_settings(args.config), subject, os.environ)
    except (GpueffError, OSError) as error:
        warn(str(error))
        return 1
    sys.stdout.write(for_mail_program(text))
    return 0
