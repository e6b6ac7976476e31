"""Changes a script's #SBATCH lines."""

import re
import shlex

from gpueff.slurm.gres_text import parse_gres
from gpueff.slurm.values import duration_s, expand_hosts
from gpueff.standalone.fix.draft import Draft, Word, Written
from gpueff.standalone.fix.header import Header
from gpueff.standalone.fix.target import (
    FEWER_TASKS,
    GPU_COUNTS,
    GRES_LISTS,
    NODE_LISTS,
    Target,
    is_variable,
    ram_mib,
    split_gres,
)

# A new option is written where one of these stood, so that it stays by its comment.
_RELATIVES = {
    "gres": GPU_COUNTS,
    "mem": ("mem-per-cpu", "mem-per-gpu"),
    "cpus-per-task": ("cpus-per-gpu",),
    "cpus-per-gpu": ("cpus-per-task",),
    "ntasks": ("ntasks-per-node",),
}
# What sets each option in a #PBS or #BSUB line.
_FOREIGN = {
    "partition": r"\s-q",
    "gres": "gpu|accelerator",
    "nodes": "nodes=|select=|nodect=",
    "ntasks": r"ppn=|procs=|\s-n",
    "cpus-per-task": "ncpus=|mppdepth=",
    "mem": r"mem=|\s-M",
    "time": r"walltime=|cput=|\s-W",
}


def change_directives(draft: Draft, header: Header, target: Target) -> set[str]:
    """The names of the options that the script no longer has, once the draft holds the edits."""
    values = _values(draft, header, target)
    missing = {name: value for name, value in values.items() if value and not header.last(name)}
    gone = []
    for option in header.options:
        if target.concerns(option.name) and is_variable(option.value):
            draft.refuse(
                option.start, f"--{option.name} has a variable. Change it where it is set."
            )
        elif (value := _new_value(option, header, target, values)) is None:
            gone.append(option)
        elif not _is_same(option, value):
            draft.set_value(option, value)
    for option in gone:
        name = next((name for name in missing if option.name in _RELATIVES.get(name, ())), None)
        draft.replace(option, _typed(name, missing.pop(name)) if name else "")
    if missing:
        lines = "".join(f"#SBATCH {_typed(name, value)}\n" for name, value in missing.items())
        opening = "" if draft.text.endswith("\n", 0, header.end) else "\n"
        draft.edits.append(Word(opening + lines, header.end, header.end))
    _check_other_lines(draft, header, target)
    return {option.name for option in gone if not values.get(option.name)}


def asked_gpus(header: Header) -> list[tuple[Written, str | None, int]]:
    """Each option that holds and asks for whole GPUs, with their type and count."""
    asked = []
    for option in filter(None, map(header.last, (*GRES_LISTS, *GPU_COUNTS))):
        text = f"gpu:{option.value}" if option.name in GPU_COUNTS else option.value
        if not is_variable(text):
            gpus = [entry for entry in parse_gres(text) if entry.name == "gpu"]
            asked += [(option, entry.type, entry.count) for entry in gpus]
    return asked


def _typed(name: str, value: str) -> str:
    return f"--{name}={shlex.quote(value)}"


def _values(draft: Draft, header: Header, target: Target) -> dict[str, str]:
    """The advised values, with what the script asks for besides. An empty one is to be removed."""
    values = dict(target.values)
    if target.gres:
        gpus, others = split_gres(header.value("gres"))
        entries = [each for each in header.value("gres").split(",") if each in (*others, *gpus[:1])]
        advised = [values["gres"] if each in gpus else each for each in entries]
        values["gres"] = ",".join(advised if gpus else [*others, values["gres"]])
        values |= _binding(draft, header, target, target.gres.per_node)
    if target.moves and (old := header.last("constraint")) and not is_variable(old.value):
        if (constraint := target.constraint_for(old.value)) is None:
            draft.refuse(old.start, "The new GPU's nodes lack this feature. Remove it if you can.")
        else:
            values["constraint"] = constraint
    # A job that stays in the default partition is not advised one, but a list may name others.
    if target.moves and "," in header.value("partition") and target.old.partition:
        values.setdefault("partition", target.old.partition)
    return values


def _binding(draft: Draft, header: Header, target: Target, per_node: int) -> dict[str, str]:
    """What keeps each task on its own GPUs without --gpus-per-task. Else all take the first."""
    for option, _, count in asked_gpus(header):
        if option.name.endswith("-per-task") and count < per_node:
            if target.has_fewer_gpus:
                draft.refuse(option.start, FEWER_TASKS)
            elif not header.last("gpu-bind"):
                return {"gpu-bind": f"per_task:{count}"}
    return {}


def _new_value(
    option: Written, header: Header, target: Target, values: dict[str, str]
) -> str | None:
    """The option's value in the new script; None if it goes."""
    name, value = option.name, option.value
    if name in values:
        return (values[name] or None) if option is header.last(name) else None
    if name in NODE_LISTS:
        return value if target.keeps_nodes(value) else None
    if name == "tres-per-task" and target.gres:
        return ",".join(split_gres(value)[1]) or None
    if name == "gpu-bind" and target.has_fewer_gpus and re.search("(map|mask)_gpu", value):
        return None
    return None if target.replaces(name) else value


def _is_same(option: Written, value: str) -> bool:
    if option.name == "mem":
        return ram_mib(option.value) == ram_mib(value)
    if option.name == "time" and option.value.count(":") == 2:
        return duration_s(option.value) == duration_s(value)
    return option.value == value


def _check_other_lines(draft: Draft, header: Header, target: Target) -> None:
    place, exclude = target.place, header.last("exclude")
    if place and exclude and place.type.node_names <= set(expand_hosts(exclude.value)):
        draft.refuse(exclude.start, "This excludes all nodes of the new GPU. Remove them here.")
    for line in () if header.last("ignore-pbs") else header.foreign:
        if any(re.search(_FOREIGN[name], line.text) for name in target.values if name in _FOREIGN):
            draft.refuse(line.start, "sbatch reads this line too. Write it as an #SBATCH line.")
    for option in header.ignored:
        if target.concerns(option.name):
            text = "sbatch ignores this line, so it stays. It is indented, or follows a command."
            draft.remark(option.start, text)
