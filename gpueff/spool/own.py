"""The user's own state directory, where `gpueff record` and `gpueff run` keep their runs.

Homes are on NFS, and an array ends many tasks at once. So each writer has a file to itself, and
there is no lock, index or database.
"""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpueff.base.files import write_atomically
from gpueff.base.people import xdg_directory
from gpueff.model.codec import RecordError, encode, read_record
from gpueff.model.history import History
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.spool import names

KEEP_DAYS = 90
MAX_BYTES = 200 << 20
MAX_FILES = 20_000  # Homes often have a quota of files too.
STALE_S = 120  # No checkpoint of a living recorder is older, even as NFS shows it.
_PRUNE_EVERY_S = 3600
_RUNS, _PRUNED, _INVENTORIES = "runs", "pruned", "inventories"
_JOBS_PER_FOLDER = 1000
_PART = re.compile(r"[\w.-]{0,60}", re.ASCII)
_RUN_FILE = re.compile(r"(\d+)\+(\d+)\+([^+]+)\+(\d+)\+([^+]*)\.json", re.ASCII)
# What pruning may remove, with the remains of a killed write. A user's other files stay.
_PRUNABLE = {
    _RUNS: re.compile(r"\.?\d+\+.+\.json(\.\w+\.tmp)?"),
    names.WORKLOADS: re.compile(r"\.?[0-9a-f]{12}\.json(\.\w+\.tmp)?"),
}


class OwnFile(NamedTuple):
    """One writer's record, by what its name tells."""

    path: str
    job_id_raw: int
    base_id: int
    node: str
    start: float
    part: str

    def read(self) -> Run | None:
        """The job as it saw itself, with its one record; None if the file cannot be read."""
        run = read_record(Run, self.path)
        return run if run and len(run.records) == 1 else None


@dataclass
class _Kept:
    jobs: list[Job]


