"""Mends the options of one srun, which may not ask for more or other things than its job has."""

import re

from gpueff.slurm.gres_text import parse_gres
from gpueff.standalone.fix.draft import Draft, Written
from gpueff.standalone.fix.header import Header
from gpueff.standalone.fix.target import (
    FEWER_TASKS,
    GPU_COUNTS,
    GRES_LISTS,
    NODE_LISTS,
    Target,
    ram_mib,
    split_gres,
)

# Slurm sets these in the job, so they follow the new request.
_SLURM_VARIABLE = re.compile(r"\$(?:SLURM_\w+|\{SLURM_\w+(?::-\w*)?\})")
_LIMITED = ("nodes", "ntasks", "cpus-per-task", "cpus-per-gpu")


def has_own_variable(text: str) -> bool:
    return bool(re.search("[$`]", _SLURM_VARIABLE.sub("", text)))


def concerns_step(target: Target, name: str) -> bool:
    """Whether srun's option of that name can go against the new request."""
    if name in (*GRES_LISTS, *GPU_COUNTS):
        return target.gres is not None
    if name in ("gpu-bind", "ntasks-per-gpu"):
        return target.has_fewer_gpus
    return name not in ("partition", "time", "exclusive") and target.concerns(name)


def mend_options(draft: Draft, options: list[Written], header: Header, target: Target) -> None:
    for option in options:
        name = option.name
        loses_tasks = name == "ntasks" and target.has_fewer_gpus and _has_tasks_by_gpu(header)
        if not (loses_tasks or concerns_step(target, name)):
            continue
        if has_own_variable(option.value):
            if not _stays_valid(option):
                draft.refuse(option.start, f"srun's --{name} has a variable. Change it by hand.")
        elif name.startswith("ntasks"):
            _check_tasks(draft, option, target)
        elif (value := _new_value(draft, option, header, target)) is None:
            draft.remove(option)
        else:
            draft.set_value(option, value)


def _has_tasks_by_gpu(header: Header) -> bool:
    """Whether the number of the job's tasks follows from that of its GPUs."""
    is_stated = header.last("ntasks") or header.last("ntasks-per-node")
    return not is_stated and bool(header.last("ntasks-per-gpu") or header.last("gpus-per-task"))


def _stays_valid(option: Written) -> bool:
    """Whether the value is good whatever its variable holds: a list that plainly has no GPU."""
    entries = option.value.split(",")
    is_plain = all(re.match(r"[\w/]+[:=]", entry) for entry in entries)
    return option.name in GRES_LISTS and is_plain and not split_gres(option.value)[0]


def _check_tasks(draft: Draft, option: Written, target: Target) -> None:
    """Refuses a number of tasks that the job no longer has. Fewer tasks would do other work."""
    count = int(option.value) if option.value.isdecimal() else 1
    most = int(target.values.get("ntasks", target.nodes))
    if count > most and ("ntasks" in target.values or option.name == "ntasks"):
        draft.refuse(option.start, f"srun starts {count} tasks in a smaller job. Lower the number.")


def _new_value(draft: Draft, option: Written, header: Header, target: Target) -> str | None:
    """The option's value in the new script; None if it goes."""
    name, value = option.name, option.value
    if name in (*GRES_LISTS, *GPU_COUNTS):
        return _new_gpus(draft, option, target)
    if _SLURM_VARIABLE.search(value):
        return value
    if name == "gpu-bind":
        return None if re.search("(map|mask)_gpu", value) else value
    if name in NODE_LISTS:
        return value if target.keeps_nodes(value) else None
    if name == "constraint":
        return target.constraint_for(value) or None
    if name not in target.values:
        return None
    # A step that had all of the job's keeps having all. One that had a part keeps it if it fits.
    new = target.values[name]
    if name in _LIMITED:
        fits = value.isdecimal() and int(value) <= int(new)
    else:
        fits = ram_mib(value) <= ram_mib(new)
    return value if fits and value != header.value(name) else new


def _new_gpus(draft: Draft, option: Written, target: Target) -> str | None:
    assert target.gres
    is_list = option.name in GRES_LISTS
    gpus, others = split_gres(option.value) if is_list else (option.value.split(","), [])
    if not gpus:
        return option.value
    if len(gpus) > 1:
        draft.refuse(option.start, "srun asks for several GPU types. Change it by hand.")
        return option.value
    if option.name.endswith("-per-task") and target.has_fewer_gpus:
        if target.gres.per_node == 1:  # All tasks see the one GPU, however many they are.
            return ",".join(others) or None
        if _SLURM_VARIABLE.search(gpus[0]) or _count(gpus[0], is_list) < target.gres.per_node:
            draft.refuse(option.start, FEWER_TASKS)
    most = target.gres.per_node * (target.nodes if option.name == "gpus" else 1)
    mended = _mended(gpus[0], is_list, target.gres.type, most)
    return ",".join(mended if entry in gpus else entry for entry in option.value.split(","))


def _count(entry: str, is_list: bool) -> int:
    return parse_gres(entry if is_list else f"gpu:{entry}")[0].count


def _mended(entry: str, is_list: bool, new_type: str | None, most: int) -> str:
    """Such as gpu:a100:4, gres/gpu=4 or a100:4, with the new type if it had one, and few enough."""
    prefix = re.match("(gres[:/])?" if is_list else "", entry)
    assert prefix
    variable = _SLURM_VARIABLE.search(entry)
    if variable and not is_list and variable[0] == entry:
        return entry
    text = _SLURM_VARIABLE.sub("1", entry)
    old = parse_gres(text if is_list else f"gpu:{text}")[0]
    is_share = old.name != "gpu"
    words = [f"{prefix[0]}gpu"] if is_list else []
    words += [new_type] if old.type and new_type else []
    count = variable[0] if variable else str(1 if is_share else min(old.count, most))
    if "=" in entry:
        return f"{':'.join(words)}={count}"
    return ":".join([*words, count] if old.states_count or not words else words)
