"""A folder for each user, TOP/UID/INNER, whose files others can neither read nor see by name.

An ACL lets only that user through TOP/UID. Anyone can see that folder's size and times, so it
never changes, and on a closed site it is made whether or not there is anything to put in it.
"""

import contextlib
import os
import pwd
import stat
from dataclasses import dataclass

from gpueff.base.files import let_read
from gpueff.spool.shared import SharedDirectory


@dataclass
class UserFolders:
    shared: SharedDirectory
    top: str
    inner: str

    def of(self, uid: int | None) -> str:
        return self.shared.path(self.top, str(uid), self.inner)

    def make(self, uids: set[int], mode: int = 0o700) -> None:
        """Makes those that are missing. `mode` says who else may pass through TOP/UID."""
        top = self.shared.path(self.top)
        os.makedirs(top, 0o700, exist_ok=True)
        top_mode = 0o715 if mode & stat.S_IXOTH else 0o711  # Who may enter all may list them.
        if os.stat(top).st_mode & 0o777 != top_mode:
            os.chmod(top, top_mode)
        if not self.shared.is_open and not all(os.path.isdir(self.of(uid)) for uid in uids):
            # Here even the use of a GPU is private, so all whom this host can list get a folder.
            uids = uids | {account.pw_uid for account in pwd.getpwall()}
        for uid in sorted(uids):
            if not os.path.isdir(folder := self.of(uid)):
                _make_folder(folder, uid, mode)


def _make_folder(folder: str, uid: int, mode: int) -> None:
    """Makes one user's folders, the inner one last, so that a broken-off attempt is redone."""
    outer = os.path.dirname(folder)
    os.makedirs(outer, 0o700, exist_ok=True)
    descriptor = os.open(outer, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fchmod(descriptor, mode)
        let_read(descriptor, mode, uid, rights=os.X_OK)
    finally:
        os.close(descriptor)
    with contextlib.suppress(FileExistsError):  # Another process was quicker.
        os.mkdir(folder)
    os.chmod(folder, 0o755)
