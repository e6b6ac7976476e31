"""A node's own directory. The Prolog waits for this to load, so it imports next to nothing."""

import contextlib
import os
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpueff.model.record import NodeRecord

# In a job's directory:
START = "start.json"  # What the Prolog knew; a record without readings.
CHECKPOINT = "checkpoint.json"
RESERVE = "reserve"  # Disk space that is given back for the last checkpoint.
RECORDER_LOCK = "recorder.pid"
STOP = "stop"

LIVE_PREFIX = "live."  # In the outbox, a record of a job that goes on.
_INVENTORY = "inventory.json"
_MAX_LOG_BYTES = 1 << 20


class NodeDirectory:
    def __init__(self, local_dir: str, node: str) -> None:
        self.local_dir = local_dir
        self.node = node
        self.root = os.path.join(local_dir, node)  # One machine can run several slurmd.
        self.jobs = os.path.join(self.root, "jobs")
        self.snapshots = os.path.join(self.root, "snapshots")
        self.histories = os.path.join(self.root, "histories")
        self.outbox = os.path.join(self.root, "outbox")
        self.outbox_lock = os.path.join(self.outbox, ".lock")
        self.cache = os.path.join(self.root, "cache")
        self.cached_inventory = os.path.join(self.cache, _INVENTORY)
        self.log_path = os.path.join(self.root, "gpueff.log")

    def create(self) -> None:
        os.makedirs(self.local_dir, 0o755, exist_ok=True)
        modes = (0o755, 0o711, 0o711, 0o700, 0o755, 0o711)
        paths = (self.root, self.jobs, self.snapshots, self.outbox, self.cache, self.histories)
        for path, mode in zip(paths, modes, strict=True):
            os.makedirs(path, mode, exist_ok=True)

    @property
    def inventory_path(self) -> str:
        """The shipper's copy or, until there is one, the one that setup left."""
        if os.path.exists(self.cached_inventory):
            return self.cached_inventory
        return first_inventory_path(self.local_dir)

    def job(self, job_id_raw: int) -> str:
        return os.path.join(self.jobs, str(job_id_raw))

    def snapshot_path(self, job_id_raw: int) -> str:
        return os.path.join(self.snapshots, f"{job_id_raw}.json")

    def history_path(self, job_id_raw: int) -> str:
        """A copy of the history of the job's workload, for the job's summary."""
        return os.path.join(self.histories, f"{job_id_raw}.json")

    def mark_path(self, job_id_raw: int) -> str:
        """One bit from the job's user to root: its output says that GPU memory ran out.

        The bit is the time stamp of a FIFO, which can hold no data and which nobody opens.
        """
        return os.path.join(self.snapshots, f"{job_id_raw}.out-of-memory")

    def offer_mark(self, job_id_raw: int, uid: int) -> None:
        with contextlib.suppress(OSError):  # The recording matters more.
            os.mkfifo(self.mark_path(job_id_raw), 0)
            os.chown(self.mark_path(job_id_raw), uid, -1)

    def set_mark(self, job_id_raw: int) -> None:
        with contextlib.suppress(OSError):  # The Prolog was of an older release.
            os.utime(self.mark_path(job_id_raw), (0, 0))

    def is_marked(self, job_id_raw: int) -> bool:
        try:
            return os.lstat(self.mark_path(job_id_raw)).st_mtime == 0
        except OSError:
            return False

    def live_path(self, job_id_raw: int) -> str:
        return os.path.join(self.outbox, f"{LIVE_PREFIX}{job_id_raw}.json")

    def final_path(self, job_id_raw: int) -> str:
        """A new name in the outbox, since an earlier run of the job may still wait there."""
        return os.path.join(self.outbox, f"{job_id_raw}.{time.time_ns()}.json")

    def waiting(self) -> list[str]:
        """The names of the records in the outbox."""
        return [name for name in os.listdir(self.outbox) if not name.startswith(".")]

    def snapshot(self, job_id_raw: int) -> "NodeRecord | None":
        """A running job's figures so far, which only its user can read."""
        from gpueff.model.codec import read_record
        from gpueff.model.record import NodeRecord

        return read_record(NodeRecord, self.snapshot_path(job_id_raw))

    def log_to_file(self) -> None:
        """Sends standard error to the node's log, of which one older file is kept."""
        try:
            if os.path.exists(self.log_path) and os.path.getsize(self.log_path) > _MAX_LOG_BYTES:
                os.replace(self.log_path, self.log_path + ".1")
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
            descriptor = os.open(self.log_path, flags, 0o600)
        except OSError:
            return  # Work goes on without a log.
        os.dup2(descriptor, 2)
        os.close(descriptor)


def hook_failure_path(local_dir: str) -> str:
    """The file in which a stub notes its last failure to run gpueff."""
    return os.path.join(local_dir, "hook-failure")


def first_inventory_path(local_dir: str) -> str:
    return os.path.join(local_dir, _INVENTORY)


def node_directories(local_dir: str) -> list[NodeDirectory]:
    """The directories of the nodes that have run a GPU job on this host."""
    names = os.listdir(local_dir) if os.path.isdir(local_dir) else []
    nodes = [NodeDirectory(local_dir, name) for name in sorted(names)]
    return [node for node in nodes if os.path.isdir(node.outbox)]
