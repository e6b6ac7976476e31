"""A job as it sees itself. Its environment is the user's, so any variable may be absent or junk."""

import os
import re
from collections.abc import Mapping

from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.settings.load import Settings
from gpueff.slurm.gres_text import parse_gres
from gpueff.slurm.values import whole_number

_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # The batch, extern and interactive steps are numbered from here.


def number(environ: Mapping[str, str], name: str) -> int | None:
    text = environ.get(name, "")
    return whole_number(text) if len(text) < 13 else None


def _word(environ: Mapping[str, str], name: str) -> str | None:
    text = environ.get(name, "")
    return text if re.fullmatch(r"[\w.@+-]{1,100}", text) else None


def node_name(environ: Mapping[str, str]) -> str:
    return environ.get("SLURMD_NODENAME") or os.uname().nodename.partition(".")[0]


def in_srun_step(environ: Mapping[str, str]) -> bool:
    step = number(environ, "SLURM_STEP_ID")
    return step is not None and step < _FIRST_SPECIAL_STEP


def has_job_gpus(environ: Mapping[str, str]) -> bool:
    return bool(environ.get("SLURM_JOB_GPUS") or environ.get("SLURM_STEP_GPUS"))


def has_gpu_shares(environ: Mapping[str, str]) -> bool:
    """Whether the job holds shards or MPS units."""
    return "SLURM_SHARDS_ON_NODE" in environ or "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE" in environ


def was_given_gpus(environ: Mapping[str, str], settings: Settings) -> bool:
    """Whether the job has GPUs on this node, in a partition that gpueff records."""
    return settings.recorder.records_job(environ.get("SLURM_JOB_PARTITION"), has_job_gpus(environ))


def job_id_from(environ: Mapping[str, str], job_id_raw: int) -> str:
    """The id as the job's user knows it: 41_3 for an array's task."""
    array_id, task = (number(environ, f"SLURM_ARRAY_{part}_ID") for part in ("JOB", "TASK"))
    return str(job_id_raw) if array_id is None or task is None else f"{array_id}_{task}"


def job_from(environ: Mapping[str, str], record: NodeRecord, end: float) -> Job:
    """The job, by its record and then by its environment. How it ends is not known here."""
    # A batch script's SLURM_CPUS_ON_NODE does not reach TaskEpilog. On one node, these are equal.
    cpus = number(environ, "SLURM_JOB_CPUS_PER_NODE") or number(environ, "SLURM_CPUS_ON_NODE")
    gpus = len(record.gpus)
    tasks = number(environ, "SLURM_NTASKS") or 1
    cpus_per_task = number(environ, "SLURM_CPUS_PER_TASK") or 1
    cpus_per_gpu = number(environ, "SLURM_CPUS_PER_GPU") or 0
    shares = number(environ, "SLURM_SHARDS_ON_NODE") or 0
    shared = shares or any(gpu.own and _may_be_shared(environ) for gpu in record.gpus)
    return Job(
        cluster=record.cluster,
        job_id=job_id_from(environ, record.job_id_raw),
        job_id_raw=record.job_id_raw,
        user=record.user,
        uid=record.uid,
        name=environ.get("SLURM_JOB_NAME"),
        account=_word(environ, "SLURM_JOB_ACCOUNT"),
        partition=record.partition or _word(environ, "SLURM_JOB_PARTITION"),
        qos=_word(environ, "SLURM_JOB_QOS"),
        reservation=_word(environ, "SLURM_JOB_RESERVATION"),
        start=int(record.start),
        end=int(end),
        elapsed_s=max(0, round(end - record.start - record.suspended_s)),
        suspended_s=round(record.suspended_s),
        time_limit_s=_time_limit_s(environ),
        nodes=[record.node],
        cpus=cpus,
        cpus_requested=max(tasks * cpus_per_task, gpus * cpus_per_gpu),
        ram_mib=_ram_mib(environ, cpus, gpus),
        gpu_count=None if shared else gpus or None,
        gpu_shares=int(shared),
        gpus_requested=_gpus_requested(environ),
    )


def _may_be_shared(environ: Mapping[str, str]) -> bool:
    """Whether the job may hold only shares. SLURM_GPUS_ON_NODE counts whole GPUs."""
    whole = number(environ, "SLURM_GPUS_ON_NODE")
    return not whole or "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE" in environ


def _time_limit_s(environ: Mapping[str, str]) -> int | None:
    start, end = (number(environ, f"SLURM_JOB_{edge}_TIME") for edge in ("START", "END"))
    return end - start if start and end and start < end else None


def _ram_mib(environ: Mapping[str, str], cpus: int | None, gpus: int) -> float | None:
    for unit, count in (("NODE", 1), ("GPU", gpus), ("CPU", cpus)):
        if (each_mib := number(environ, f"SLURM_MEM_PER_{unit}")) and count:
            return float(each_mib * count)
    return None


def _gpus_requested(environ: Mapping[str, str]) -> int | None:
    """The count of --gpus or --gpus-per-node, such as a100:2. --gres leaves no variable."""
    request = environ.get("SLURM_GPUS") or environ.get("SLURM_GPUS_PER_NODE") or ""
    entry, *others = parse_gres(f"gpu:{request}")
    return entry.count if entry.states_count and entry.count < 10_000 and not others else None
