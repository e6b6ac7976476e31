"""Moves a node's records to the shared directory.

One runs per node, as the service account, for a bounded time. On one machine it also collects.
"""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator

from gpueff.base.accounts import become, find_account
from gpueff.base.errors import GpueffError
from gpueff.base.files import FileLock, read_regular, remove, write_atomically
from gpueff.base.launch import hook_command
from gpueff.base.log import failure_facts, log
from gpueff.base.retry import wait_until
from gpueff.model.codec import NewerRecordError, RecordError, decode, encode
from gpueff.model.record import NodeRecord
from gpueff.settings.load import Settings
from gpueff.slurm_hooks.lifecycle.finish import finish_abandoned
from gpueff.slurm_hooks.lifecycle.histories import refresh_copies
from gpueff.spool.collector_status import read_status
from gpueff.spool.inbox import Inbox
from gpueff.spool.local import LIVE_PREFIX, NodeDirectory
from gpueff.spool.names import INBOX, INVENTORY
from gpueff.spool.shared import SharedDirectory

_ATTEMPT_LIMIT_S = 300  # A hung mount ends the process, by SIGALRM's default action.
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 5.0
_RECENT_S = 30  # More than a shipper needs to start. Older arrivals have had their wait.


def ship_outbox(node: NodeDirectory, shared: SharedDirectory) -> list[str]:
    """Ships what waits, and gives the names that the final records have in the inbox."""
    shipped = []
    unreadable: Exception | None = None
    # Live records go first, so that none lands on top of its job's final one.
    for name in sorted(node.waiting(), key=lambda name: not name.startswith(LIVE_PREFIX)):
        shared.require()
        path = os.path.join(node.outbox, name)
        try:
            content = read_regular(path)
        except FileNotFoundError:
            continue
        except (GpueffError, OSError) as error:
            unreadable = error  # It must not hold up the others.
            continue
        try:
            shipped += _ship(shared, content, is_final=not name.startswith(LIVE_PREFIX))
        except NewerRecordError as error:
            unreadable = error  # Kept for after the next upgrade.
            continue
        except RecordError as error:
            log("warning", "damaged record dropped", file=name, reason=str(error))
        remove(path)
    if unreadable and not shipped:
        raise unreadable
    return shipped


def _ship(shared: SharedDirectory, content: bytes, is_final: bool) -> list[str]:
    record = decode(NodeRecord, content)
    if is_final and record.ended_by is None:
        record.ended_by = "abandoned"  # A checkpoint: the recorder had no last word.
        content = encode(record)
    # Readers find a final record here too, until the collector has archived it.
    shared.publish_live(record, content)
    return [shared.deliver(record, content)] if is_final else []


def refresh_inventory(node: NodeDirectory, shared: SharedDirectory) -> None:
    """Brings the node's copy of the inventory up to date. If that fails, the old one serves."""
    with contextlib.suppress(OSError):
        published = os.path.getmtime(shared.inventory)
        path = node.cached_inventory
        is_stale = not os.path.exists(path) or os.path.getmtime(path) != published
        if is_stale and (content := shared.read(INVENTORY)):
            write_atomically(path, content)
            os.utime(path, (published, published))


def cap_outbox(node: NodeDirectory, max_bytes: float) -> None:
    """Drops the oldest records, so that a long outage cannot fill the node's disk."""
    files = []
    for entry in os.scandir(node.outbox):
        if entry.path == node.outbox_lock:
            continue  # With a new one, the next shipper would not see that this one is held.
        with contextlib.suppress(FileNotFoundError):
            status = entry.stat(follow_symlinks=False)
            files.append((status.st_mtime, max(status.st_size, 4096), entry.path))
    total_bytes = 0
    for _, size, path in sorted(files, reverse=True):
        total_bytes += size
        if total_bytes > max_bytes:
            remove(path)
            log("error", "outbox full, record dropped", file=os.path.basename(path))


class Shipper:
    def __init__(self, settings: Settings, node: NodeDirectory) -> None:
        self._settings = settings
        self._node = node
        self._shared = SharedDirectory(settings)
        self._began = time.time()
        self._arrivals: set[str] = set()
        self._comments_due = False

    def run(self) -> None:
        # A record may arrive between the last look and the release of the lock.
        while True:
            with FileLock(self._node.outbox_lock) as held:
                if not held or not self._retry():
                    return
            if not self._node.waiting():
                return

    def _retry(self) -> bool:
        """Whether all was shipped, and on one machine collected, before `retry_s` ran out."""
        deadline, pause_s = time.monotonic() + self._settings.shipper.retry_s, _FIRST_PAUSE_S
        while True:
            signal.alarm(_ATTEMPT_LIMIT_S)
            problem = "the collector still waits for Slurm or for other nodes"
            arrivals_before = len(self._arrivals)
            try:
                self._arrivals.update(ship_outbox(self._node, self._shared))
                is_done = not self._settings.one_machine or self._collect()
                refresh_inventory(self._node, self._shared)
                refresh_copies(self._settings, self._node)
                if is_done:
                    return True
            except (GpueffError, OSError) as error:
                problem = str(error)
            if len(self._arrivals) > arrivals_before:
                deadline = time.monotonic() + self._settings.shipper.retry_s
                pause_s = _FIRST_PAUSE_S
            if time.monotonic() + pause_s > deadline:
                log("warning", "left for the next job or `gpueff collect`", reason=problem)
                return False
            self._pause(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _pause(self, seconds: float) -> None:
        """Sleeps that long, or until another job's record arrives."""
        before = set(self._node.waiting())
        wait_until(lambda: set(self._node.waiting()) - before, seconds, _FIRST_PAUSE_S / 2)

    def _collect(self) -> bool:
        """Whether all recent records are stored and commented."""
        # The very first pass surveys the site, in time for the first job's summary.
        if self._uncollected() or self._comments_due or read_status(self._shared) is None:
            subprocess.run(hook_command("collect", self._settings.file or ""), check=False)
            status = read_status(self._shared)
            # A refusal is not cured by asking again at once.
            self._comments_due = bool(status and status.comments_due and not status.problems)
        return not (self._uncollected() or self._comments_due)

    def _uncollected(self) -> set[str]:
        """The recent records in the inbox, also those that `gpueff collect` shipped."""
        inbox, names = Inbox(self._shared), self._shared.names(INBOX)
        self._arrivals |= {name for name in names if inbox.age_s(name, self._began) < _RECENT_S}
        return self._arrivals.intersection(names)


def prepare(settings: Settings, node: NodeDirectory) -> None:
    """Ends abandoned jobs and gives the outbox to the service account, which needs root."""
    finish_abandoned(node)
    if account := find_account(settings.service.account):
        for path in (node.outbox, node.cache):
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
        with contextlib.suppress(FileNotFoundError):
            if os.lstat(node.outbox_lock).st_uid != account.pw_uid:
                os.unlink(node.outbox_lock)  # From before the site had the account.


@contextlib.contextmanager
def shipper_process(local_dir: str, node_name: str) -> Iterator[NodeDirectory]:
    """Gives the node's directory, whose log takes any failure. It limits the process's time."""
    signal.alarm(_ATTEMPT_LIMIT_S)
    os.chdir("/")
    node = NodeDirectory(local_dir, node_name)
    node.log_to_file()
    try:
        yield node
    except Exception as error:
        log("error", "shipper failed", **failure_facts(error))


def ship(settings: Settings, node: NodeDirectory) -> None:
    """Becomes the service account for good, and empties the outbox."""
    become(find_account(settings.service.account))
    cap_outbox(node, settings.shipper.max_outbox_mib * (1 << 20))
    Shipper(settings, node).run()
