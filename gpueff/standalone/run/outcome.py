"""A recorded command as a run, which speaks for its Slurm job where it had all the job's GPUs."""

import re
import shlex
import signal
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gpueff.base import units
from gpueff.model.figures import Figures
from gpueff.model.joining import joined
from gpueff.model.plain_run import plain_run
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.slurm.job_environment import job_from, number
from gpueff.slurm.values import expand_hosts
from gpueff.standalone.run.tasks import is_task

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_LIMIT_DELAY_S = 120  # Slurm checks time limits every 30 s, and a command takes time to stop.
# Also inside the text given to `sh -c`.
_SLURM_LAUNCHER = re.compile(r"(?<![\w.-])(srun|salloc|sbatch)(?![\w./-])")
_MPI_LAUNCHER = re.compile(r"(?<![\w.-])(mpirun|mpiexec|horovodrun)(?![\w/-])")
_HOST_OPTION = re.compile(r"(?<!\S)(-H|--?hosts?|--?hostfile|--?machinefile)[ =]")
_CURE = "`srun gpueff run -- COMMAND` reports on all its nodes"


@dataclass
class Gathered:
    """The records of one command, from this node's task and from any others."""

    records: list[NodeRecord]
    status: int  # The exit code, or the fatal signal negated.
    has_all_tasks: bool = False
    has_all_nodes: bool = False


def command_run(words: Sequence[str], gathered: Gathered, environ: Mapping[str, str]) -> Run:
    """The command as a run."""
    records, status = _by_node(gathered.records), gathered.status
    run, record = plain_run(shlex.join(words), records, Source.RUN), records[0]
    if job_id := _whole_job_id(record, gathered.has_all_tasks, environ):
        cluster, user = environ.get("SLURM_CLUSTER_NAME", ""), environ.get("SLURM_JOB_USER")
        record = replace(record, cluster=cluster, job_id_raw=job_id, user=user)
        job = job_from(environ, record, record.end)
        job.start, job.end, job.elapsed_s = run.job.start, run.job.end, run.job.elapsed_s
        job.batch = environ.get("ENVIRONMENT") == "BATCH"
        run = Run(job, [record], Source.RUN_AS_JOB)
    if any(gpu.own for each in records for gpu in each.gpus):
        run.job.gpu_count = None  # Which has each shared GPU judged by the command's own use.
    run.job.state = _state(status, record.end, environ)
    is_whole = gathered.has_all_nodes or gathered.has_all_tasks or len(records) > 1
    return run if is_whole else _within_reach(run, words, environ)


def _state(status: int, end: float, environ: Mapping[str, str]) -> str:
    if status == 0:
        return "COMPLETED"
    if -status not in _STOPPING and status - 128 not in _STOPPING:
        return "FAILED"
    # A time limit sends the same signal as scancel. Slurm names the limit from 23.02.
    limit = number(environ, "SLURM_JOB_END_TIME")
    return "TIMEOUT" if limit and 0 <= end - limit < _LIMIT_DELAY_S else "CANCELLED"


def _by_node(records: list[NodeRecord]) -> list[NodeRecord]:
    nodes: dict[str, list[NodeRecord]] = defaultdict(list)
    for record in sorted(records, key=lambda record: (len(record.node), record.node)):
        nodes[record.node].append(record)
    return [joined(each) if len(each) > 1 else each[0] for each in nodes.values()]


def _whole_job_id(
    record: NodeRecord, has_all_tasks: bool, environ: Mapping[str, str]
) -> int | None:
    job_gpus = environ.get("SLURM_JOB_GPUS", "")
    count = len(job_gpus.split(",")) if job_gpus else number(environ, "SLURM_GPUS_ON_NODE")
    one_node = number(environ, "SLURM_JOB_NUM_NODES") == 1 and "SLURM_HET_SIZE" not in environ
    all_tasks = has_all_tasks or (number(environ, "SLURM_STEP_NUM_TASKS") or 1) == 1
    alone = not any(gpu.foreign_attached_s for gpu in record.gpus)
    whole = one_node and all_tasks and alone and count == len(record.gpus)
    return number(environ, "SLURM_JOB_ID") if whole else None


def _within_reach(run: Run, words: Sequence[str], environ: Mapping[str, str]) -> Run:
    """The run, without totals where this machine's GPUs may be only a part of the command's."""
    (record,) = run.records
    command = " ".join(words)
    if _works_elsewhere(record, command, environ):
        return _unmeasured(run, f"the command's work runs on Slurm's nodes; {_CURE}")
    nodes = number(environ, "SLURM_JOB_NUM_NODES") or 1
    is_hetjob = "SLURM_HET_SIZE" in environ
    launches = _SLURM_LAUNCHER.search(command) or _MPI_LAUNCHER.search(command)
    if (nodes > 1 or is_hetjob) and (launches or not is_task(environ)):
        if is_hetjob or not record.gpus:
            return _unmeasured(run, f"{_only(run, 'nodes')}; {_CURE}")
        return _part_of_job(run, nodes, environ)
    names_hosts = _MPI_LAUNCHER.search(command) and _HOST_OPTION.search(command)
    if names_hosts and "SLURM_JOB_ID" not in environ:
        return _unmeasured(run, f"{_only(run, 'hosts')}; start gpueff on each of them")
    return run


def _works_elsewhere(record: NodeRecord, command: str, environ: Mapping[str, str]) -> bool:
    """Whether the command runs its work on Slurm's nodes from outside, as from a login node."""
    if "SLURMD_NODENAME" in environ or any(gpu.own_attached_s for gpu in record.gpus):
        return False
    return "SLURM_JOB_NODELIST" in environ or bool(_SLURM_LAUNCHER.search(command))


def _only(run: Run, places: str) -> str:
    util_pct = run.figures.util_pct
    busy = "" if util_pct is None else f" ({units.percent(util_pct)} busy)"
    return f"of its {places}, only {run.records[0].node}{busy} was recorded"


def _unmeasured(run: Run, reason: str) -> Run:
    record = replace(run.records[0], gpus=[], problem=reason)
    return replace(run, job=replace(run.job, gpu_count=None), records=[record])


def _part_of_job(run: Run, nodes: int, environ: Mapping[str, str]) -> Run:
    """The run of one node of several: without totals, but its GPUs keep their own figures."""
    (record,) = run.records
    figures = Figures(
        gpu_count=max(len(record.gpus), _gpu_count(nodes, len(record.gpus), environ)),
        not_measured=f"{_only(run, f'{nodes} nodes')}; {_CURE}",
    )
    job = replace(run.job, gpu_count=figures.gpu_count if run.job.gpu_count else None)
    job.nodes = expand_hosts(environ.get("SLURM_JOB_NODELIST", "")) or job.nodes
    # The report would give their mean as the run's.
    gpus = [replace(gpu, sm_pct=None, tensor_pct=None, dram_pct=None) for gpu in record.gpus]
    return replace(run, job=job, records=[replace(record, gpus=gpus)], given_figures=figures)


def _gpu_count(nodes: int, here: int, environ: Mapping[str, str]) -> int:
    """The job's GPUs. --gres and --gpus-per-node give each node as many as this one."""
    for name, times in (
        ("SLURM_GPUS", 1),
        ("SLURM_GPUS_PER_TASK", number(environ, "SLURM_NTASKS")),
    ):
        counts = re.findall(r"(?:^|[:,])(\d{1,6})(?=,|$)", environ.get(name, ""), re.ASCII)
        if counts and times:
            return sum(map(int, counts)) * times
    return nodes * (number(environ, "SLURM_GPUS_ON_NODE") or here)
