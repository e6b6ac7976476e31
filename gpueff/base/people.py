"""Who a uid is."""

import pwd


def user_name(uid: int) -> str:
    """The number itself, where the directory service has no name for it."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
