"""Copies of each account's runs, in accounts/CLUSTER+ACCOUNT/own/, for reports on login nodes.

On a closed site, ACLs let only the account's coordinators in. Anyone can see the outer folder's
size and times, so every account has one, and nothing in it changes.
"""

import contextlib
import glob
import gzip
import hashlib
import json
import os
import stat
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote, unquote

from gpueff.base.errors import GpueffError
from gpueff.base.files import let_in, read_regular, remove, remove_drafts, write_atomically
from gpueff.model.codec import encode, load_record, read_record
from gpueff.model.extract import Place, SiteFacts, Table
from gpueff.model.history import History
from gpueff.model.scope import AccountTree
from gpueff.spool.names import ACCOUNTS
from gpueff.spool.shared import SharedDirectory

_FACTS, _TREE, _DAY, _ADVICE = "site.json", "tree.json", ".json.gz", ".advice"
_PAGE, _GROUPS, _PAGES_CHECKED = ".page", ".groups", "pages-checked"
_INNER = "own"
_LONGEST_NAME = 255

T = TypeVar("T")


@dataclass
class _Groups:
    places: list[Place]


def _day_name(day: int) -> str:
    return f"{day}{_DAY}"


class AccountFolders:
    def __init__(self, shared: SharedDirectory) -> None:
        self._shared = shared
        self._top = shared.path(ACCOUNTS)

    @property
    def is_open(self) -> bool:
        return self._shared.is_open

    def of(self, place: Place) -> "AccountFolder":
        name = "+".join(quote(part, safe="", errors="replace") for part in place)
        if len(name) > _LONGEST_NAME:
            name = hashlib.sha256(name.encode()).hexdigest()
        return AccountFolder(os.path.join(self._top, name, _INNER), self._shared)

    def places(self) -> list[Place]:
        """Those that have a folder. Only the collector's account can list them."""
        names = os.listdir(self._top) if os.path.isdir(self._top) else []
        pairs = (name.split("+") for name in names)
        return [Place(*map(unquote, pair)) for pair in pairs if len(pair) == 2]

    def facts(self) -> SiteFacts | None:
        return read_record(SiteFacts, os.path.join(self._top, _FACTS))

    def publish_facts(self, facts: SiteFacts) -> None:
        _make_folder(self._top, 0o711)
        _write_if_changed(os.path.join(self._top, _FACTS), encode(facts))

    def places_of(self, uid: int) -> list[Place]:
        """On a closed site, the topmost accounts that the user was let in to."""
        groups = read_record(_Groups, os.path.join(self._top, f"{uid}{_GROUPS}"))
        return groups.places if groups else []

    def publish_readers(self, places: Mapping[int, list[Place]]) -> None:
        """Tells each of these users, and nobody else, where they are let in."""
        wanted = {f"{uid}{_GROUPS}": uid for uid in places}
        for name in os.listdir(self._top) if os.path.isdir(self._top) else []:
            if name.endswith(_GROUPS) and name not in wanted:
                remove(os.path.join(self._top, name))
        for name, uid in wanted.items():
            if self.places_of(uid) != places[uid]:
                content = encode(_Groups(places[uid]))
                write_atomically(os.path.join(self._top, name), content, 0o600, reader_uid=uid)

    def pages_checked_at(self) -> float:
        """When the saved pages were last found complete; 0 if they have been removed since."""
        return _changed_at(os.path.join(self._top, _PAGES_CHECKED))

    def note_pages_checked(self) -> None:
        write_atomically(os.path.join(self._top, _PAGES_CHECKED), b"")

    def remove_pages(self) -> None:
        """Removes every saved page. The collector makes them anew."""
        remove(os.path.join(self._top, _PAGES_CHECKED))
        for path in glob.glob(os.path.join(glob.escape(self._top), "*", _INNER, f"*{_PAGE}")):
            remove(path)


