"""Tells whether a log holds rows or the tables of a bare `nvidia-smi`, and yields its samples."""

import re
from collections.abc import Iterator
from itertools import chain, starmap

from gpueff.standalone.log.lines import Line
from gpueff.standalone.log.rows import Rows
from gpueff.standalone.log.samples import LogOptions, NoReadingsError, Notes, Sample
from gpueff.standalone.log.stamps import has_clock
from gpueff.standalone.log.values import (
    MEMORY,
    PERCENT,
    POWER,
    TEMPERATURE,
    Quantity,
    label,
    measurement,
)

_DECIDING_SAMPLES = 1000
_MAX_ROW_CHARS = 200
# |   0  NVIDIA A40                     On  |   00000000:31:00.0 Off |                    0 |
_NAME_CELL = re.compile(r"(\d+) (.+) (?:On|Off|N/A|ERR!|TCC|WDDM|MCDM)")
_BUS_ID = re.compile(r"[0-9A-F]+:[0-9A-F]{2}:[0-9A-F]{2}\.\d")
# |  0%   38C    P0             97W /  300W |    1835MiB /  46068MiB |     29%      Default |
_READINGS: dict[str, tuple[int, re.Pattern[str], Quantity]] = {
    "temperature_c": (0, re.compile(r"\b(\d+)C\b"), TEMPERATURE),
    "power_w": (0, re.compile(r"\b(\d+)W ?/"), POWER),
    "power_limit_w": (0, re.compile(r"/ ?(\d+)W"), POWER),
    "mem_mib": (1, re.compile(r"\b(\d+)Mi?B ?/"), MEMORY),
    "mem_total_mib": (1, re.compile(r"/ ?(\d+)Mi?B"), MEMORY),
    "util_pct": (2, re.compile(r"^(\d+)%"), PERCENT),
}


def read_samples(
    lines: Iterator[Line], options: LogOptions, notes: Notes
) -> tuple[Iterator[Sample], bool]:
    """The samples, and whether they are dmon's.

    A job's output often has a few polls of one kind beside the log proper, which is of the other.
    """
    rows, tables = Rows(options.columns, notes), Tables()
    of_rows: list[Sample] = []
    of_tables: list[Sample] = []
    for line in lines:
        if sample := rows.sample(*line):
            of_rows.append(sample)
        if sample := tables.sample(*line):
            of_tables.append(sample)
        if len(of_rows) + len(of_tables) > _DECIDING_SAMPLES:
            break
    row_polls = sum(sample.gpu == of_rows[0].gpu for sample in of_rows)
    if tables.count > 2 * row_polls:
        notes.clear()  # They are about the rows.
        if of_rows:
            notes.assumptions.append(
                f"read the tables, and left out the rows from line {of_rows[0].line} on"
            )
        return chain(of_tables, filter(None, starmap(tables.sample, lines))), False
    if rows.layout is None:
        raise NoReadingsError(rows.why_no_layout(), rows.has_unnamed_rows)
    return chain(of_rows, filter(None, starmap(rows.sample, lines))), rows.layout.is_dmon


class Tables:
    """Reads the tables of driver 340 and later, line by line. Other output may lie between."""

    def __init__(self) -> None:
        self.count = 0
        self._after_nuls = self._is_torn = False
        self._stamp_above: str | None = None
        self._stamp: str | None = None
        self._named: Sample | None = None  # A GPU whose second row comes next.

    def sample(self, line: int, text: str) -> Sample | None:
        if "|" not in text:
            if "\0" in text:  # What follows may be the rest of a later table.
                self._after_nuls, self._is_torn, self._stamp_above = True, True, None
            if has_clock(text := text.strip('\t\n ;,"')):
                self._stamp_above = text
            return None
        if "| NVIDIA-SMI " in text:
            self.count += 1
            self._stamp, self._stamp_above, self._named = self._stamp_above, None, None
            self._after_nuls, self._is_torn = False, self._after_nuls and not self._stamp
            return None
        cells = [" ".join(cell.split()) for cell in text[:_MAX_ROW_CHARS].split("|")[1:-1]]
        if len(cells) != 3 or self._is_torn:
            return None
        named, self._named = self._named, None
        if (bus_id := _BUS_ID.match(cells[1])) and (gpu := _NAME_CELL.fullmatch(cells[0])):
            self._named = Sample(line, self._stamp, index=gpu[1], name=label(gpu[2]))
            self._named.bus_id = bus_id[0]
            return None
        return _with_readings(named, cells) if named else None


def _with_readings(sample: Sample, cells: list[str]) -> Sample:
    for field, (position, pattern, quantity) in _READINGS.items():
        if match := pattern.search(cells[position]):
            setattr(sample, field, measurement(match[1][:20], quantity))
    return sample
