"""Writes the stubs, the database and the first inventory. Every step can be repeated."""

import contextlib
import os
import stat
import time

from gpueff.admin.setup.stubs import hook_path, hooks_dir, stub_text
from gpueff.base.errors import GpueffError
from gpueff.base.files import write_atomically
from gpueff.collector.mail_upgrade import move_mail_out
from gpueff.collector.privacy import should_be_open
from gpueff.inventory.published import publish_inventory
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError
from gpueff.slurm.slurm_conf import HOOKS, script_text
from gpueff.spool.database_files import reclaim
from gpueff.spool.names import INVENTORY
from gpueff.spool.permissions import set_access
from gpueff.spool.service_account import as_account, collector_account
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import DamagedError, note_first_pass, open_database


def write_stubs(config: str, settings: Settings) -> None:
    """Writes those that differ, by rename: a running hook reads the old text to its end."""
    os.makedirs(hooks_dir(config), exist_ok=True)
    for name in HOOKS:
        path, text = hook_path(config, name), stub_text(name, config, settings)
        if script_text(path) != text or stat.S_IMODE(os.stat(path).st_mode) != 0o755:
            write_atomically(path, text.encode(), 0o755)


def make_database(settings: Settings) -> None:
    """Makes or upgrades the database. A damaged one is left to the next pass to rebuild."""
    account, path = collector_account(settings), settings.paths.database
    reclaim(settings, account)
    with as_account(account):
        with contextlib.suppress(DamagedError), open_database(path, write=True) as db:
            note_first_pass(db, time.time())
            move_mail_out(settings, db)
        set_access(settings, SharedDirectory(settings).is_open)


def follow_privacy(settings: Settings) -> None:
    with contextlib.suppress(SlurmError), as_account(collector_account(settings)):
        set_access(settings, should_be_open(settings))


def publish_first_inventory(settings: Settings) -> None:
    """Publishes one if there is none, so that the first job's summary can name a smaller GPU."""
    with contextlib.suppress(GpueffError, OSError), as_account(collector_account(settings)):
        if SharedDirectory(settings).read(INVENTORY) is None:
            publish_inventory(settings, None)
