"""What a job is called on screen, and whether that is a name that the user asked for."""

import fnmatch

from gpueff.model.job import Job


def shown_name(job: Job) -> str:
    """The job's name or, since Snakemake names its jobs by a UUID, its rule."""
    if job.workload and job.workload.kind == "snakemake":
        return job.workload.label
    return job.name or ""


def is_named(name: str, pattern: str) -> bool:
    """Whether the name is the pattern, or fits its wildcards. Case is ignored."""
    name, pattern = name.casefold(), pattern.casefold()
    return name == pattern or fnmatch.fnmatchcase(name, pattern)


def has_name(job: Job, pattern: str) -> bool:
    return is_named(job.name or "", pattern) or is_named(shown_name(job), pattern)
