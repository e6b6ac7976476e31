"""Keeps every folder of the shared directory bounded."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator

from gpueff.base.errors import cause_of
from gpueff.base.files import remove
from gpueff.base.log import log
from gpueff.base.units import DAY_S
from gpueff.model.codec import NewerRecordError, RecordError, load_record
from gpueff.model.record import NodeRecord
from gpueff.settings.load import Settings
from gpueff.spool.inbox import set_aside
from gpueff.spool.names import INBOX, LIVE, REJECTED, archive_path
from gpueff.spool.shared import SharedDirectory

_REJECTED_DAYS = 30
_MAX_REJECTED = 1000


def remove_archived(shared: SharedDirectory, runs: Iterable[tuple[str, str, int, int]]) -> None:
    """Removes runs, each given by cluster, job id, base id and start, and folders left empty."""
    folders = set()
    for run in runs:
        path = shared.path(archive_path(*run))
        remove(path)
        folders.add(os.path.dirname(path))
    for folder in folders:
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def tidy(settings: Settings, shared: SharedDirectory, now: float) -> None:
    """Clears away stale files. A record in the inbox stays: only Slurm's answer can reject one."""
    stale_s = settings.collector.node_wait_s + 3 * settings.recorder.live_interval_s
    for path in _older(shared.path(LIVE), now - stale_s):
        if not os.path.basename(path).startswith("."):
            _retire_live(shared, path)
    for folder in (INBOX, LIVE):
        for path in _older(shared.path(folder), now - DAY_S):
            if os.path.basename(path).startswith("."):  # Its writer died.
                _delete(path)
    for path in _older(shared.path(REJECTED), now - _REJECTED_DAYS * DAY_S):
        _delete(path)
    for name in shared.names(REJECTED)[_MAX_REJECTED:]:
        _delete(shared.path(REJECTED, name))


def _retire_live(shared: SharedDirectory, path: str) -> None:
    """Sends what a node had measured before it fell silent the way of a final record."""
    try:
        if record := load_record(NodeRecord, path):
            shared.retire(path, record)
    except (OSError, NewerRecordError) as error:
        log("warning", "live record kept", file=os.path.basename(path), reason=cause_of(error))
    except RecordError as error:
        set_aside(shared, LIVE, os.path.basename(path), str(error))


def _older(folder: str, cutoff: float) -> Iterator[str]:
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        with contextlib.suppress(FileNotFoundError):
            if os.lstat(path).st_mtime < cutoff:
                yield path


def _delete(path: str) -> None:
    try:
        remove(path)
    except OSError:
        shutil.rmtree(path, ignore_errors=True)
