"""Opens or closes stored runs to other users, as Slurm's PrivateData does with jobs."""

import contextlib
import os
import stat

from slurm_hooks.collect.folders import INBOX, REJECTED, SNOOZE
from slurm_hooks.config.settings import Settings
from slurm_hooks.slurm.accounting import hides_jobs

_FIXED = (INBOX, REJECTED, SNOOZE)


def should_be_open(settings: Settings) -> bool:
    """Raises SlurmError where it cannot be told."""
    access = settings.service.access
    return access == "open" or (access == "auto" and not hides_jobs(settings.slurm))


def set_access(settings: Settings, is_open: bool) -> None:
    """Files at the top stay public. The archive comes last, so a broken-off change is redone."""
    root = settings.paths.shared_dir
    with contextlib.suppress(FileNotFoundError):
        _set_others_read(os.path.realpath(settings.paths.database), is_open)
    for name in sorted(set(os.listdir(root)) - set(_FIXED), reverse=True):
        for folder, _, files in os.walk(os.path.join(root, name), topdown=False):
            for path in (*(os.path.join(folder, file) for file in files), folder):
                # The shipper's files are not ours to change where the accounts differ.
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    _set_others_read(path, is_open)


def _set_others_read(path: str, allowed: bool) -> None:
    mode = os.lstat(path).st_mode
    if not stat.S_ISLNK(mode) and bool(mode & stat.S_IROTH) != allowed:
        os.chmod(path, stat.S_IMODE(mode) ^ stat.S_IROTH)
