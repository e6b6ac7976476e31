"""The shared directory: its layout, and who may read what in it."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator

from slurm_hooks.config.settings import Settings
from slurm_hooks.errors import GpueffError
from slurm_hooks.files import read_regular, write_atomically
from slurm_hooks.records.codec import RecordError, read_record
from slurm_hooks.records.job import Job
from slurm_hooks.records.node import NodeRecord
from slurm_hooks.records.run import Run

INVENTORY = "inventory.json"
STATUS = "collector.json"
INBOX, LIVE, ARCHIVE, REJECTED, SNOOZE = "inbox", "live", "archive", "rejected", "snooze"
_JOBS_PER_FOLDER = 1000
_NAME = re.compile(r"\w[\w.-]{0,79}", re.ASCII)


def live_name(cluster: str, job_id_raw: int, node: str) -> str:
    return f"{cluster}+{job_id_raw}+{node}.json"


def inbox_name(record: NodeRecord) -> str:
    """A job's records sort side by side, and shipping one twice leaves one file."""
    if not (_NAME.fullmatch(record.cluster) and _NAME.fullmatch(record.node)):
        raise RecordError("its cluster or node has no usable name")
    return f"{record.cluster}+{record.job_id_raw}+{record.node}+{round(record.start * 1000)}.json"


def retired_name(record: NodeRecord) -> str:
    """For a live record in the inbox, which must never take the place of the final one."""
    return inbox_name(record).removesuffix(".json") + "+live.json"


def archive_path(cluster: str, job_id: str, base_id: int, start: int | None) -> str:
    return f"{ARCHIVE}/{cluster}/{base_id // _JOBS_PER_FOLDER}/{job_id}-{start}.json"


class SharedDirectory:
    def __init__(self, settings: Settings) -> None:
        self.root = settings.paths.shared_dir
        # A collector with an account of its own works through the directory's group.
        self._group_bits = 0o040 if settings.service.collector_account else 0
        self._folders: set[str] = set()
        self._open: bool | None = None

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def require(self) -> None:
        """Nothing is created in its absence: that could be an empty mount point."""
        if not os.path.isdir(self.path(INBOX)):
            raise GpueffError(f"{self.path(INBOX)} is missing; mount it, or run `gpueff setup`")

    @property
    def is_open(self) -> bool:
        """Whether users may read each other's runs. The archive's own mode says."""
        if self._open is None:
            self._open = bool(os.stat(self.path(ARCHIVE)).st_mode & stat.S_IROTH)
        return self._open

    def publish(
        self, relative_path: str, content: bytes, uid: int | None = None, durable: bool = False
    ) -> None:
        self._make_folder(os.path.dirname(relative_path))
        mode = 0o644 if uid is None or self.is_open else 0o600 | self._group_bits
        write_atomically(self.path(relative_path), content, mode, reader_uid=uid, durable=durable)

    def _make_folder(self, folder: str) -> None:
        if not folder or folder in self._folders:
            return
        if not os.path.isdir(self.path(folder)):
            self._make_folder(os.path.dirname(folder))
            mode = stat.S_IMODE(os.stat(self.path(ARCHIVE)).st_mode)
            with contextlib.suppress(FileExistsError):
                os.mkdir(self.path(folder), mode)
                os.chmod(self.path(folder), mode)
        self._folders.add(folder)

    def read(self, relative_path: str) -> bytes | None:
        try:
            return read_regular(self.path(relative_path))
        except (OSError, GpueffError):
            return None

    def archived_run(self, job: Job) -> Run | None:
        path = archive_path(job.cluster, job.job_id, job.base_id, job.start)
        return read_record(Run, self.path(path))

    def archived_runs(self, base_id: int, cluster: str | None) -> list[Run]:
        """Without sacct's help, which needs a directory that can be listed."""
        import glob

        pattern = archive_path(glob.escape(cluster or "") or "*", f"{base_id}[-_+]*", base_id, 0)
        paths = glob.glob(os.path.join(glob.escape(self.root), pattern.replace("-0.json", ".json")))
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

    def names(self, folder: str) -> list[str]:
        """Sorted, and without files that are still being written."""
        return sorted(name for name in os.listdir(self.path(folder)) if not name.startswith("."))
