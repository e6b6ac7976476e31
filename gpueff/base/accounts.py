"""Unix accounts."""

import os
import pwd


def find_account(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def become(account: pwd.struct_passwd | None) -> None:
    """Root gives up its rights for good, if the site has the account."""
    if account is not None and os.geteuid() == 0:
        os.initgroups(account.pw_name, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
