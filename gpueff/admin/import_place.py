"""Which database takes imported jobs, and so which one `gpueff report` reads."""

import copy
import os
from dataclasses import replace

from gpueff.base.errors import UsageError
from gpueff.base.people import xdg_directory
from gpueff.settings.load import Settings

_DATABASE = "gpueff.db"


def own_database() -> str:
    """The user's own. It is not in their state directory, which is bounded and has no SQLite."""
    return database_in(xdg_directory("XDG_DATA_HOME", ".local/share"))


def database_in(directory: str) -> str:
    if not directory:
        raise UsageError("the directory's name is empty")
    return os.path.abspath(os.path.join(os.path.expanduser(directory), _DATABASE))


def with_database(
    settings: Settings, directory: str | None, write: bool = False
) -> tuple[Settings, bool]:
    """The settings with the database to use, and whether that is the site's.

    It is the one in `directory`; else the site's, if it is there and open to this user; else the
    user's own. A reader who has none of their own is left with the site's.
    """
    site = settings.paths.database
    if directory is not None:
        path = database_in(directory)
    elif _is_usable(settings, write) or not (write or os.path.exists(own_database())):
        path = site
    else:
        path = own_database()
    if os.path.realpath(path) == os.path.realpath(site):
        return settings, True
    own = copy.copy(settings)
    own.paths = replace(settings.paths, database=path)
    return own, False


def _is_usable(settings: Settings, write: bool) -> bool:
    real = os.path.realpath(settings.paths.database)
    if not os.path.exists(real):
        # The usual one is setup's to make, since the packages' timer starts once it is there.
        is_named = settings.paths.database != os.path.join(settings.state_dir, _DATABASE)
        return write and is_named and os.access(os.path.dirname(real), os.W_OK)
    # Whoever cannot import into the site's database has imported into their own.
    is_own_wanted = write or os.path.exists(own_database())
    return os.access(real, os.W_OK if is_own_wanted else os.R_OK)
