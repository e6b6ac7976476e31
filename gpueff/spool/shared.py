"""Reads node records and runs from the shared directory."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from gpueff.model.codec import encode, read_intact, read_record
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.model.void import Void
from gpueff.settings.load import Settings
from gpueff.spool.folders import ARCHIVE, INBOX, LIVE, VOIDS, SharedFolders
from gpueff.spool.names import archive_folder, archive_path, live_name, retired_name


@dataclass
class _Voids:
    voids: list[Void]


def _voids_path(uid: int | None) -> str:
    """A job's void is its owner's business; a node's is everyone's."""
    return "node-voids.json" if uid is None else f"{VOIDS}/{uid}.json"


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

    def retire(self, path: str, record: NodeRecord) -> None:
        """Moves a live record that will get no further to the inbox."""
        os.replace(path, self.path(INBOX, retired_name(record)))

    def voids(self, uid: int | None) -> list[Void] | None:
        """Of one user's jobs or, for None, of the nodes. Raises while the file cannot be read."""
        published = read_intact(_Voids, self.path(_voids_path(uid)))
        return published.voids if published else None

    def publish_voids(self, voids: list[Void], uid: int | None) -> None:
        if not os.path.isdir(self.path(ARCHIVE)):
            self.require()  # Once mounted again, the real file would take the void back.
        content = encode(_Voids([void for void in voids if void.uid == uid]))
        self.publish(_voids_path(uid), content, uid, durable=True)
