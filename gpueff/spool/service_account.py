"""The account under which everything but the hooks and the recorder runs."""

import contextlib
import os
import pwd
from collections.abc import Iterator

from gpueff.base.accounts import become, find_account
from gpueff.settings.load import Settings
from gpueff.spool.database_files import reclaim


def collector_account(settings: Settings) -> pwd.struct_passwd | None:
    return find_account(settings.service.collector_account or settings.service.account)


def become_service_account(settings: Settings) -> None:
    """Drops root for good, after giving the account back the database that it must write."""
    account = collector_account(settings)
    reclaim(settings, account)
    become(account)


@contextlib.contextmanager
def as_account(account: pwd.struct_passwd | None) -> Iterator[None]:
    """Root acts as the account for a while, so that what it creates is the account's."""
    if account is None or os.geteuid() != 0:
        yield
        return
    group = os.getegid()
    os.setegid(account.pw_gid)
    os.seteuid(account.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
