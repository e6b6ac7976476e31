"""A node's copies of its jobs' histories. A job's summary reads no shared file, but these."""

import contextlib
import os

from gpueff.base.files import remove, write_atomically
from gpueff.model.codec import encode, read_record
from gpueff.model.history import History
from gpueff.settings.load import Settings
from gpueff.spool.local import NodeDirectory
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.workloads import read_history


def keep_copy(settings: Settings, node: NodeDirectory, job_id_raw: int, history: History) -> None:
    """Writes the job's copy. On a closed site, it is for the job's user alone."""
    mode = 0o644 if SharedDirectory(settings).is_open else 0o600
    write_atomically(node.history_path(job_id_raw), encode(history), mode, reader_uid=history.uid)


def refresh_copies(settings: Settings, node: NodeDirectory) -> None:
    """Brings the copies up to date, since advice can be withdrawn while a job runs."""
    with contextlib.suppress(OSError):  # The old ones serve.
        for name in os.listdir(node.histories):
            if not (number := name.removesuffix(".json")).isdecimal():
                continue
            path = node.history_path(int(number))
            if not os.path.isdir(node.job(int(number))):
                remove(path)  # It came after the Epilog.
            elif old := read_record(History, path):
                new = read_history(settings, old.cluster, old.uid, old.workload.key)
                if new and new != old:
                    keep_copy(settings, node, int(number), new)
