"""What the readers of a log share."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from gpueff.base.errors import GpueffError

MAX_GPUS = 256
_LOOKAHEAD_ROWS = 2000


class LogError(GpueffError):
    """A log that cannot be read, or not in one way only."""


class NoReadingsError(LogError):
    """Lines that are no log, as those of a task that did not run nvidia-smi."""

    def __init__(self, message: str, has_rows: bool = True) -> None:
        super().__init__(message)
        self.has_rows = has_rows  # Something in them looks like a log.


class MixedNodesError(LogError):
    def __init__(self, line: int) -> None:
        super().__init__(
            f"from line {line} on, the rows of several nodes are mixed, and nothing tells their "
            "GPUs apart: log with `srun -l`, add `uuid` to the query, or give each node a file"
        )


@dataclass
class LogOptions:
    """What the user knows and the log does not say."""

    columns: list[str] | None = None
    interval_s: float | None = None
    gpu_count: int | None = None
    date_order: str | None = None
    only: list[str] = field(default_factory=list)  # Indexes, UUIDs or bus ids; empty for all.


@dataclass(slots=True)
class Sample:
    """One GPU at one poll. What the log does not hold is None."""

    line: int
    stamp: str | None = None
    at_s: float = 0.0
    after_header: bool = False
    part: int = 0  # Which of the logs that were joined into one file.
    host: str | None = None
    index: str | None = None
    uuid: str | None = None
    bus_id: str | None = None
    serial: str | None = None
    name: str | None = None
    util_pct: float | None = None
    encoder_pct: float | None = None
    decoder_pct: float | None = None
    mem_mib: float | None = None
    mem_free_mib: float | None = None
    mem_total_mib: float | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    temperature_c: float | None = None

    @property
    def gpu(self) -> str | None:
        return self.uuid or self.bus_id or self.index or self.serial


@dataclass
class Notes:
    """What reading assumed or left out. The user is told all of it."""

    assumptions: list[str] = field(default_factory=list)
    skipped_lines: int = 0
    first_skipped_line: int | None = None
    headers_in_a_row: int = 1  # Above the first row: each logger prints one.

    def skip(self, line: int) -> None:
        self.skipped_lines += 1
        self.first_skipped_line = min(line, self.first_skipped_line or line)

    def include(self, other: "Notes") -> None:
        self.assumptions += [each for each in other.assumptions if each not in self.assumptions]
        if other.first_skipped_line:
            self.skip(other.first_skipped_line)
            self.skipped_lines += other.skipped_lines - 1

    def clear(self) -> None:
        self.assumptions, self.skipped_lines, self.first_skipped_line = [], 0, None
        self.headers_in_a_row = 1

    def sentences(self) -> list[str]:
        if not self.skipped_lines:
            return self.assumptions
        first, more = self.first_skipped_line, self.skipped_lines - 1
        others = f" and {more:,} more" if more else ""
        return [*self.assumptions, f"skipped line {first}{others}: not a whole reading"]


class Lookahead:
    """Samples in order, with a look at those that follow."""

    def __init__(self, samples: Iterator[Sample]) -> None:
        self._samples = samples
        self._waiting: deque[Sample] = deque()

    def __iter__(self) -> Iterator[Sample]:
        for sample in self._samples:
            yield sample
            while self._waiting:
                yield self._waiting.popleft()

    def following(self) -> Iterator[Sample]:
        """The samples after the present one, up to a limit. They are read only as needed."""
        yield from self._waiting
        for sample in islice(self._samples, _LOOKAHEAD_ROWS - len(self._waiting)):
            self._waiting.append(sample)
            yield sample
