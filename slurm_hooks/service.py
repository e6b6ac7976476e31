"""The account under which everything but the hooks and the recorder runs."""

import os
import pwd

from slurm_hooks.config.settings import Settings


def find_account(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def collector_account(settings: Settings) -> pwd.struct_passwd | None:
    return find_account(settings.service.collector_account or settings.service.account)


def become(account: pwd.struct_passwd | None) -> None:
    """Root gives up its rights for good, if the site has the account."""
    if account is not None and os.geteuid() == 0:
        os.initgroups(account.pw_name, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)


def become_service_account(settings: Settings) -> None:
    """For the commands that write the database."""
    become(collector_account(settings))
