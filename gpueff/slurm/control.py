"""Jobs as slurmctld sees them now: squeue and scancel."""

import enum
import os
import time

from gpueff.model.job import Job
from gpueff.settings.recording import Slurm
from gpueff.slurm import values
from gpueff.slurm.command import SlurmError, run
from gpueff.slurm.gres_text import names_gpus
from gpueff.slurm.sacct import add_resources

# squeue's JobID is the raw id, and its JobArrayID the one that people write.
JOB_FIELDS = (
    *("JobID", "JobArrayID", "UserName", "UserID", "Account", "Partition", "QOS"),
    *("StartTime", "TimeUsed", "NodeList", "tres-alloc", "Name"),
)
GRES_FIELDS = ("tres-alloc", "tres-per-job", "tres-per-node", "tres-per-socket", "tres-per-task")
_TICK_S = 2  # Slurm's times are whole seconds.
_OVER = (
    *("PENDING", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED"),
    *("BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "REQUEUE_HOLD", "SPECIAL_EXIT"),
)


class Phase(enum.Enum):
    RUNNING = enum.auto()
    COMPLETING = enum.auto()  # It has ended, and its GPUs go to no other job yet.
    OVER = enum.auto()


def squeue(slurm: Slurm, fields: tuple[str, ...], *options: str) -> list[dict[str, str]]:
    # squeue escapes nothing, so a job's name could forge a row around any mark that it can guess.
    mark = f"|{os.urandom(8).hex()}|"
    layout = ",".join(f"{field}:{mark}" for field in fields)
    text = run(slurm, "squeue", "--noheader", "--all", f"--Format={layout}", *options)
    cells = text.split(mark)[:-1]
    if len(cells) % len(fields):
        raise SlurmError("Slurm's squeue printed something other than what was asked for")
    rows = [cells[at : at + len(fields)] for at in range(0, len(cells), len(fields))]
    # Before a row's first cell stands a line break or, with --clusters, a title.
    return [dict(zip(fields, [row[0].split("\n")[-1], *row[1:]], strict=True)) for row in rows]


def running_jobs(slurm: Slurm, cluster: str, uid: int | None = None) -> list[Job]:
    options = [f"--clusters={cluster}", "--states=RUNNING"]
    rows = squeue(slurm, JOB_FIELDS, *options, *([] if uid is None else [f"--user={uid}"]))
    now = time.time()
    return [job_of_row(row, cluster, now) for row in rows if row["JobID"].isdecimal()]


def job_of_row(row: dict[str, str], cluster: str, now: float) -> Job:
    start, used_s = values.whole_number(row["StartTime"]), values.duration_s(row["TimeUsed"])
    job = Job(
        cluster=cluster,
        job_id=row["JobArrayID"],
        job_id_raw=int(row["JobID"]),
        # Where this host cannot look a uid up, squeue prints "nobody" or the number.
        user=None if row["UserName"] in ("nobody", row["UserID"]) else row["UserName"],
        uid=values.whole_number(row["UserID"]),
        name=row["Name"],
        state="RUNNING",
        account=row["Account"],
        partition=row["Partition"],
        qos=row["QOS"],
        start=start,
        nodes=values.expand_hosts(row["NodeList"]),
    )
    if start is not None and used_s is not None:
        job.elapsed_s = round(used_s)
        job.suspended_s = max(0, round(now - start - used_s) - _TICK_S)
    add_resources(job, row["tres-alloc"])
    return job


def asked_for_gpus(slurm: Slurm, job_id: str) -> bool:
    """Whether a recent job asked for GPUs. Unlike sacct, squeue knows GRES that are not tracked."""
    rows = squeue(slurm, GRES_FIELDS, "--states=all", f"--jobs={job_id}")
    return any(names_gpus(cell) for row in rows for cell in row.values())


def job_phase(slurm: Slurm, job_id: str) -> Phase | None:
    """How far a job that has started is, by its raw id; None if squeue does not answer."""
    try:
        listing = run(slurm, "squeue", "-h", "-t", "all", "-j", job_id, "-o", "%A %T")
    except SlurmError as error:
        return Phase.OVER if "Invalid job id" in str(error) else None
    states = {line.split()[-1] for line in listing.splitlines() if line.startswith(f"{job_id} ")}
    if states - {*_OVER, "COMPLETING"}:
        return Phase.RUNNING
    return Phase.COMPLETING if "COMPLETING" in states else Phase.OVER


def cancel_job(slurm: Slurm, job: Job) -> None:
    """Cancels a job by the id that people write: one task's raw id is also the whole array's."""
    filters = (f"--clusters={job.cluster}", f"--user={job.uid}", "--state=RUNNING")
    run(slurm, "scancel", *filters, job.job_id)


def is_still_there(
    slurm: Slurm, cluster: str, uid: int | None, job_id: str, start: int | None
) -> bool:
    """Whether that run still holds its nodes, running or suspended."""
    options = (f"--clusters={cluster}", f"--user={uid}", "--states=RUNNING,SUSPENDED,STOPPED")
    rows = squeue(slurm, ("JobArrayID", "StartTime"), *options)
    return {"JobArrayID": job_id, "StartTime": str(start)} in rows
