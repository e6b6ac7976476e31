"""Checks the node's directory, the shared directory and the database's place."""

import contextlib
import os
import pwd
import shlex
import stat
import time
from collections.abc import Iterator

from gpueff.admin.doctor.diagnosis import Diagnosis, fault, ok, warning
from gpueff.admin.doctor.host import Host, run_as
from gpueff.admin.setup.commands import own_command
from gpueff.admin.setup.trust import closed_part
from gpueff.base.accounts import find_account
from gpueff.base.proc import file_system
from gpueff.base.units import counted, memory
from gpueff.spool.creation import shared_folders
from gpueff.spool.local import node_directories
from gpueff.spool.names import ARCHIVE, INBOX, LIVE, REJECTED, SNOOZE
from gpueff.spool.service_account import collector_account
from gpueff.spool.shared import SharedDirectory

_FULL_MIB, _TIGHT_MIB = 1, 50
_IN_MEMORY = ("tmpfs", "ramfs")
_NETWORKED = (
    *("nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb3", "panfs", "wekafs"),
    *("fuse.sshfs", "fuse.glusterfs", "fuse.ceph-fuse"),
)


def check_local_directory(host: Host) -> Iterator[Diagnosis]:
    path = host.settings.paths.local_dir
    if not (host.nodes or host.settings.one_machine):
        return
    if not os.path.isdir(path):
        yield fault(f"The node's directory {path} is missing.", "Make it:", host.setup_command)
        return
    found = [*_check_space(path, "local_dir"), *_check_entry(path), *_check_outboxes(host)]
    if (kind := file_system(path)) in _NETWORKED:
        cause = f"{path} is on {kind}, and a hook that hangs there drains the node."
        found.append(fault(cause, "Set [paths] local_dir to a local disk:", host.setup_command))
    yield from found or [ok(f"The node's directory {path} is usable.")]


def _check_outboxes(host: Host) -> Iterator[Diagnosis]:
    given_up = time.time() - host.settings.shipper.retry_s - 60
    for node in node_directories(host.settings.paths.local_dir):
        if os.access(node.outbox, os.R_OK) and (stuck := files_before(node.outbox, given_up)):
            yield fault(
                f"{node.node} has not shipped {counted(stuck, 'record')}; see {node.log_path}.",
                "Once that is mended:",
                own_command(host.settings, "collect", "--ship-only"),
            )


def files_before(folder: str, cutoff: float) -> int:
    """How many files were last changed before then."""
    count = 0
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):
            if entry.name[0] != "." and entry.stat(follow_symlinks=False).st_mtime < cutoff:
                count += 1
    return count


def _check_space(path: str, key: str) -> Iterator[Diagnosis]:
    status = os.statvfs(path)
    free_mib = status.f_bavail * status.f_frsize / (1 << 20)
    cure = f"Free some space, or move [paths] {key}."
    if status.f_flag & os.ST_RDONLY:
        yield fault(
            f"{path} is mounted read-only.", f"Mount it for writing, or move [paths] {key}."
        )
    elif free_mib < _FULL_MIB or (status.f_files and not status.f_favail):
        yield fault(f"The file system of {path} is full.", cure)
    elif free_mib < _TIGHT_MIB:
        yield warning(f"The file system of {path} has only {memory(free_mib)} free.", cure)


def _check_entry(path: str) -> Iterator[Diagnosis]:
    if closed := closed_part(path):
        cause = f"Users cannot enter {closed}, so they get no figures from there."
        yield warning(cause, "Open it:", f"chmod o+x {shlex.quote(closed)}")


def _check_writer(host: Host, path: str, account: pwd.struct_passwd | None) -> Iterator[Diagnosis]:
    if os.geteuid() != 0 or os.statvfs(path).f_flag & os.ST_RDONLY:
        return
    if run_as(account, "/bin/sh", "-c", '[ -w "$0" ] && [ -x "$0" ]', path).returncode:
        name = account.pw_name if account else "root"
        yield fault(
            f"{name} cannot write to {path}.",
            "A root-squashed mount needs a service account, and a collector_account needs that "
            "account's group. Then:",
            host.setup_command,
        )


