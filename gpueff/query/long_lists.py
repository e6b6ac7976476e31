"""What the collector leaves for a user with many runs: lines for the list, and arrays' sums.

These files only save time. Each is named after all that it depends on, and says which runs it is
of. Where either differs from the reader's, the reader works from the records.
"""

import contextlib
import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gpueff import __version__
from gpueff.advice.saved_totals import SavedTotals, restored, saved
from gpueff.base.errors import GpueffError
from gpueff.inventory.fingerprint import fingerprint
from gpueff.inventory.published import load_inventory
from gpueff.model.codec import encode, read_record
from gpueff.query.sums import ArraySums, RunSums
from gpueff.settings.load import Settings
from gpueff.spool.shared import SharedDirectory
from gpueff.spool.workloads import LINES, SUMS, cache_names, cache_path, write_cache

IDS_PER_PAGE = 2000
SHORT_LIST = 200  # Runs. Judging one takes a millisecond, and a web page has half a second.


class Line(NamedTuple):
    start: int | None  # Its date depends on the reader's time zone.
    cells: str  # The others, between tabs.


class ListedJob(NamedTuple):
    """A job or an array as the list shows it."""

    runs: list[str]  # By name.
    job_id_raw: int
    user: str | None
    lines: list[Line]
    gpu_hours: float | None
    lacks_hours: bool
    knows_idle: bool
    wasted_gpu_hours: float
    can_record: bool


@dataclass
class _Page:
    jobs: dict[str, ListedJob]  # By the id of the job or array.


@dataclass
class _SavedSums:
    figures: RunSums
    totals: SavedTotals | None


class UserCache:
    """One user's files for one cluster. A page has the jobs of IDS_PER_PAGE ids."""

    def __init__(self, settings: Settings, cluster: str, uid: int) -> None:
        self._settings, self._cluster, self._uid = settings, cluster, uid
        self.inventory = load_inventory(settings, cluster)

    @cached_property
    def _rules(self) -> str:
        """A digest of all that lines and sums depend on, besides their runs and workloads."""
        settings, shared = self._settings, SharedDirectory(self._settings)
        facts: list[object] = [__version__, fingerprint(self.inventory, settings), settings.cost]
        for uid in (self._uid, None):
            with contextlib.suppress(GpueffError, OSError):
                facts.append(shared.voids(uid) or [])
        return digest(facts)

    def prefix(self, page: int) -> str:
        """How the names of a page's current files begin."""
        return f"{self._cluster}+{page}+{self._rules}"

    def page_name(self, page: int, stamp: str) -> str:
        return f"{self.prefix(page)}+{stamp}{LINES}"

    @cached_property
    def _pages(self) -> dict[str, str]:
        names = cache_names(self._settings, self._uid)
        return {name.rpartition("+")[0]: name for name in names if name.endswith(LINES)}

    def page(self, page: int) -> dict[str, ListedJob]:
        name = self._pages.get(self.prefix(page)) if self._pages else None
        found = read_record(_Page, cache_path(self._settings, self._uid, name)) if name else None
        return found.jobs if found else {}

    def write_page(self, name: str, jobs: dict[str, ListedJob]) -> None:
        write_cache(self._settings, self._uid, name, encode(_Page(jobs)))

    def sums(self, base_id: int, runs: set[str]) -> ArraySums:
        """The array's saved sums, if they are of no other runs than these; else empty ones."""
        path = cache_path(self._settings, self._uid, self._sums_name(base_id))
        found = read_record(_SavedSums, path)
        if found is None or not found.figures.states.keys() <= runs:
            return ArraySums()
        advice = self._settings.advice
        totals = restored(found.totals, self.inventory, advice) if found.totals else None
        return ArraySums(found.figures, totals)

    def write_sums(self, base_id: int, sums: ArraySums) -> None:
        content = encode(_SavedSums(sums.figures, saved(sums.totals) if sums.totals else None))
        write_cache(self._settings, self._uid, self._sums_name(base_id), content)

    def _sums_name(self, base_id: int) -> str:
        return f"{self.prefix(base_id // IDS_PER_PAGE)}+{base_id}{SUMS}"


def digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
