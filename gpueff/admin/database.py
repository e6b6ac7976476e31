"""Opens the database for the admin's commands."""

import contextlib
import os
from collections.abc import Iterator

from gpueff.base.errors import GpueffError
from gpueff.collector.healing import follow_voids
from gpueff.settings.load import Settings
from gpueff.spool.collector_host import require_role
from gpueff.spool.service_account import become_service_account
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import Database, open_database


def is_writable(path: str) -> bool:
    """Whether the database can be written, and its directory, where SQLite keeps a journal."""
    real = os.path.realpath(path)  # Under `setup --prefix` it is a link.
    return all(os.access(each, os.W_OK) for each in (real, os.path.dirname(real)))


@contextlib.contextmanager
def open_as_admin(settings: Settings, purpose: str) -> Iterator[Database]:
    """The database, for writing. It makes none, which would hide the real one's absence."""
    become_service_account(settings)
    path, shared = settings.paths.database, SharedDirectory(settings)
    require_role(settings)
    if os.path.exists(path) and not is_writable(path):
        raise GpueffError(f"only an admin can {purpose}: {path} cannot be written")
    with open_database(path, write=os.path.exists(path)) as db:
        if shared.exists():
            follow_voids(db, shared)  # The database may have been restored since the last pass.
        yield db
