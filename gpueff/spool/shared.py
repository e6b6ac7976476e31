"""Reads and writes the shared directory: runs, node records, voids and single files."""

import contextlib
import glob
import math
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass

from gpueff.base.errors import GpueffError
from gpueff.base.files import read_regular, write_atomically
from gpueff.model.codec import NewerRecordError, encode, read_intact, read_record
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.model.void import Void
from gpueff.settings.load import Settings
from gpueff.spool import names
from gpueff.spool.names import ARCHIVE, INBOX, INVENTORY, LIVE, VOIDS


@dataclass
class _Voids:
    voids: list[Void]


def archived_since(settings: Settings, now: float) -> float:
    """The earliest end of a run that the archive is to keep."""
    collector = settings.collector
    return now - min(collector.archive_days, collector.timeline_days or math.inf) * 86400


class SharedDirectory:
    def __init__(self, settings: Settings) -> None:
        self.root = settings.paths.shared_dir
        self.archive = self.path(ARCHIVE)
        self.inventory = self.path(INVENTORY)
        self._private_mode = 0o640 if settings.service.group_reads else 0o600

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def exists(self) -> bool:
        """Whether it is set up and mounted. The root alone could be an empty mount point."""
        return os.path.isdir(self.path(INBOX))

    def require(self) -> None:
        """Raises unless it exists, so that nothing is created under a missing mount."""
        if not self.exists():
            raise GpueffError(f"{self.path(INBOX)} is missing; mount it, or run `gpueff setup`")

    @property
    def is_open(self) -> bool:
        """Whether users may read each other's runs. The archive's own mode says."""
        return bool(os.stat(self.archive).st_mode & stat.S_IROTH)

    def publish(
        self, relative_path: str, content: bytes, uid: int | None = None, durable: bool = False
    ) -> None:
        """Writes a file whole. With `uid`, it is that user's alone while the site is closed."""
        self._make_folder(os.path.dirname(relative_path))
        mode = 0o644 if uid is None or self.is_open else self._private_mode
        write_atomically(self.path(relative_path), content, mode, reader_uid=uid, durable=durable)

    def _make_folder(self, folder: str) -> None:
        if folder and not os.path.isdir(self.path(folder)):
            self._make_folder(os.path.dirname(folder))
            mode = stat.S_IMODE(os.stat(self.archive).st_mode)
            with contextlib.suppress(FileExistsError):  # Another process was quicker.
                os.mkdir(self.path(folder), mode)
                os.chmod(self.path(folder), mode)

    def read(self, relative_path: str) -> bytes | None:
        """A file's content; None if it cannot be read."""
        try:
            return read_regular(self.path(relative_path))
        except (OSError, GpueffError):
            return None

    def names(self, folder: str) -> list[str]:
        """The names in a folder, sorted, without files that are still being written."""
        return sorted(name for name in os.listdir(self.path(folder)) if not name.startswith("."))

    def archive_file(self, job: Job) -> str:
        return self.path(_archive_path(job))

    def archive_run(self, job: Job, content: bytes) -> None:
        self.publish(_archive_path(job), content, job.uid)

    def archived_run(self, job: Job) -> Run | None:
        return read_record(Run, self.archive_file(job))

    def archived_runs(self, base_id: int, cluster: str | None) -> list[Run]:
        """All runs of a job or array, found without sacct. The archive must be open to listing."""
        folder = names.archive_folder(glob.escape(cluster) if cluster else "*", base_id)
        paths = glob.glob(os.path.join(glob.escape(self.root), folder, f"{base_id}[-_+]*.json"))
        return [run for path in paths if (run := read_record(Run, path))]

    def has_archived(self, cluster: str) -> bool:
        return os.path.isdir(self.path(ARCHIVE, cluster))

    def archive_listing(self, folder: str) -> tuple[list[str], list[str]]:
        """The subfolders and the runs' files in a part of the archive, lowest job ids first."""
        subfolders, files = [], []
        with contextlib.suppress(FileNotFoundError), os.scandir(self.path(folder)) as found:
            entries = [entry for entry in found if entry.name.isprintable()]
            for entry in sorted(entries, key=lambda entry: (len(entry.name), entry.name)):
                if entry.is_dir(follow_symlinks=False):
                    subfolders.append(f"{folder}/{entry.name}")
                elif entry.name.endswith(".json"):
                    files.append(f"{folder}/{entry.name}")
        return subfolders, files

    def live_files(self, job: Job) -> list[str]:
        return [self.path(LIVE, names.live_name(job.cluster, job.job_id_raw, n)) for n in job.nodes]

    def live_records_of(self, job: Job) -> list[NodeRecord]:
        """The latest from each of the job's nodes; one may be from another run of the job."""
        return [rec for path in self.live_files(job) if (rec := read_record(NodeRecord, path))]

    def live_records(self) -> Iterator[NodeRecord]:
        for name in self.names(LIVE):
            if record := read_record(NodeRecord, self.path(LIVE, name)):
                yield record

    def publish_live(self, record: NodeRecord, content: bytes) -> None:
        """Makes the record its node's latest of the job, unless that is of a later run.

        An earlier run's record is put out of harm first. After a diskless node has rebooted, it is
        all that is left of that run.
        """
        path, present = self.path(names.live_path(record)), None
        try:
            present = read_intact(NodeRecord, path)
        except (OSError, NewerRecordError):
            with contextlib.suppress(FileNotFoundError):  # Tidying tries it again under this name.
                os.rename(path, f"{path}+{os.urandom(4).hex()}")
        if present and present.start != record.start:
            if record.ended_by and (present.restarts or 0) > (record.restarts or 0):
                return
            if present.ended_by is None:  # Else the inbox has had it.
                with contextlib.suppress(FileNotFoundError):
                    self.retire(path, present)
        self.publish(names.live_path(record), content, record.uid)

    def remove_live(self, run: Run) -> None:
        """Removes a stored run's live files. One that is unreadable, or the next run's, stays."""
        starts = {record.node: record.start for record in run.records}
        for path in self.live_files(run.job):
            record = read_record(NodeRecord, path)
            if record and starts.get(record.node) == record.start:
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def retire(self, path: str, record: NodeRecord) -> None:
        """Moves a live record that will get no further to the inbox."""
        os.replace(path, self.path(INBOX, names.retired_name(record)))

    def deliver(self, record: NodeRecord, content: bytes) -> str:
        """Puts a final record in the inbox, and returns its name there."""
        name = names.inbox_name(record)
        self.publish(f"{INBOX}/{name}", content, record.uid, durable=True)
        return name

    def uids_with_voids(self) -> set[int]:
        files = self.names(VOIDS) if os.path.isdir(self.path(VOIDS)) else []
        stems = (name.removesuffix(".json") for name in files)
        return {int(stem) for stem in stems if stem.isdecimal()}

    def voids(self, uid: int | None) -> list[Void] | None:
        """One user's voids, or the nodes'; None without a file. Raises while it cannot be read."""
        published = read_intact(_Voids, self.path(names.voids_path(uid)))
        return published.voids if published else None

    def publish_voids(self, voids: list[Void], uid: int | None) -> None:
        if not os.path.isdir(self.archive):
            self.require()  # Once mounted again, the real file would take the void back.
        content = encode(_Voids([void for void in voids if void.uid == uid]))
        self.publish(names.voids_path(uid), content, uid, durable=True)


def _archive_path(job: Job) -> str:
    return names.archive_path(job.cluster, job.job_id, job.base_id, job.start)
