"""Keeps every folder of the shared directory bounded."""

import contextlib
import os
import shutil
from collections.abc import Iterator

from gpueff.base.errors import cause_of
from gpueff.base.files import remove
from gpueff.base.log import log
from gpueff.model.codec import NewerRecordError, RecordError, load_record
from gpueff.model.record import NodeRecord
from gpueff.settings.load import Settings
from gpueff.spool.folders import INBOX, LIVE, REJECTED
from gpueff.spool.inbox import set_aside
from gpueff.spool.names import archive_path
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import Database, bookmark, is_catching_up, set_bookmark
from gpueff.store.runs import ended_between

_DAY_S = 86400
_REJECTED_DAYS = 30
_MAX_REJECTED = 1000


def prune(settings: Settings, db: Database, shared: SharedDirectory, now: float) -> None:
    """Records in the inbox have no age limit here: only Slurm's answer can set one aside."""
    if not is_catching_up(db):
        _prune_archive(db, shared, now - settings.collector.archive_days * _DAY_S)
    silent_s = settings.collector.node_wait_s + 3 * settings.recorder.live_interval_s
    for path in _older(shared.path(LIVE), now - silent_s):
        if not os.path.basename(path).startswith("."):
            _retire_live(shared, path)
    for folder in (INBOX, LIVE):
        for path in _older(shared.path(folder), now - _DAY_S):
            if os.path.basename(path).startswith("."):  # Its writer died.
                _delete(path)
    for path in _older(shared.path(REJECTED), now - _REJECTED_DAYS * _DAY_S):
        _delete(path)
    for name in shared.names(REJECTED)[_MAX_REJECTED:]:
        _delete(shared.path(REJECTED, name))


def pruned_until(db: Database) -> float:
    """Runs that ended before this have left the archive, and are not looked for there again."""
    return bookmark(db, "pruned") or 0


def _prune_archive(db: Database, shared: SharedDirectory, ended_before: float) -> None:
    """The database names the files, which spares a walk over millions."""
    since = min(pruned_until(db), ended_before)
    folders = set()
    for cluster, job_id, base_id, start in ended_between(db, since, ended_before):
        path = shared.path(archive_path(cluster, job_id, base_id, start))
        remove(path)
        folders.add(os.path.dirname(path))
    for folder in folders:
        with contextlib.suppress(OSError):
            os.rmdir(folder)
    set_bookmark(db, "pruned", ended_before)


def _retire_live(shared: SharedDirectory, path: str) -> None:
    """The node fell silent. What it had measured goes the way of a final record."""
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
        try:
            is_old = os.lstat(path).st_mtime < cutoff
        except FileNotFoundError:
            continue
        if is_old:
            yield path


def _delete(path: str) -> None:
    try:
        remove(path)
    except OSError:
        shutil.rmtree(path, ignore_errors=True)
