"""Which runs are the same work. Submit lines can hold secrets, so only a key and a label stay."""

import functools
import os
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from gpueff.model.job import Job

# What the runs have in common. It decides in whose terms the advice is given.
Kind = Literal["script", "name", "snakemake", "nextflow", "submitit"]

_MAX_LABEL = 64


@dataclass(frozen=True)
class Workload:
    key: str  # Hexadecimal, and `workload` in the JSON. It differs between users and clusters.
    label: str  # The script's base name, the job's name without counters, or the rule or process.
    kind: Kind


def new_workload(
    cluster: str, uid: int, kind: Kind, identity: str, label: str, component: int = 0
) -> Workload:
    """The workload of all runs with this identity. cli_filter.lua makes the same key."""
    import hashlib  # It loads OpenSSL, which a recorder has no use for.

    text = f"{cluster} {uid} {kind} {identity}"
    label = label if kind == "script" else label[:_MAX_LABEL]  # A script's is typed in commands.
    if component:  # Each part of a heterogeneous job has a request of its own, and no script.
        text, label = f"{text}\0{component}", f"{label}+{component}"
        kind = "name" if kind == "script" else kind
    return Workload(hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12], label, kind)


def script_workload(cluster: str, uid: int, absolute_path: str, component: int = 0) -> Workload:
    """The workload of a script. Links are not followed, so that every host gets the same key."""
    as_sacct_shows = os.fsencode(absolute_path).decode(errors="replace")
    path = os.path.normpath("/" + as_sacct_shows.lstrip("/"))
    return new_workload(cluster, uid, "script", path, os.path.basename(path), component)


def workload_of(job: "Job") -> Workload | None:
    """The job's workload, by its name where its submit line is not known; None if it has none."""
    if job.workload or job.uid is None or not job.name:
        return job.workload
    return named_workload(job.cluster, job.uid, job.name, job.component)


def kind_of(job: "Job") -> Kind | None:
    """In whose terms to advise. Without a submit line, a tool still shows in the job's name."""
    from gpueff.model.job_names import SNAKEMAKE_RUN

    name = job.name or ""
    if job.workload is None and not job.command_line_options:
        if SNAKEMAKE_RUN.search(name):
            return "snakemake"
        if name.startswith("nf-"):
            return "nextflow"
        if name == "submitit":
            return "submitit"
    workload = workload_of(job)
    return workload.kind if workload else None


@functools.lru_cache(maxsize=1024)
def named_workload(cluster: str, uid: int, name: str, component: int = 0) -> Workload | None:
    """The workload of the jobs that have such a name, and no script of their own."""
    from gpueff.model.job_names import stem  # Its patterns are slow to compile.

    # Nextflow writes the task "ALIGN (sample 1)" as nf-ALIGN_(sample_1).
    if task := re.fullmatch(r"nf-(\w+?)_\(.*", name, re.DOTALL):
        return new_workload(cluster, uid, "nextflow", task[1], task[1], component)
    if task := re.fullmatch(r"snakejob\.(.+)\.[\w-]+\.sh", name):
        return new_workload(cluster, uid, "snakemake", task[1], task[1], component)
    label = stem(name)
    return new_workload(cluster, uid, "name", label, label, component) if label else None
