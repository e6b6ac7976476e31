"""How the collector's last pass went, published for the shipper and for `gpueff doctor`."""

from dataclasses import dataclass, field

from gpueff.model.codec import read_record
from gpueff.spool.names import STATUS
from gpueff.spool.shared import SharedDirectory


@dataclass
class Status:
    time: float
    stored: int = 0
    waiting: int = 0  # Files left in the inbox.
    rejected: int = 0
    comments_due: int = 0
    problems: list[str] = field(default_factory=list)
    first_pass: float = 0.0  # Jobs that started before this ran without gpueff.
    pruned_until: float = 0.0  # Runs that ended before this have left the archive.
    is_open: bool | None = None
    serial: int = 0  # Counts passes. A database with a lower one has missed some.
    restored: int = 0  # Runs that were read back into the database.
    catching_up: bool = False


def read_status(shared: SharedDirectory) -> Status | None:
    return read_record(Status, shared.path(STATUS))
