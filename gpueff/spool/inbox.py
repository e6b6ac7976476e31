"""Reads the inbox, and sets aside what cannot be trusted."""

import contextlib
import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass

from gpueff.base.errors import GpueffError
from gpueff.base.files import read_regular, remove
from gpueff.base.log import log
from gpueff.model.codec import NewerRecordError, RecordError, decode
from gpueff.model.record import NodeRecord
from gpueff.settings.load import Settings
from gpueff.spool.local import node_directories
from gpueff.spool.names import INBOX, REJECTED, inbox_name, retired_name
from gpueff.spool.shared import SharedDirectory

MAX_RECORD_BYTES = 4 << 20  # A node of 56 slices, each with all the spans and steps kept, fits.
_BATCH_RECORDS = 1000
_BATCH_GPUS = 2000  # A record's size goes by its GPUs, and a few batches are in memory at once.


@dataclass
class Arrival:
    name: str
    record: NodeRecord


class Inbox:
    def __init__(self, shared: SharedDirectory) -> None:
        self._shared = shared
        self._owners = {0, os.geteuid(), os.stat(shared.path(INBOX)).st_uid}
        self.rejected = 0

    def batches(self) -> Iterator[list[Arrival]]:
        """The readable records, in batches that are of one cluster and split no job."""
        batch: list[Arrival] = []
        gpu_count = 0
        for arrival in filter(None, map(self._read, self._shared.names(INBOX))):
            record = arrival.record
            last = batch[-1].record if batch else record
            is_full = len(batch) >= _BATCH_RECORDS or gpu_count >= _BATCH_GPUS
            if record.cluster != last.cluster or (is_full and record.job_id_raw != last.job_id_raw):
                yield batch
                batch, gpu_count = [], 0
            batch.append(arrival)
            gpu_count += len(record.gpus)
        if batch:
            yield batch

    def _read(self, name: str) -> Arrival | None:
        try:
            content = read_regular(self._shared.path(INBOX, name), MAX_RECORD_BYTES, self._owners)
            record = decode(NodeRecord, content)
            _check(record, name)
            return Arrival(name, record)
        except FileNotFoundError:
            pass
        except (NewerRecordError, OSError) as error:
            # An upgrade, or a file server that recovers, may make it readable.
            log("warning", "record left in the inbox", file=name, reason=str(error))
        except GpueffError as error:
            self.reject(name, str(error))
        return None

    def age_s(self, name: str, now: float) -> float:
        try:
            return now - os.lstat(self._shared.path(INBOX, name)).st_mtime
        except FileNotFoundError:
            return 0.0

    def remove(self, name: str) -> None:
        remove(self._shared.path(INBOX, name))

    def reject(self, name: str, reason: str) -> None:
        self.rejected += 1
        set_aside(self._shared, INBOX, name, reason)


def waiting_jobs(shared: SharedDirectory) -> set[tuple[str, ...]]:
    """The cluster and raw id, as text, of each job that has a record in the inbox."""
    return {tuple(name.split("+")[:2]) for name in shared.names(INBOX)}


def records_wait(settings: Settings) -> bool:
    """Whether a record is still on its way to the database, in the inbox or an outbox here."""
    outboxes = [node.outbox for node in node_directories(settings.paths.local_dir)]
    folders = [*outboxes, SharedDirectory(settings).path(INBOX)]
    return any(glob.glob("*", root_dir=folder) for folder in folders)


def set_aside(shared: SharedDirectory, folder: str, name: str, reason: str) -> None:
    """Moves a file to the folder of rejected ones, and logs why."""
    log("warning", "file set aside", file=name, reason=reason)
    new_name = f"{name[:60]}.{os.urandom(4).hex()}"
    with contextlib.suppress(OSError):  # Its time there counts from now.
        os.utime(shared.path(folder, name), follow_symlinks=False)
    # Someone else's folder cannot be moved out, only hidden.
    for target in ((REJECTED, new_name), (folder, f".{new_name}")):
        with contextlib.suppress(OSError):
            os.rename(shared.path(folder, name), shared.path(*target))
            return


def _check(record: NodeRecord, name: str) -> None:
    if name not in (inbox_name(record), retired_name(record)):
        raise RecordError("its name and its content disagree")
    for usage in (usage for gpu in record.gpus for usage in (gpu.usage, gpu.own) if usage):
        too_high = max(filter(None, usage.timeline.util_pct), default=0) > 100
        if too_high or not usage.busy_s - 0.01 <= usage.covered_s <= record.elapsed_s + 1:
            raise RecordError("its figures are impossible")
