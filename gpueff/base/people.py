"""Who a uid is, and where their files go."""

import os
import pwd
from pathlib import Path


def user_name(uid: int) -> str:
    """The number itself, where the directory service has no name for it."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def xdg_directory(variable: str, under_home: str) -> str:
    """gpueff's folder in one of this user's XDG base directories."""
    base = os.environ.get(variable, "")
    if not os.path.isabs(base):  # The specification says to ignore a relative path.
        base = os.path.expanduser(f"~/{under_home}")
    # `sudo -E` and `su` keep a user's variables. Root must neither trust nor write their files.
    if os.geteuid() == 0 and _nearest_owner(Path(base, "gpueff")):
        base = os.path.expanduser(f"~root/{under_home}")
    return os.path.join(base, "gpueff")


def _nearest_owner(path: Path) -> int:
    """The owner of the path, or else of the nearest folder above it that exists."""
    return next(each.stat().st_uid for each in (path, *path.parents) if os.path.exists(each))
