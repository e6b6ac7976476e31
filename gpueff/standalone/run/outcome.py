"""A recorded command as a run, which speaks for its Slurm job where it had all the job's GPUs."""

import shlex
import signal
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpueff.model.plain_run import plain_run
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.slurm.job_environment import job_from, number
from gpueff.standalone.run.reach import within_reach

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def command_run(
    words: Sequence[str], record: NodeRecord, status: int, environ: Mapping[str, str]
) -> Run:
    """The command as a run. `status` is its exit code, or its fatal signal negated."""
    run = plain_run(shlex.join(words), [record], Source.RUN)
    if job_id := _whole_job_id(record, environ):
        cluster, user = environ.get("SLURM_CLUSTER_NAME", ""), environ.get("SLURM_JOB_USER")
        record = replace(record, cluster=cluster, job_id_raw=job_id, user=user)
        job = job_from(environ, record, record.end)
        job.start, job.end, job.elapsed_s = run.job.start, run.job.end, run.job.elapsed_s
        job.batch = environ.get("ENVIRONMENT") == "BATCH"
        run = Run(job, [record], Source.RUN_AS_JOB)
    if any(gpu.own for gpu in record.gpus):
        run.job.gpu_count = None  # Which has each shared GPU judged by the command's own use.
    stopped = -status in _STOPPING or status - 128 in _STOPPING
    run.job.state = "COMPLETED" if status == 0 else "CANCELLED" if stopped else "FAILED"
    return within_reach(run, words, environ)


def _whole_job_id(record: NodeRecord, environ: Mapping[str, str]) -> int | None:
    job_gpus = environ.get("SLURM_JOB_GPUS", "")
    count = len(job_gpus.split(",")) if job_gpus else number(environ, "SLURM_GPUS_ON_NODE")
    one_node = number(environ, "SLURM_JOB_NUM_NODES") == 1 and "SLURM_HET_SIZE" not in environ
    one_task = (number(environ, "SLURM_STEP_NUM_TASKS") or 1) == 1
    alone = not any(gpu.foreign_attached_s for gpu in record.gpus)
    whole = one_node and one_task and alone and count == len(record.gpus)
    return number(environ, "SLURM_JOB_ID") if whole else None
