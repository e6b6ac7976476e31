"""The shared directory's folders, and who may read what in them.

The courier loads this, so it imports next to nothing.
"""

import os
import stat

from gpueff.base.errors import GpueffError
from gpueff.base.files import read_regular, write_atomically

INVENTORY = "inventory.json"
STATUS = "collector.json"
INBOX, LIVE, ARCHIVE, REJECTED, SNOOZE = "inbox", "live", "archive", "rejected", "snooze"
VOIDS = "voids"


class SharedFolders:
    def __init__(self, root: str, group_reads: bool) -> None:
        self.root = root
        self.group_reads = group_reads
        self._folders: set[str] = set()
        self._open: bool | None = None

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def exists(self) -> bool:
        """The root alone could be an empty mount point."""
        return os.path.isdir(self.path(INBOX))

    def require(self) -> None:
        """Nothing is created in its absence."""
        if not self.exists():
            raise GpueffError(f"{self.path(INBOX)} is missing; mount it, or run `gpueff setup`")

    @property
    def is_open(self) -> bool:
        """Whether users may read each other's runs. The archive's own mode says."""
        if self._open is None:
            self._open = bool(os.stat(self.path(ARCHIVE)).st_mode & stat.S_IROTH)
        return self._open

    def publish(
        self, relative_path: str, content: bytes, uid: int | None = None, durable: bool = False
    ) -> None:
        self._make_folder(os.path.dirname(relative_path))
        private_mode = 0o640 if self.group_reads else 0o600
        mode = 0o644 if uid is None or self.is_open else private_mode
        write_atomically(self.path(relative_path), content, mode, reader_uid=uid, durable=durable)

    def _make_folder(self, folder: str) -> None:
        if not folder or folder in self._folders:
            return
        if not os.path.isdir(self.path(folder)):
            self._make_folder(os.path.dirname(folder))
            mode = stat.S_IMODE(os.stat(self.path(ARCHIVE)).st_mode)
            try:
                os.mkdir(self.path(folder), mode)
            except FileExistsError:
                pass  # Another process was quicker.
            else:
                os.chmod(self.path(folder), mode)
        self._folders.add(folder)

    def read(self, relative_path: str) -> bytes | None:
        try:
            return read_regular(self.path(relative_path))
        except (OSError, GpueffError):
            return None

    def names(self, folder: str) -> list[str]:
        """Sorted, and without files that are still being written."""
        return sorted(name for name in os.listdir(self.path(folder)) if not name.startswith("."))
