"""The only process that loads pyslurm. It reads one request as JSON, and answers likewise."""

import importlib.metadata
import json
import os
import re
import resource
import sys
from collections.abc import Iterator
from typing import Any

from gpueff.slurm.release import parse_release
from gpueff.slurm.sacct import FIELDS, Fields

_MAX_STEPS = 10  # pyslurm drops the fraction of a second from each step's CPU time.
_GPU_OPTION = re.compile(r" (-G|--gpu|--gres|--tres)")


def read(db: Any, ids: list[str], cluster: str | None, delimiter: str) -> dict[str, object]:
    """Writes jobs as sacct does, so that one parser serves both."""
    wanted = db.JobFilter(ids=list(map(int, ids)), clusters=[cluster] if cluster else None)
    jobs = list(db.Jobs.load(wanted).values())
    unsure = {name for job in jobs if _needs_sacct(job) for name in _ids_of(job)}
    jobs = [job for job in jobs if not _ids_of(job) & unsure]
    cells = (row.get(field, "") for job in jobs for row in _rows(job) for field in FIELDS)
    return {
        "text": "".join(cell + delimiter for cell in cells),
        "settled": sorted({name for job in jobs for name in _ids_of(job)}),
    }


def _ids_of(job: Any) -> set[str]:
    return {str(each) for each in (job.id, job.array_id, job.heterogeneous_id) if each}


def _needs_sacct(job: Any) -> bool:
    """Whether pyslurm's one row falls short, as for a requeued, resized or federated job."""
    has_runs = job.requeue_count or job.state in ("REQUEUED", "RESIZING", "REVOKED")
    # A resize submits and starts the job anew, and leaves its steps with the earlier row.
    has_runs = has_runs or (
        job.start_time == job.submit_time
        and not any(step.start_time >= job.start_time for step in job.steps.values())
    )
    if has_runs or job.array_tasks_waiting or len(job.steps) > _MAX_STEPS:
        return True
    # It does not tell a step's GPUs either, which matters where they may not be all of the job's.
    return any(
        step.nodelist != job.nodelist or _GPU_OPTION.search(step.submit_command or "")
        for step in job.steps.values()
        if str(step.id).isdigit()
    )


def _rows(job: Any) -> Iterator[Fields]:
    job_id = job.id
    if job.array_id:  # pyslurm gives None for every 0.
        job_id = f"{job.array_id}_{job.array_task_id or 0}"
    elif job.heterogeneous_id:
        job_id = f"{job.heterogeneous_id}+{job.heterogeneous_offset or 0}"
    yield _as_text(
        JobID=job_id,
        JobIDRaw=job.id,
        Cluster=job.cluster,
        User=job.user_name,
        UID=job.user_id or 0,
        JobName=job.name,
        State=job.state,
        Account=job.account,
        Partition=job.partition,
        QOS=job.qos,
        WCKey=job.wckey,
        Reservation=job.reservation,
        Constraints=",".join(job.constraints),
        Submit=job.submit_time,
        Eligible=job.eligible_time,
        Start=job.start_time,
        End=job.end_time,
        ElapsedRaw=job.elapsed_time or 0,
        Suspended=f"00:{job.suspended_time or 0}",
        TimelimitRaw=job.time_limit,
        NodeList=job.nodelist,
        AllocTRES=_tres(job.allocated_tres),
        ReqTRES=_tres(job.requested_tres),
        SubmitLine=job.submit_command,
        WorkDir=job.working_directory,
        AdminComment=job.admin_comment,
    )
    for step in job.steps.values():
        yield _as_text(
            JobID=f"{job_id}.{step.id}",
            JobIDRaw=f"{job.id}.{step.id}",
            JobName=step.name,
            State=step.state,
            Start=step.start_time,
            ElapsedRaw=step.elapsed_time or 0,
            AllocTRES=_tres(job.allocated_tres),
            TotalCPU=f"00:{step.stats.total_cpu_time}",
            TRESUsageInTot=f"mem={step.stats.avg_resident_memory * (step.ntasks or 1)}",
        )


def _as_text(**values: object) -> Fields:
    return {field: str(value) for field, value in values.items() if value is not None}


def _tres(resources: Any) -> str:
    if resources is None:
        return ""
    counts = {f"gres/{name}": gres.count for name, gres in resources.gres.items()}
    counts["cpu"] = resources.cpu.count if resources.cpu else None
    counts["mem"] = f"{resources.mem.count}M" if resources.mem else None
    return ",".join(f"{name}={count}" for name, count in counts.items() if count)


def write(db: Any, cluster: str, comments: dict[str, str]) -> list[str]:
    from pyslurm import RPCError

    connection, written = db.Connection.open(), []
    for job_id, comment in comments.items():
        wanted = db.JobFilter(ids=[int(job_id)], clusters=[cluster])
        try:
            db.Jobs.modify(wanted, db.Job(admin_comment=comment), connection)
        except RPCError:
            continue  # No row yet, or no right to write; the collector sees that it is missing.
        connection.commit()
        written.append(job_id)
    return written


def connect(db: Any) -> bool:
    return bool(db.Connection.open().is_open)


def main(_: list[str]) -> None:
    release, action, *arguments = json.load(sys.stdin)
    version = parse_release(importlib.metadata.version("pyslurm"))
    built_for = version.name if version else None
    if built_for != release:
        sys.exit(f"it is built for Slurm {built_for}, and this is {release}")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with open(os.dup(1), "w", encoding="utf-8") as answer:
        os.dup2(2, 1)  # pyslurm prints about TRES that it does not know.
        from pyslurm import db

        actions: dict[str, Any] = {"read": read, "write": write, "connect": connect}
        json.dump(actions[action](db, *arguments), answer)
