"""Which job a recorder is in, on which node, and who else records it there."""

import hashlib
import os
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from gpueff.base.people import user_name
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.settings.load import ConfigError, Settings, load_settings, settings_from
from gpueff.slurm.job_environment import in_srun_step, job_from, node_name, number
from gpueff.slurm.values import expand_hosts
from gpueff.spool.local import NodeDirectory


@dataclass
class Place:
    environ: Mapping[str, str]
    job_id_raw: int
    queued_job: Job | None = None  # In our own step, whose environment is not the job's.

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> "Place | None":
        """None outside a job."""
        job_id_raw = number(environ, "SLURM_JOB_ID")
        return cls(dict(environ), job_id_raw) if job_id_raw else None

    @property
    def node(self) -> str:
        return node_name(self.environ)

    @property
    def cluster(self) -> str:
        return self.environ.get("SLURM_CLUSTER_NAME", "").lower()

    @property
    def in_srun_step(self) -> bool:
        return in_srun_step(self.environ)

    @property
    def in_script(self) -> bool:
        """Whether it is the batch script or salloc's shell on a node, with all the GPUs there."""
        return "SLURMD_NODENAME" in self.environ and not self.in_srun_step

    @property
    def is_heterogeneous(self) -> bool:
        return "SLURM_HET_SIZE" in self.environ

    @property
    def has_one_node(self) -> bool:
        return number(self.environ, "SLURM_JOB_NUM_NODES") == 1 and not self.is_heterogeneous

    def new_record(self) -> NodeRecord:
        """A record without readings, which starts now."""
        uid, job = os.getuid(), self.queued_job
        return NodeRecord(
            self.cluster,
            self.job_id_raw,
            self.node,
            uid,
            start=round(time.time(), 3),
            user=user_name(uid),
            partition=job.partition if job else self.environ.get("SLURM_JOB_PARTITION"),
            restarts=number(self.environ, "SLURM_RESTART_COUNT") or 0,
        )

    def job(self, record: NodeRecord) -> Job:
        """The whole job up to the record's end, as far as it can be told here."""
        job = replace(self.queued_job) if self.queued_job else self._job_by_environment(record)
        job.state, job.end = None, int(record.end)
        job.elapsed_s = max(0, job.end - (job.start or job.end))
        return job

    def _job_by_environment(self, record: NodeRecord) -> Job:
        environ = self.environ
        job = job_from(environ, record, record.end)
        job.start = number(environ, "SLURM_JOB_START_TIME") or job.start
        job.nodes = expand_hosts(environ.get("SLURM_JOB_NODELIST", "")) or job.nodes
        if self.is_heterogeneous and self.in_script:
            job.job_id = f"{self.job_id_raw}+0"
        if len(job.nodes) > 1:  # These were counted on this node alone.
            job.gpu_count = job.cpus = job.cpus_requested = job.ram_mib = None
        return job


def usable_settings(config: str | None) -> Settings:
    """The settings, or the defaults if they are broken: a recording cannot be made later."""
    try:
        return load_settings(config)
    except ConfigError:
        return settings_from({})


def site_records(settings: Settings, place: Place) -> bool:
    """Whether the site's Prolog has started a recorder for the job on this node."""
    return os.path.isdir(NodeDirectory(settings.paths.local_dir, place.node).job(place.job_id_raw))


def claim_node(place: Place) -> socket.socket | None:
    """The right to record the job on this node, while it stays open; None if another has it.

    A name in the kernel needs no file system, and is free again however its holder ends.
    """
    restarts = number(place.environ, "SLURM_RESTART_COUNT") or 0
    run = repr((os.getuid(), place.cluster, place.job_id_raw, restarts, place.node))
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0gpueff-record-{hashlib.sha256(run.encode()).hexdigest()}")
    except OSError:
        claim.close()
        return None
    return claim
