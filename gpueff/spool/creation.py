"""Makes the directories, with their modes and owners. Every step can be repeated."""

import contextlib
import os
import pwd
import stat

from gpueff.base.accounts import find_account
from gpueff.base.errors import GpueffError
from gpueff.base.files import remove, write_atomically
from gpueff.settings.load import SYSTEM_STATE_DIR, Settings
from gpueff.spool.local import first_inventory_path
from gpueff.spool.names import ARCHIVE, INBOX, INVENTORY, LIVE, REJECTED, SNOOZE
from gpueff.spool.service_account import as_account, collector_account
from gpueff.spool.shared import SharedDirectory

Account = pwd.struct_passwd | None


def shared_folders(settings: Settings) -> dict[str, tuple[int, Account]]:
    """The folders that setup makes, each with its mode while the site is closed and its owner."""
    service = settings.service
    shipper, collector = find_account(service.account), collector_account(settings)
    team_bits = 0o2070 if service.collector_account else 0
    return {
        INBOX: (0o700 | team_bits, shipper),
        LIVE: (0o711 | team_bits, shipper),
        ARCHIVE: (0o711, collector),
        REJECTED: (0o700, collector),
        SNOOZE: (0o1733, collector),
    }


def has_shared_directory(settings: Settings) -> bool:
    """Whether `make_shared_directory` would change nothing."""
    root = settings.paths.shared_dir
    for name, (mode, account) in shared_folders(settings).items():
        path = os.path.join(root, name)
        if not _has_folder(path, mode) or _is_to_hand_over(path, account):
            return False
    return not _is_to_hand_over(root, collector_account(settings))


def make_shared_directory(settings: Settings) -> None:
    """Makes it closed. It opens once Slurm has said that jobs are not private."""
    root, collector = settings.paths.shared_dir, collector_account(settings)
    if os.path.isdir(root) and not SharedDirectory(settings).exists():
        _require_own(root, collector, "shared_dir")
    os.makedirs(root, exist_ok=True)
    for name, (mode, account) in shared_folders(settings).items():
        path = os.path.join(root, name)
        try:
            _make_folder(path, mode)
            _hand_over(path, account)
        except PermissionError:
            with as_account(account):  # A root-squashed mount, whose top the admin gave to it.
                _make_folder(path, mode)
    _hand_over(root, collector)


def _has_folder(path: str, mode: int) -> bool:
    if os.path.islink(path):
        raise GpueffError(f"{path} is a link; gpueff needs a directory there")
    return os.path.isdir(path) and stat.S_IMODE(os.stat(path).st_mode) == _mode_to_have(path, mode)


def _mode_to_have(folder: str, closed_mode: int) -> int:
    if closed_mode & stat.S_IXOTH and not closed_mode & stat.S_IWOTH:
        return closed_mode | os.stat(folder).st_mode & stat.S_IROTH  # That bit follows PrivateData.
    return closed_mode


def _make_folder(path: str, mode: int) -> None:
    if not _has_folder(path, mode):
        if not os.path.isdir(path):
            os.mkdir(path, 0o700)
        os.chmod(path, _mode_to_have(path, mode))


def _is_to_hand_over(folder: str, account: Account) -> bool:
    return bool(account and account.pw_uid and os.geteuid() == os.stat(folder).st_uid == 0)


def _require_own(folder: str, account: Account, key: str, own_start: str = ".") -> None:
    """Refuses a folder with other files, such as /home, since the account gets all in it."""
    if _is_to_hand_over(folder, account):
        names = set(os.listdir(folder)) - {"lost+found"}
        if foreign := [name for name in names if not name.startswith(own_start)]:
            raise GpueffError(
                f"{folder} holds other files, such as {min(foreign)}; "
                f"[paths] {key} needs a directory of its own"
            )


def _hand_over(top: str, account: Account) -> None:
    """Gives root's files to an account that is newer than they are."""
    if account is None or not _is_to_hand_over(top, account):
        return
    for folder, subfolders, files in os.walk(top):
        subfolders[:] = [
            name for name in subfolders if os.lstat(os.path.join(folder, name)).st_uid == 0
        ]
        for path in (*(os.path.join(folder, file) for file in files), folder):
            status = os.lstat(path)
            if status.st_uid == 0 and (path == folder or status.st_nlink == 1):
                os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)


def has_database_folder(settings: Settings) -> bool:
    """Whether `make_database_folder` would change nothing for a database that exists."""
    home = os.path.dirname(os.path.realpath(settings.paths.database))
    is_for_everyone = bool(os.stat(home).st_mode & stat.S_IWOTH)
    return is_for_everyone or not _is_to_hand_over(home, collector_account(settings))


def make_database_folder(settings: Settings) -> None:
    """Gives the database a folder apart from the hooks, since SQLite writes beside its file."""
    path, account = settings.paths.database, collector_account(settings)
    home, name = os.path.split(path)
    os.makedirs(home, exist_ok=True)
    if home == settings.state_dir and _is_to_hand_over(home, account) and not os.path.islink(path):
        target = os.path.join("db", name)
        os.makedirs(os.path.join(home, "db"), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.rename(path, os.path.join(home, target))
        os.symlink(target, path)
    home, name = os.path.split(os.path.realpath(path))
    os.makedirs(home, exist_ok=True)
    if not os.stat(home).st_mode & stat.S_IWOTH:
        _require_own(home, account, "database", own_start=name)
        _hand_over(home, account)


def lacks_database_link(settings: Settings) -> bool:
    usual = os.path.join(SYSTEM_STATE_DIR, "gpueff.db")
    is_elsewhere = settings.state_dir == SYSTEM_STATE_DIR and settings.paths.database != usual
    return is_elsewhere and os.geteuid() == 0 and not os.path.exists(usual)


def link_database(settings: Settings) -> None:
    """Links the usual path to the database, since the packages' timer looks for that path."""
    if lacks_database_link(settings):
        usual = os.path.join(SYSTEM_STATE_DIR, "gpueff.db")
        os.makedirs(SYSTEM_STATE_DIR, exist_ok=True)
        remove(usual)
        os.symlink(settings.paths.database, usual)


def make_local_directory(settings: Settings) -> None:
    os.makedirs(settings.paths.local_dir, exist_ok=True)
    if content := SharedDirectory(settings).read(INVENTORY):
        write_atomically(first_inventory_path(settings.paths.local_dir), content)
