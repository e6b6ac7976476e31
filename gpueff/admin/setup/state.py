"""Makes the directories and the database, as far as they are not right yet."""

import contextlib
import os
import time
from functools import partial

from gpueff.admin.import_jobs import adopt_own_import
from gpueff.admin.import_place import own_database
from gpueff.admin.setup import published_chain
from gpueff.admin.setup.outcome import Outcome
from gpueff.base.errors import GpueffError
from gpueff.base.files import SQLITE_SIDE_FILES
from gpueff.base.units import counted
from gpueff.collector.mail_upgrade import move_mail_out
from gpueff.collector.privacy import published_privacy, refresh_privacy, should_be_open
from gpueff.inventory.published import publish_inventory
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError
from gpueff.spool import creation
from gpueff.spool.collector_host import claim_role
from gpueff.spool.database_files import reclaim
from gpueff.spool.local import first_inventory_path
from gpueff.spool.names import HOOKS_FILE, INVENTORY, PRIVACY
from gpueff.spool.permissions import has_access, set_access
from gpueff.spool.service_account import as_account, collector_account
from gpueff.spool.shared import SharedDirectory
from gpueff.store import database
from gpueff.store.database import DamagedError, bookmark, open_database, peek_database


def make_state(outcome: Outcome) -> None:
    settings, changes = outcome.settings, outcome.changes
    shared, local = SharedDirectory(settings), settings.paths.local_dir
    was_there = outcome.kind != "image" and shared.exists()
    # On a node, a new one would lie under an empty mount point, where no collector finds a record.
    has_shared = outcome.with_database or settings.one_machine or was_there
    if has_shared and not creation.has_shared_directory(settings):
        changes.make(shared.root, partial(creation.make_shared_directory, settings))
    if outcome.with_database:
        if not was_there:  # On an older site, the next pass shows which host collects.
            changes.make(shared.root, partial(_claim_role, settings))
        _make_collectors_state(outcome)
    if has_shared and outcome.slurm_conf.lines and shared.read(INVENTORY) is None:
        changes.make(shared.inventory, partial(_publish_first_inventory, settings))
    # From the first job on, the shipper renews the copy.
    lacks_copy = shared.read(INVENTORY) and not os.path.exists(first_inventory_path(local))
    if lacks_copy or not os.path.isdir(local):
        changes.make(local, partial(creation.make_local_directory, settings))


def _make_collectors_state(outcome: Outcome) -> None:
    settings, changes, slurm_conf = outcome.settings, outcome.changes, outcome.slurm_conf
    shared = SharedDirectory(settings)
    if not _has_database(settings):
        changes.make(settings.paths.database, partial(_make_database, settings))
    private = outcome.privacy.private if outcome.privacy else None
    if os.geteuid() == 0 and private not in (None, published_privacy(settings)):
        changes.make(shared.path(PRIVACY), partial(refresh_privacy, settings, at_once=True))
    if os.path.isdir(shared.archive):  # A check has not made it.
        _follow_privacy(outcome)
    if not published_chain.is_chain_current(settings, slurm_conf):
        publish = partial(published_chain.publish_chain, settings, slurm_conf)
        changes.make(shared.path(HOOKS_FILE), publish)
    try:
        if _has_own_import_to_copy(settings):
            changes.make(settings.paths.database, partial(_copy_own_import, outcome))
    except GpueffError as error:
        outcome.cautions.append(f"Your earlier import was not copied: {error}.")


def _claim_role(settings: Settings) -> None:
    with as_account(collector_account(settings)):
        claim_role(settings)


def _has_database(settings: Settings) -> bool:
    """Whether it is in its place, the account's and of this release's format."""
    path = settings.paths.database
    if not (os.path.exists(path) and creation.has_database_folder(settings)):
        return False
    if creation.lacks_database_link(settings) or _has_files_to_reclaim(settings):
        return False
    try:
        with peek_database(path) as db:
            is_current = database.stored_format(db) == database.FORMAT
            return is_current and bookmark(db, "first pass") is not None
    except DamagedError:
        return True  # The next pass rebuilds it.


def _has_files_to_reclaim(settings: Settings) -> bool:
    account, real = collector_account(settings), os.path.realpath(settings.paths.database)
    if account is None or os.stat(os.path.dirname(real)).st_uid != account.pw_uid:
        return False
    paths = (real + suffix for suffix in ("", *SQLITE_SIDE_FILES, ".lock", ".seal"))
    return any(os.stat(path).st_uid != account.pw_uid for path in paths if os.path.exists(path))


def _make_database(settings: Settings) -> None:
    """Makes or upgrades the database. A damaged one is left to the next pass to rebuild."""
    account = collector_account(settings)
    creation.make_database_folder(settings)
    reclaim(settings, account)
    with (
        as_account(account),
        contextlib.suppress(DamagedError),
        open_database(settings.paths.database, write=True) as db,
    ):
        database.note_first_pass(db, time.time())
        move_mail_out(settings, db)
    creation.link_database(settings)


def _follow_privacy(outcome: Outcome) -> None:
    settings = outcome.settings
    with as_account(collector_account(settings)):
        is_open = SharedDirectory(settings).is_open
        if outcome.accounting == "up" or settings.service.access != "auto":
            with contextlib.suppress(SlurmError):
                is_open = should_be_open(settings)
        if not has_access(settings, is_open):
            subject = f"who may read the runs: {'everyone' if is_open else 'only their owners'}"
            outcome.changes.make(subject, partial(set_access, settings, is_open))


def _publish_first_inventory(settings: Settings) -> None:
    """Publishes one, so that the first job's summary can name a smaller GPU."""
    with contextlib.suppress(GpueffError, OSError), as_account(collector_account(settings)):
        publish_inventory(settings, None)


def _has_own_import_to_copy(settings: Settings) -> bool:
    if not (os.path.exists(own_database()) and os.path.exists(settings.paths.database)):
        return False
    with peek_database(own_database()) as own, peek_database(settings.paths.database) as db:
        is_known = database.stored_format(db) == database.FORMAT
        is_copied = is_known and bookmark(db, "adopted") == os.path.getmtime(own_database())
        return database.stored_format(own) > 0 and not is_copied


def _copy_own_import(outcome: Outcome) -> None:
    if count := adopt_own_import(outcome.settings):
        outcome.notes.append(f"Copied {counted(count, 'imported run')} into the database.")
