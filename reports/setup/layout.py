"""Writes the configuration, the stubs and the directories. Every step can be repeated."""

import contextlib
import json
import os
import pwd
import shutil

from reports.inventory.published import publish_inventory
from reports.setup.stubs import ETC, HOOKS, hook_path, stub_text
from slurm_hooks.collect import shared
from slurm_hooks.collect.access import set_access, should_be_open
from slurm_hooks.config.settings import PREFIX_MARKER, Settings
from slurm_hooks.errors import GpueffError
from slurm_hooks.files import write_atomically
from slurm_hooks.service import as_account, collector_account, find_account
from slurm_hooks.slurm.command import SlurmError
from slurm_hooks.store.database import bookmark, open_database, set_bookmark


def write_config(config: str, in_prefix: bool) -> bool:
    """False if there was one already, which stays as it is."""
    home = os.path.dirname(config)
    os.makedirs(home, exist_ok=True)
    if in_prefix:
        note = b"gpueff keeps its records and database in this directory while this file exists.\n"
        write_atomically(os.path.join(home, PREFIX_MARKER), note)
    if os.path.lexists(config):
        return False
    text = (ETC / "gpueff.toml").read_text("utf-8")
    found = {
        "bin_dir": os.path.dirname(shutil.which("sacct") or ""),
        "conf": os.environ.get("SLURM_CONF"),
    }
    for key, path in found.items():
        if path:
            value = json.dumps(os.path.abspath(path), ensure_ascii=False)
            text = text.replace(f'#{key} = ""', f"{key} = {value}")
    write_atomically(config, text.encode())
    return True


def write_stubs(config: str, settings: Settings) -> None:
    os.makedirs(os.path.dirname(hook_path(config, "prolog")), exist_ok=True)
    for name in HOOKS:
        write_atomically(hook_path(config, name), stub_text(name, config, settings).encode(), 0o755)


def make_shared_directory(settings: Settings) -> None:
    """It starts closed, and opens once Slurm has said that jobs are not private."""
    root, service = settings.paths.shared_dir, settings.service
    shipper, collector = find_account(service.account), collector_account(settings)
    team_bits = 0o2070 if service.collector_account else 0
    folders = {
        "": (0o755, collector),
        shared.INBOX: (0o700 | team_bits, shipper),
        shared.LIVE: (0o711 | team_bits, shipper),
        shared.ARCHIVE: (0o711, collector),
        shared.REJECTED: (0o700, collector),
        shared.SNOOZE: (0o1733, collector),
    }
    for name, (mode, account) in folders.items():
        path = os.path.join(root, name)
        try:
            _make_folder(path, mode, account)
        except PermissionError:
            with as_account(collector):  # A root-squashed mount, whose top the admin gave to it.
                _make_folder(path, mode, None)


def _make_folder(path: str, mode: int, account: pwd.struct_passwd | None) -> None:
    if os.path.islink(path):
        raise GpueffError(f"{path} is a link; gpueff needs a directory there")
    if not os.path.isdir(path):
        os.makedirs(path)
        os.chmod(path, mode)
    if account and os.geteuid() == 0 and os.stat(path).st_uid != account.pw_uid:
        for folder, _, files in os.walk(path):  # The account is newer than the directory.
            for each in (folder, *(os.path.join(folder, file) for file in files)):
                if os.lstat(each).st_uid == 0:
                    os.chown(each, account.pw_uid, account.pw_gid, follow_symlinks=False)


def make_database_folder(settings: Settings) -> None:
    """SQLite needs to write beside its file, which nobody but root may do beside the hooks."""
    path, account = settings.paths.database, collector_account(settings)
    home = os.path.dirname(path)
    if not os.path.isdir(home):
        _make_folder(home, 0o755, account if home != settings.state_dir else None)
    if account is None or os.geteuid() != 0 or os.stat(home).st_uid == account.pw_uid:
        return
    if not os.path.islink(path):
        target = os.path.join("db", os.path.basename(path))
        os.makedirs(os.path.join(home, "db"), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.rename(path, os.path.join(home, target))
        os.symlink(target, path)
    _make_folder(os.path.dirname(os.path.realpath(path)), 0o755, account)


def make_database(settings: Settings, now: float) -> None:
    with as_account(collector_account(settings)):
        with open_database(settings.paths.database, write=True) as db:
            if bookmark(db, "first pass") is None:
                set_bookmark(db, "first pass", now)
        is_open = shared.SharedDirectory(settings).is_open
        with contextlib.suppress(SlurmError):
            is_open = should_be_open(settings)
        set_access(settings, is_open)


def write_inventory(settings: Settings) -> None:
    """So that the first job's summary can already name a smaller GPU."""
    directory = shared.SharedDirectory(settings)
    with contextlib.suppress(GpueffError, OSError), as_account(collector_account(settings)):
        if directory.read(shared.INVENTORY) is None:
            publish_inventory(settings, None)
    os.makedirs(settings.paths.local_dir, exist_ok=True)
    if content := directory.read(shared.INVENTORY):
        write_atomically(os.path.join(settings.paths.local_dir, shared.INVENTORY), content)
