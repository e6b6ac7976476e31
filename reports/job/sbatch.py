"""A change to a request as sbatch's options, and the old options that must go with it."""

import math

from gpueff.advice.request import RequestChange
from gpueff.base.units import clock_time
from gpueff.inventory.eligibility import constraint_option, gres_option

# sbatch refuses each option beside these, or they would undo it.
_REPLACED = {
    "--gres": ("--gres", "--gpus", "--gpus-per-*"),
    "--nodes": ("--ntasks", "--nodelist"),
    "--cpus-per-task": ("--cpus-per-gpu",),
    "--mem": ("--mem-per-*",),
}


def sbatch_options(change: RequestChange) -> list[str]:
    """The options, unquoted, such as --gres=gpu:t4:1."""
    return list(_options_by_name(change).values())


def replaced_options(change: RequestChange) -> list[str]:
    """The names of the old options to remove, with * as a wildcard."""
    ruled_out = [old for name in _options_by_name(change) for old in _REPLACED.get(name, ())]
    return [*ruled_out, *change.also_replaces]


def _options_by_name(change: RequestChange) -> dict[str, str]:
    options = {}
    if change.partition is not None:
        options["--partition"] = f"--partition={change.partition}"
    if change.nodes is not None:
        options["--nodes"] = f"--nodes={change.nodes}"
    if change.gres is not None:
        options["--gres"] = gres_option(*change.gres)
    if change.cpus_per_task is not None:
        options["--cpus-per-task"] = f"--cpus-per-task={change.cpus_per_task}"
    if change.constraint is not None:
        options["--constraint"] = constraint_option(list(change.constraint))
    if (mib := change.ram_mib) is not None:
        size = f"{mib / 1024:.0f}G" if mib % 1024 == 0 else f"{math.ceil(mib)}M"
        options["--mem"] = f"--mem={size}"
    if change.time_s is not None:
        options["--time"] = f"--time={clock_time(change.time_s)}"
    return options