def check_shared_directory(host: Host) -> Iterator[Diagnosis]:
    settings, root = host.settings, host.settings.paths.shared_dir
    folders = {name: SharedDirectory(settings).path(name) for name in shared_folders(settings)}
    if missing := [path for path in folders.values() if not os.path.isdir(path)]:
        where = "" if host.is_collector else " on the collector's host"
        cure = f"Mount {root} here. If it is mounted, or was never made, run this{where}:"
        cure = "Make it:" if settings.one_machine else cure
        yield fault(f"{missing[0]} is missing.", cure, own_command(settings, "setup"))
        return
    found = list(_check_entry(root))
    for path in (root, *folders.values()):
        if os.stat(path).st_mode & stat.S_IWOTH and path != folders[SNOOZE]:
            cause = f"Everyone can write to {path}, and so forge records."
            found.append(fault(cause, "Close it:", f"chmod o-w {shlex.quote(path)}"))
    if host.nodes or host.is_collector:
        found += _check_space(root, "shared_dir")
        found += list(_check_uids(host, folders)) or _check_writers(host, folders)
    yield from found or [ok(f"The shared directory {root} is usable.")]


def _check_uids(host: Host, folders: dict[str, str]) -> Iterator[Diagnosis]:
    """Compares the accounts' uids here with the folders' owners, which another host set."""
    service = host.settings.service
    names = {service.account: INBOX}
    if host.is_collector and service.collector_account:
        names[service.collector_account] = ARCHIVE
    for name, folder in names.items():
        account, owner = find_account(name), os.stat(folders[folder]).st_uid
        if owner == (account.pw_uid if account else 0):
            continue
        if owner == 0:
            cause = f"{folders[folder]} belongs to root, and {name} must write there."
            yield fault(cause, "Hand it over:", host.setup_command)
            continue
        state = f"has uid {account.pw_uid} on this host" if account else "does not exist here"
        tool = "usermod" if account else "useradd --system"
        yield fault(
            f"The account {name} {state}, but {folders[folder]} belongs to uid {owner}.",
            "It needs the same uid on every host. If that one is right:",
            f"{tool} --uid {owner} {shlex.quote(name)}",
        )


def _check_writers(host: Host, folders: dict[str, str]) -> Iterator[Diagnosis]:
    shipper = find_account(host.settings.service.account)
    collector = collector_account(host.settings)
    needs = [(folders[name], shipper) for name in (INBOX, LIVE)] if host.nodes else []
    if host.is_collector:
        paths = (folders[name] for name in (INBOX, LIVE, ARCHIVE, REJECTED))
        needs += [(path, collector) for path in (host.settings.paths.shared_dir, *paths)]
    for path, account in dict.fromkeys(needs):
        yield from _check_writer(host, path, account)


def check_database_place(host: Host) -> Iterator[Diagnosis]:
    if not host.is_collector:
        return
    path, account = host.settings.paths.database, collector_account(host.settings)
    home = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(home):
        yield fault(f"The database's directory {home} is missing.", "Make it:", host.setup_command)
        return
    yield from _check_space(home, "database")
    yield from _check_writer(host, home, account)
    if account and account.pw_uid and os.path.exists(path) and os.stat(path).st_uid == 0:
        cause = f"The database belongs to root, and {account.pw_name} must write it."
        yield warning(cause, "A pass as root hands it over:", own_command(host.settings, "collect"))
    cure = "Move it to a local disk, set [paths] database, and run:"
    if (kind := file_system(home)) in _NETWORKED:
        cause = f"The database is on {kind}, where SQLite's locks cannot keep it from corruption."
        yield fault(cause, cure, host.setup_command)
    elif kind in _IN_MEMORY:
        yield warning(f"The database is on {kind}, so a reboot loses it.", cure, host.setup_command)
