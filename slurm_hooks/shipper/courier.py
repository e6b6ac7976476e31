"""Copies a running job's record to the shared directory, and the site's inventory back.

It runs beside the recorder every few minutes, so it must stay near a bare Python's size: it parses
neither configuration nor record, and is told what it needs. It does the routine case alone.
Whenever it fails, for whatever reason, the shipper runs next.

After an upgrade, running recorders still call `main` with their release's arguments. If one of
these is to mean something else, change their number too, so that an old errand fails.
"""

import _signal  # type: ignore[import-not-found]  # Always loaded; `signal` would bring `enum`.
import os
import sys

from gpueff.base.accounts import become, find_account
from gpueff.base.errors import GpueffError
from gpueff.base.files import FileLock, read_regular, remove, write_atomically
from gpueff.spool.folders import INVENTORY, SharedFolders
from gpueff.spool.local import NodeDirectory

ROUND_LIMIT_S = 300  # A hung mount ends the process, by SIGALRM's default action.


def refresh_inventory(node: NodeDirectory, shared: SharedFolders) -> None:
    try:
        published = os.path.getmtime(shared.path(INVENTORY))
        path = node.cached_inventory
        is_stale = not os.path.exists(path) or os.path.getmtime(path) != published
        if is_stale and (content := shared.read(INVENTORY)):
            write_atomically(path, content)
            os.utime(path, (published, published))
    except OSError:
        return  # The old copy serves until the next time.


def _is_free_for(path: str, content: bytes) -> bool:
    """Whether no other run's record lies there. A record begins with its job, node and start."""
    try:
        return read_regular(path).startswith(content.partition(b'"elapsed_s"')[0])
    except FileNotFoundError:
        return True


def deliver(arguments: list[str]) -> bool:
    """False where the shipper is needed."""
    config, local_dir, node_name, modified_ns, account, root, group_reads, job, uid, to = arguments
    node, shared = NodeDirectory(local_dir, node_name), SharedFolders(root, group_reads == "True")
    become(find_account(account))
    with FileLock(node.outbox_lock) as held:
        if not held:
            return True  # The holder looks at the outbox again before it ends.
        if os.stat(config).st_mtime_ns != int(modified_ns):
            return False  # What the recorder knows may be out of date.
        shared.require()
        content = read_regular(node.live_path(int(job)))
        if not _is_free_for(shared.path(to), content):
            return False
        shared.publish(to, content, int(uid))
        remove(node.live_path(int(job)))
        refresh_inventory(node, shared)
    # On one machine, it is the shipper that has the first inventory made.
    return not node.waiting() and os.path.exists(node.cached_inventory)


def main() -> None:
    _signal.alarm(ROUND_LIMIT_S)
    os.chdir("/")
    try:
        is_done = deliver(sys.argv[1:])
    except (GpueffError, OSError):
        is_done = False  # The shipper tries again, and logs why it cannot.
    os._exit(0 if is_done else 1)  # Python's tidying up would be a sixth of the whole.
