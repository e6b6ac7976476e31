"""Finds what overrules a script's #SBATCH lines: sbatch's command line, and its variables."""

from collections.abc import Mapping

from gpueff.model.job import Job
from gpueff.standalone.fix.draft import Draft
from gpueff.standalone.fix.header import Header
from gpueff.standalone.fix.target import Target, ram_mib, split_gres

_NAMED_ALIKE = (
    "constraint cpus-per-gpu exclusive gpus gpus-per-node gpus-per-socket gpus-per-task gres "
    "mem-per-cpu mem-per-gpu partition tres-per-task"
)
_VARIABLES = {f"SBATCH_{name.upper().replace('-', '_')}": name for name in _NAMED_ALIKE.split()}
_VARIABLES |= {"SBATCH_MEM_PER_NODE": "mem", "SBATCH_TIMELIMIT": "time"}


def check_overrides(
    draft: Draft, header: Header, target: Target, job: Job, environment: Mapping[str, str]
) -> None:
    """Makes an obstacle of each that would undo the advice."""
    known = known_values(job)
    for name in job.command_line_options:
        if _undoes(name, known.get(name), target):
            own = header.last(name)
            draft.refuse(
                own.start if own else None,
                f"Job {job.job_id} got --{name} from sbatch's command line, which overrules the "
                "script. Change it there.",
            )
    for variable, name in _VARIABLES.items():
        if variable in environment and _undoes(name, environment[variable], target):
            draft.refuse(None, f"${variable} overrules the script. Run `unset {variable}`.")


def known_values(job: Job) -> dict[str, str]:
    """The values of those options that accounting tells. Submit lines are not kept."""
    limit_s, nodes = job.finite_time_limit_s, len(job.nodes) or 1
    values = {
        "account": job.account,
        "qos": job.qos,
        "partition": job.partition,
        "reservation": job.reservation,
        "wckey": job.wckey,
        "constraint": job.constraints,
        "time": limit_s and f"{limit_s // 60}",
        "mem": job.ram_mib and f"{job.ram_mib / nodes:.0f}M",
    }
    return {name: value for name, value in values.items() if isinstance(value, str)}


def _undoes(name: str, value: str | None, target: Target) -> bool:
    if name == "tres-per-task":
        return target.gres is not None and (value is None or bool(split_gres(value)[0]))
    if not target.concerns(name) or value is None:
        return target.concerns(name)
    if name == "partition":
        return value != target.values.get(name, target.old.partition)
    if name == "constraint":
        return value != target.constraint_for(value)
    if name == "mem":
        return ram_mib(value) != ram_mib(target.values.get(name, ""))
    return value != target.values.get(name)
