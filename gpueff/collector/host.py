"""Whether this host collects, and what root does there before it becomes the service account."""

import contextlib
import os

from gpueff.base.errors import GpueffError
from gpueff.collector.privacy import refresh_privacy
from gpueff.settings.load import Settings
from gpueff.spool.collector_host import claim_role, collector_host, other_collector, require_role
from gpueff.spool.creation import link_database, make_database_folder
from gpueff.spool.database_files import reclaim
from gpueff.spool.service_account import as_account, collector_account
from gpueff.spool.shared import SharedDirectory


def is_mere_node(settings: Settings) -> bool:
    """Whether this compute node leaves collecting to another host, and so starts no database."""
    if settings.one_machine or os.path.exists(settings.paths.database):
        return False
    with contextlib.suppress(GpueffError, OSError), as_account(collector_account(settings)):
        return collector_host(settings) is None or other_collector(settings) is not None
    return True


def take_over(settings: Settings) -> None:
    """Makes this host the collector's."""
    SharedDirectory(settings).require()
    umask = os.umask(0o022)
    make_database_folder(settings)
    link_database(settings)
    os.umask(umask)
    with as_account(collector_account(settings)):
        claim_role(settings)


def prepare_to_collect(settings: Settings) -> None:
    """Does root's part of `gpueff collect`. Raises if another host has the role."""
    with as_account(collector_account(settings)):
        require_role(settings)
        has_role = settings.one_machine or collector_host(settings) is not None
    folder = os.path.dirname(os.path.realpath(settings.paths.database))
    if has_role and os.geteuid() == 0 and not os.path.exists(folder):
        take_over(settings)  # The database was lost with its folder.
    refresh_privacy(settings)


def prepare_as_root(settings: Settings) -> None:
    """Does root's part for a one-machine shipper, which is no longer root when it collects."""
    with contextlib.suppress(OSError):  # The pass then says what is wrong.
        reclaim(settings, collector_account(settings))
    refresh_privacy(settings)
