"""A change to a request in the terms of a tool that writes the batch script itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gpueff.advice.request import RequestChange
from gpueff.base.text import printable
from gpueff.reports.job.sbatch import replaced_options, sbatch_options

_Values = dict[str, object]


class ToolAdvice(NamedTuple):
    place: str  # Where the lines go, as the start of a sentence.
    old: list[str]  # The settings to delete.
    lines: list[str]


@dataclass(frozen=True)
class _Tool:
    place: str
    lines: Callable[[RequestChange, dict[str, str]], list[str]]
    old: dict[str, tuple[str, ...]]  # The tool's names for a replaced option of sbatch.


def tool_advice(kind: str | None, change: RequestChange) -> ToolAdvice | None:
    """What a user of that tool edits; None where the user has sbatch's own options."""
    tool = _TOOLS.get(kind or "")
    if tool is None:
        return None
    pairs = (printable(option)[2:].partition("=") for option in sbatch_options(change))
    values = {name: value for name, _, value in pairs}
    replaced = replaced_options(change) + (["--constraint"] if change.drops_gpu_constraint else [])
    old = dict.fromkeys(name for option in replaced for name in tool.old.get(option, ()))
    return ToolAdvice(tool.place, list(old), tool.lines(change, values) if values else [])


def _minutes(change: RequestChange) -> int | None:
    return None if change.time_s is None else math.ceil(change.time_s / 60)


def _mib(change: RequestChange) -> int | None:
    return None if change.ram_mib is None else math.ceil(change.ram_mib)


def _keywords(values: _Values) -> list[str]:
    return [f"    {name}={value!r}," for name, value in values.items() if value is not None]


def _snakemake(change: RequestChange, values: dict[str, str]) -> list[str]:
    # For a GPU job, the executor takes a number of tasks per GPU only.
    gpus = (change.gres.per_node if change.gres else 1) * (change.nodes or 1)
    resources: _Values = {
        "slurm_partition": values.get("partition"),
        "nodes": change.nodes,
        "gres": values.get("gres"),
        "tasks_per_gpu": math.ceil(change.tasks / gpus) if change.tasks else None,
        "cpus_per_task": change.cpus_per_task,
        "cpus_per_gpu": change.cpus_per_gpu,
        "constraint": values.get("constraint"),
        "mem_mb": _mib(change),
        "runtime": _minutes(change),
    }
    return _keywords(resources)


def _submitit(change: RequestChange, values: dict[str, str]) -> list[str]:
    parameters: _Values = {
        "slurm_partition": values.get("partition"),
        "nodes": change.nodes,
        "slurm_gres": values.get("gres"),
        "tasks_per_node": math.ceil(change.tasks / (change.nodes or 1)) if change.tasks else None,
        "cpus_per_task": change.cpus_per_task,
        "slurm_cpus_per_gpu": change.cpus_per_gpu,
        "slurm_constraint": values.get("constraint"),
        "slurm_mem": values.get("mem"),
        "timeout_min": _minutes(change),
    }
    return _keywords(parameters)


def _nextflow(change: RequestChange, values: dict[str, str]) -> list[str]:
    own = ("partition", "cpus-per-task", "mem", "time")
    # They become one #SBATCH line, on which an empty value needs its quotes.
    others = [f"--{name}=" + (value or '""') for name, value in values.items() if name not in own]
    directives: _Values = {
        "queue": values.get("partition"),
        "cpus": change.cpus_per_task,
        "memory": f"{_mib(change)} MB" if "mem" in values else None,
        "time": f"{_minutes(change)}m" if "time" in values else None,
        "clusterOptions": " ".join(others) or None,
    }
    return [f"    {name} {value!r}" for name, value in directives.items() if value is not None]


_TOOLS = {
    "snakemake": _Tool(
        "In the Snakemake rule's resources",
        _snakemake,
        {
            "--gpus": ("gpu", "gpu_model"),
            "--constraint": ("GPU constraint",),
            "--cpus-per-task": ("cpus_per_task",),
            "--cpus-per-gpu": ("cpus_per_gpu",),
            "--mem-per-*": ("mem_mb_per_cpu",),
            "--ntasks-per-gpu": ("tasks", "tasks_per_gpu"),
        },
    ),
    "submitit": _Tool(
        "In submitit's update_parameters()",
        _submitit,
        {
            "--gpus-per-*": ("gpus_per_node", "slurm_gpus_per_task"),
            "--constraint": ("GPU slurm_constraint",),
            "--nodelist": ("slurm_nodelist",),
            "--cpus-per-task": ("cpus_per_task",),
            "--cpus-per-gpu": ("slurm_cpus_per_gpu",),
            "--mem-per-*": ("mem_gb", "slurm_mem_per_*"),
        },
    ),
    "nextflow": _Tool(
        "In the Nextflow process",
        _nextflow,
        {"--gres": ("GPU option in clusterOptions",), "--cpus-per-task": ("cpus",)},
    ),
}
