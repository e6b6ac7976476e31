"""A change to a request as sbatch's options, and the old options that must go with it."""

import math

from gpueff.advice.request import RequestChange
from gpueff.base.units import clock_time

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
    return [f"{name}={value}" for name, value in _values(change).items()]


def replaced_options(change: RequestChange) -> list[str]:
    """The names of the old options to remove, with * as a wildcard."""
    ruled_out = [old for name in _values(change) for old in _REPLACED.get(name, ())]
    return [*ruled_out, *change.also_replaces]


def _values(change: RequestChange) -> dict[str, object]:
    features, gres = change.constraint, change.gres
    typed = f"{gres.type}:" if gres and gres.type else ""
    values = {
        "--partition": change.partition,
        "--nodes": change.nodes,
        "--gres": f"gpu:{typed}{gres.per_node}" if gres else None,
        "--ntasks": change.tasks,
        "--cpus-per-task": change.cpus_per_task,
        "--cpus-per-gpu": change.cpus_per_gpu,
        "--constraint": None if features is None else "&".join(dict.fromkeys(features)),
        "--mem": None if change.ram_mib is None else _size(change.ram_mib),
        "--time": None if change.time_s is None else clock_time(change.time_s),
    }
    return {name: value for name, value in values.items() if value is not None}


def _size(mib: float) -> str:
    return f"{mib / 1024:.0f}G" if mib % 1024 == 0 else f"{math.ceil(mib)}M"
