"""Finds a job in Slurm's queue, and builds a step that runs beside the job's own."""

import time
from collections import Counter
from dataclasses import dataclass, replace

from gpueff.model.job import Job
from gpueff.model.workload import Workload
from gpueff.settings.recording import Slurm
from gpueff.slurm import command
from gpueff.slurm.allocation import Held
from gpueff.slurm.control import GRES_FIELDS, JOB_FIELDS, job_of_row, squeue
from gpueff.slurm.gres_text import entries_of, names_gpus
from gpueff.slurm.release import LAUNCHER_STEPS, Release
from gpueff.slurm.sacct import WATCH_STEP
from gpueff.slurm.submit_line import command_workload
from gpueff.slurm.values import duration_s, fold_hosts, whole_number

_START_WAIT_S = 20
_MORE_FIELDS = (
    *("State", "Reason", "TimeLimit", "NumNodes", "NumTasks", "NumCPUs", "BatchFlag"),
    *("Reservation", "Feature"),
)
_KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
# A job's signals go to all its steps, and the highest exit code of any is its DerivedExitCode.
# proctrack/cgroup sends SIGTERM to the task alone, so the shell passes it on.
_HARMLESS = (
    "trap '' HUP INT QUIT USR1 USR2 ALRM XCPU; trap 'kill $! 2>/dev/null' TERM; "
    'exec 3<&0; "$@" <&3 3<&- & until wait; do :; done; exit 0'
)


@dataclass
class Queued:
    job: Job
    reason: str  # Why it is pending.
    wants_gpus: bool
    names_several_types: bool


def queued(slurm: Slurm, *selection: str) -> list[Queued]:
    """The unfinished jobs that squeue's options select."""
    fields = tuple(dict.fromkeys((*JOB_FIELDS, *GRES_FIELDS, *_MORE_FIELDS)))
    try:
        return [_queued(row) for row in squeue(slurm, fields, *selection)]
    except command.SlurmError as error:
        if "Invalid job id" in str(error):
            return []
        raise


def running_workload(slurm: Slurm, cluster: str, job_id_raw: int) -> Workload | None:
    """The workload that sacct will give a job in the queue, unless --chdir hides its script."""
    fields = (*JOB_FIELDS, "BatchFlag", "Command", "WorkDir", "Comment")
    for row in squeue(slurm, fields, f"--jobs={job_id_raw}"):
        if row["JobID"] == str(job_id_raw):  # An array's id selects all its tasks.
            has_script = row["BatchFlag"] != "0" and row["Command"] != "(null)"
            script = row["Command"] if has_script else ""
            job = job_of_row(row, cluster, time.time())
            return command_workload(job, script, row["WorkDir"], row["Comment"])
    return None


def _queued(row: dict[str, str]) -> Queued:
    limit_s = duration_s(row["TimeLimit"])
    job = replace(
        job_of_row(row, "", time.time()),
        state=row["State"],
        reservation=None if row["Reservation"] == "(null)" else row["Reservation"],
        constraints=None if row["Feature"] == "(null)" else row["Feature"],
        time_limit_s=round(limit_s) if limit_s else None,
        cpus=whole_number(row["NumCPUs"]),
        gpus_requested=_gpus_requested(row),
        batch=row["BatchFlag"] != "0",
    )
    wants_gpus = any(names_gpus(row[name]) for name in GRES_FIELDS)
    return Queued(job, row["Reason"], wants_gpus, len(entries_of(row["tres-per-node"], "gpu")) > 1)


def _gpus_requested(row: dict[str, str]) -> int | None:
    for unit, times in (("job", "1"), ("node", row["NumNodes"]), ("task", row["NumTasks"])):
        if entries := entries_of(row[f"tres-per-{unit}"], "gpu"):
            return sum(entry.count for entry in entries) * (whole_number(times) or 1)
    return None


def count_gres(job: Job, held: dict[str, Held]) -> None:
    """Fills in the job's GPUs, which the queue's TRES lack on many sites."""
    gpus, shares = Counter[str | None](), 0
    for entry in (entry for entries in held.values() for entry in entries):
        if entry.name == "gpu":
            gpus[entry.type] += entry.count
        else:
            shares += entry.count
    job.gpu_count, job.gpu_shares = gpus.total() or None, shares
    job.gpu_types = {gpu_type: count for gpu_type, count in gpus.items() if gpu_type}


def step_options(found: Queued, held: dict[str, Held], release: Release) -> tuple[list[str], int]:
    """Options under which the tasks can open all of the job's GPUs, and the number of tasks.

    A plain step inherits the job's request, and with --gpus, --gpus-per-task or --exclusive
    gets only some.
    """
    nodes = list(held) or found.job.nodes
    counts = {node: sum(each.count for each in held[node] if each.name == "gpu") for node in held}
    options = [f"--nodes={len(nodes)}", "--ntasks-per-node=1"]
    if LAUNCHER_STEPS.applies_to(release):
        # Such a step gets all the job's devices. With --overlap alone its nodes would count as
        # busy, and a job's `srun` that names no number of tasks would wait for the watch to end.
        options.append("--external-launcher")
    elif len(set(counts.values())) > 1:
        # No option means "whatever each node has", so there is a task for each GPU.
        nodes = [node for node, count in counts.items() for _ in range(count)]
        options = ["--distribution=arbitrary", "--gpus-per-task=1", "--overcommit"]
    else:
        options.append("--whole")  # Slurm can tie a GPU to the cores of its socket.
        # Slurm refuses a type that the job did not name, and a sum over types that it did.
        if (count := max(counts.values(), default=0)) and not found.names_several_types:
            options.append(f"--gres=gpu:{count}")
        # It also refuses if nodes outside the list have fewer, unless they are excluded.
        if others := set(found.job.nodes) - set(nodes):
            options.append(f"--exclude={fold_hosts(others)}")
    return [*options, f"--ntasks={len(nodes)}", f"--nodelist={','.join(nodes)}"], len(nodes)


def step_command(slurm: Slurm, job: Job, options: list[str], program: list[str]) -> list[str]:
    """The srun command of a step that shares the job's CPUs, memory and GPUs, and takes none."""
    leader, _, component = job.job_id.partition("+")
    group = [f"--het-group={component}"] if component else []
    return [
        command.program_path(slurm, "srun"),
        *(f"--jobid={leader if component else job.job_id_raw}", *group),
        *(f"--job-name={WATCH_STEP}", "--overlap", "--mem=0"),
        *(f"--immediate={_START_WAIT_S}", "--kill-on-bad-exit=0", "--wait=0", "--quiet"),
        *("--mpi=none", "--cpu-bind=none", "--chdir=/", "--export=ALL", *options),
        *("/bin/sh", "-c", _HARMLESS, WATCH_STEP, *program),
    ]


def step_environment(slurm: Slurm) -> dict[str, str]:
    """The environment for srun, without what it would take over from the caller's own job."""
    return {
        name: value
        for name, value in command.environment(slurm).items()
        if name in _KEPT_VARIABLES or not name.startswith(("SLURM", "SRUN_", "CUDA_VISIBLE_"))
    }
