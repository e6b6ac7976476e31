"""gpueff record"""

import argparse
import os

from gpueff.base.errors import GpueffError, cause_of
from gpueff.standalone.record.command import start_recording
from gpueff.standalone.record.place import Place


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Put it near the top of a batch script. It returns at once, and never fails the job. "
        "Afterwards, `gpueff JOBID` shows the report."
    )


def run(args: argparse.Namespace) -> int:
    place = Place.from_environment(os.environ)
    if place is None:
        raise GpueffError(
            "this is not a Slurm job. Put `gpueff record` in a batch script, "
            "or use `gpueff run -- COMMAND`"
        )
    try:
        trouble = start_recording(place, args.config)
    except OSError as error:
        trouble = f"GPU use is not recorded: {cause_of(error)}"
    if trouble:
        from gpueff.standalone.run.command import warn_safely  # It loads all the reports.

        warn_safely(trouble)
    return 0