class AccountFolder:
    def __init__(self, path: str, shared: SharedDirectory) -> None:
        self._path, self._shared = path, shared

    def _file(self, name: str) -> str:
        return os.path.join(self._path, name)

    def make(self) -> None:
        """Makes it if it is missing, closed to all until `admit`."""
        if not os.path.isdir(self._path):
            outer = os.path.dirname(self._path)
            _make_folder(os.path.dirname(outer), 0o711)
            _make_folder(outer, 0o700)
            _make_folder(self._path, 0o700)

    def admit(self, uids: Collection[int]) -> bool:
        """Lets in everyone on an open site, else these users only. False if there are no ACLs."""
        mode, has_acls = 0o705 if self._shared.is_open else 0o700, True
        # The inner one too, or a shell that is already in it would outlast its coordinator.
        for folder in (os.path.dirname(self._path), self._path):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if not let_in(descriptor, mode, uids, os.R_OK | os.X_OK):
                    has_acls = False
                    os.fchmod(descriptor, mode)
            finally:
                os.close(descriptor)
        return has_acls

    def tree(self) -> AccountTree | None:
        """Its sub-accounts and ancestors; None for an unknown account. It raises if closed."""
        return load_record(AccountTree, self._file(_TREE))

    def has_tree(self) -> bool:
        return os.path.exists(self._file(_TREE))

    def publish_tree(self, tree: AccountTree) -> None:
        _write_if_changed(self._file(_TREE), encode(tree))

    def _stems(self, suffix: str) -> list[str]:
        names = sorted(os.listdir(self._path))
        return [name.removesuffix(suffix) for name in names if name.endswith(suffix)]

    def days(self) -> set[int]:
        return {int(stem) for stem in self._stems(_DAY) if stem.isdecimal()}

    def day_sizes(self, first_day: int) -> Iterator[int]:
        """The bytes of each day's file from that day on."""
        for day in self.days():
            if day >= first_day:
                with contextlib.suppress(FileNotFoundError):
                    yield os.path.getsize(self._file(_day_name(day)))

    def read_day(self, day: int) -> dict[str, Table]:
        path = self._file(_day_name(day))
        try:
            content = json.loads(gzip.decompress(read_regular(path)))
            return {name: Table(each["columns"], each["rows"]) for name, each in content.items()}
        except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, KeyError, GpueffError):
            raise GpueffError(
                f"{path} is damaged; ask an admin to remove it, and the collector writes it anew"
            ) from None

    def publish_day(self, day: int, tables: Mapping[str, Table]) -> None:
        self.make()
        content = json.dumps(tables, default=vars, separators=(",", ":")).encode()
        write_atomically(self._file(_day_name(day)), gzip.compress(content, 1))

    def remove_day(self, day: int) -> None:
        remove(self._file(_day_name(day)))

    def page(self, shape: type[T], name: str) -> T | None:
        return read_record(shape, self._file(name + _PAGE))

    def page_times(self) -> dict[str, float]:
        """When each page was saved, by its name."""
        return {name: _changed_at(self._file(name + _PAGE)) for name in self._stems(_PAGE)}

    def publish_page(self, name: str, page: object) -> None:
        write_atomically(self._file(name + _PAGE), encode(page))

    def remove_page(self, name: str) -> None:
        remove(self._file(name + _PAGE))

    def remove_drafts(self) -> None:
        """Removes what a killed pass was writing. Call it under the collector's lock."""
        remove_drafts(self._path)

    def history_keys(self) -> list[tuple[int, str]]:
        """The uid and the workload of each history that it has a copy of."""
        pairs = (stem.partition("+") for stem in self._stems(_ADVICE))
        return [(int(uid), key) for uid, _, key in pairs if uid.isdecimal()]

    def histories(self) -> Iterator[History]:
        found = (read_record(History, self._history_file(*key)) for key in self.history_keys())
        return filter(None, found)

    def publish_history(self, history: History) -> None:
        write_atomically(self._history_file(history.uid, history.workload.key), encode(history))

    def remove_history(self, uid: int, key: str) -> None:
        remove(self._history_file(uid, key))

    def _history_file(self, uid: int, key: str) -> str:
        return self._file(f"{uid}+{key}{_ADVICE}")


def _changed_at(path: str) -> float:
    try:
        return os.path.getmtime(path)
    except FileNotFoundError:
        return 0


def _make_folder(path: str, mode: int) -> None:
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, mode)
    if mode & stat.S_IXOTH and stat.S_IMODE(os.stat(path).st_mode) != mode:
        os.chmod(path, mode)  # Whatever the umask.


def _write_if_changed(path: str, content: bytes) -> None:
    with contextlib.suppress(OSError, GpueffError):
        if read_regular(path) == content:
            return
    write_atomically(path, content)
