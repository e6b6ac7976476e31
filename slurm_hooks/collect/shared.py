"""Reads node records and runs from the shared directory."""

import os
from collections.abc import Iterator

from slurm_hooks.collect.folders import LIVE, SharedFolders
from slurm_hooks.collect.names import archive_folder, archive_path, live_name
from slurm_hooks.config.settings import Settings
from slurm_hooks.records.codec import read_record
from slurm_hooks.records.job import Job
from slurm_hooks.records.node import NodeRecord
from slurm_hooks.records.run import Run


class SharedDirectory(SharedFolders):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.paths.shared_dir, settings.service.group_reads)

    def archived_run(self, job: Job) -> Run | None:
        path = archive_path(job.cluster, job.job_id, job.base_id, job.start)
        return read_record(Run, self.path(path))

    def archived_runs(self, base_id: int, cluster: str | None) -> list[Run]:
        """Without sacct's help, which needs a directory that can be listed."""
        import glob

        folder = archive_folder(glob.escape(cluster) if cluster else "*", base_id)
        paths = glob.glob(os.path.join(glob.escape(self.root), folder, f"{base_id}[-_+]*.json"))
        return [run for path in paths if (run := read_record(Run, path))]

    def live_records_of(self, job: Job) -> list[NodeRecord]:
        """The latest from each of the job's nodes; one may be from another run of the job."""
        names = (live_name(job.cluster, job.job_id_raw, node) for node in job.nodes)
        return [
            record for name in names if (record := read_record(NodeRecord, self.path(LIVE, name)))
        ]

    def live_records(self) -> Iterator[NodeRecord]:
        for name in self.names(LIVE):
            if record := read_record(NodeRecord, self.path(LIVE, name)):
                yield record