class OwnDirectory:
    def __init__(self, root: str | None = None) -> None:
        self.root = root or xdg_directory("XDG_STATE_HOME", ".local/state")
        self._listed: dict[str, dict[int, list[OwnFile]]] = {}

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def write(self, relative_path: str, content: bytes) -> None:
        """Writes a private file whole."""
        self.make_folder(os.path.dirname(relative_path))
        write_atomically(self.path(relative_path), content, 0o600)

    def make_folder(self, folder: str = "") -> str:
        """The folder's path, once it exists. Each level is private, whatever the umask."""
        if not os.path.isdir(self.path(folder)):
            if folder:
                self.make_folder(os.path.dirname(folder))
            os.makedirs(self.path(folder), 0o700, exist_ok=True)
        return self.path(folder)

    def save(self, record: NodeRecord, job: Job, part: str = "") -> None:
        """Keeps a checkpoint or a final record, in place of the last one with the same start.

        `job` is what the environment says, for when sacct does not. `part` is empty for a record
        of all that the job did on the node; else it tells the node's writers apart.
        """
        if not _PART.fullmatch(part):
            raise RecordError("its part has no usable name")
        path = f"{_folder(record.cluster, record.job_id_raw)}/{names.own_name(record, job, part)}"
        self.write(path, encode(Run(job, [record])))

    def files_of(self, cluster: str, job_id_raw: int) -> list[OwnFile]:
        """The files of all runs with this id. An instance lists each folder only once."""
        folder = _folder(cluster, job_id_raw)
        if folder not in self._listed:
            self._listed[folder] = defaultdict(list)
            for file in self._files_in(folder):
                self._listed[folder][file.job_id_raw].append(file)
        return self._listed[folder].get(job_id_raw, [])

    def checkpoint(self, cluster: str, job_id_raw: int, node: str) -> NodeRecord | None:
        """The latest record of a `gpueff record` that is still at work on the node.

        `cluster` may be empty: Slurm 22.05 does not name it to a step started from outside.
        """
        clusters = [cluster] if cluster else self.clusters()
        files = [file for name in clusters for file in self.files_of(name, job_id_raw)]
        files = [file for file in files if file.node == node and not file.part]
        run = max(files, key=lambda file: file.start).read() if files else None
        record = run.records[0] if run else None
        is_live = record and not record.ended_by and time.time() - record.end < STALE_S
        return replace(record, by_user=True) if record and is_live else None

    def keep_jobs(self, jobs: list[Job]) -> None:
        """Keeps sacct's rows for the ended runs of one id, for as long as their records."""
        path, end = _kept_path(jobs[0].cluster, jobs[0].job_id_raw), max(j.end or 0 for j in jobs)
        self.write(path, encode(_Kept(jobs)))
        os.utime(self.path(path), (end, end))

    def kept_jobs(self, cluster: str, job_id_raw: int) -> list[Job]:
        if not self.files_of(cluster, job_id_raw):
            return []
        kept = read_record(_Kept, self.path(_kept_path(cluster, job_id_raw)))
        return kept.jobs if kept else []

    def history(self, key: str) -> History | None:
        return read_record(History, self.path(names.WORKLOADS, f"{key}.json"))

    def histories(self) -> list[History]:
        files = (name for name in self._names(names.WORKLOADS) if name.endswith(".json"))
        return list(filter(None, (self.history(name.removesuffix(".json")) for name in files)))

    def keep_history(self, history: History) -> None:
        self.write(f"{names.WORKLOADS}/{history.workload.key}.json", encode(history))

    def inventory_file(self, cluster: str) -> str:
        """Where a copy of the cluster's inventory is kept, relative to the root."""
        return f"{_INVENTORIES}/{cluster}.json"

    def clusters(self) -> list[str]:
        return self._names(_RUNS)

    def files(self, cluster: str) -> Iterator[OwnFile]:
        """All the cluster's files, highest job ids first."""
        for name in sorted(self._names(f"{_RUNS}/{cluster}"), key=lambda n: (len(n), n))[::-1]:
            found = self._files_in(f"{_RUNS}/{cluster}/{name}")
            yield from sorted(found, key=lambda file: -file.job_id_raw)

    def _files_in(self, folder: str) -> list[OwnFile]:
        top, files = self.path(folder), []
        for match in filter(None, map(_RUN_FILE.fullmatch, self._names(folder))):
            raw_id, base_id, node, start_ms, part = match.groups()
            path, start = f"{top}/{match[0]}", int(start_ms) / 1000
            files.append(OwnFile(path, int(raw_id), int(base_id), node, start, part))
        return files

    def _names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(self.path(folder)))
        except OSError:
            return []

    def prune(self) -> None:
        """Removes the oldest jobs that are past the limits. It looks once an hour at most."""
        now = time.time()
        with contextlib.suppress(OSError):
            if self._claim_pruning(now):
                self._remove_oldest(now)

    def _claim_pruning(self, now: float) -> bool:
        """Whether this hour's turn is ours. Of all who make one folder, only one succeeds."""
        hour = str(int(now // _PRUNE_EVERY_S))
        try:
            os.mkdir(os.path.join(self.make_folder(_PRUNED), hour), 0o700)
        except FileExistsError:
            return False
        for name in set(self._names(_PRUNED)) - {hour}:
            with contextlib.suppress(OSError):
                os.rmdir(self.path(_PRUNED, name))
        return True

    def _remove_oldest(self, now: float) -> None:
        size = count = 0
        for job in sorted(self._files_by_job(), key=_last_write, reverse=True):
            job_size = sum(status.st_size for status in job.values())
            if job_size > MAX_BYTES or len(job) > MAX_FILES:  # It must not push out all others.
                _remove(job)
                continue
            size, count = size + job_size, count + len(job)
            if size > MAX_BYTES or count > MAX_FILES or now - _last_write(job) > KEEP_DAYS * 86400:
                _remove(job)

    def _files_by_job(self) -> list[dict[str, os.stat_result]]:
        """The files that go together, since one of a job's nodes must not stand for all."""
        jobs: dict[tuple[str, str], dict[str, os.stat_result]] = defaultdict(dict)
        for top, pattern in _PRUNABLE.items():
            for folder, _, files in os.walk(self.path(top)):
                for name in filter(pattern.fullmatch, files):
                    with contextlib.suppress(OSError):
                        path = os.path.join(folder, name)
                        status = os.lstat(path)
                        jobs[folder, name.partition("+")[0]][path] = status
        return list(jobs.values())


def _remove(files: dict[str, os.stat_result]) -> None:
    for path in files:
        with contextlib.suppress(OSError):
            os.unlink(path)
    with contextlib.suppress(OSError):  # It succeeds once the folder is empty.
        os.rmdir(os.path.dirname(path))


def _last_write(files: dict[str, os.stat_result]) -> float:
    return max(status.st_mtime for status in files.values())


def _kept_path(cluster: str, job_id_raw: int) -> str:
    return f"{_folder(cluster, job_id_raw)}/{job_id_raw}+sacct.json"


def _folder(cluster: str, job_id_raw: int) -> str:
    return f"{_RUNS}/{cluster}/{job_id_raw // _JOBS_PER_FOLDER}"
