"""What the collector copies out of the database, so that an account's report needs none."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Place(NamedTuple):
    cluster: str
    account: str


@dataclass
class Table:
    """Some rows of one of the database's tables."""

    columns: list[str]
    rows: list[list[object]]


@dataclass
class Start:
    """Since when a cluster's runs are in one of the database's tables."""

    table: str
    cluster: str
    time: int


@dataclass
class ImportedWindow:
    cluster: str
    start: int
    end: int


@dataclass
class SiteFacts:
    """What any account's report needs of the whole site. It tells nothing of any group."""

    generation: int  # Of the rules. A verdict of an earlier one is outdated.
    first_pass: float | None
    starts: list[Start]
    imported_windows: list[ImportedWindow] = field(default_factory=list)
    kept_from: int = 0  # Runs that ended before it have no copy; 0 if there are none.
    is_complete: bool = True  # False while the copies are still being made.
    has_acls: bool = True
