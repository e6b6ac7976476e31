"""A change to a request as sbatch's options, and the old options that must go with it."""

from gpueff.advice.request import RequestChange, option_values

# sbatch refuses each option beside these, or they would undo it.
_REPLACED = {
    "--gres": ("--gres", "--gpus", "--gpus-per-*"),
    "--nodes": ("--ntasks", "--nodelist"),
    "--ntasks": ("--ntasks-per-*",),
    "--cpus-per-task": ("--cpus-per-gpu",),
    "--cpus-per-gpu": ("--cpus-per-task",),
    "--mem": ("--mem-per-*",),
}


def sbatch_options(change: RequestChange) -> list[str]:
    """The options, unquoted, such as --gres=gpu:t4:1."""
    return [f"{name}={value}" for name, value in option_values(change).items()]


def replaced_options(change: RequestChange) -> list[str]:
    """The names of the old options to remove, with * as a wildcard."""
    ruled_out = [old for name in option_values(change) for old in _REPLACED.get(name, ())]
    return [*ruled_out, *change.also_replaces]
