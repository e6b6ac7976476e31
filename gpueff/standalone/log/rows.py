"""Finds the rows of a CSV or dmon log, and their header, among a job's other output."""

import re

from gpueff.standalone.log.columns import SEPARATORS, Layout, header_layout, named_layout, split
from gpueff.standalone.log.lines import Line
from gpueff.standalone.log.samples import Notes, Sample
from gpueff.standalone.log.stamps import has_clock

_TITLE_ROWS = 3
_DIGIT = re.compile(r"\d")
_ROW_OF_NUMBERS = re.compile(r"\W*\d[^,;\t]*[,;\t].*\d|(\s+[\d:-]+){5}")


class Rows:
    """Takes a log line by line. `columns` name the rows of a log without a header."""

    def __init__(self, columns: list[str] | None, notes: Notes) -> None:
        self.layout: Layout | None = None
        self._columns = columns
        self._notes = notes
        self._stamp: str | None = None  # What `date` last printed, for rows without a time.
        self._previous = ""
        self._first_above: Line | None = None  # Of the rows of numbers above any header.
        self._count_above = 0
        self._headers = 0  # Since the last row.

    @property
    def has_unnamed_rows(self) -> bool:
        return self._first_above is not None

    def sample(self, line: int, text: str) -> Sample | None:
        self.layout = layout = self.layout or self._first_layout(line, text)
        if layout is None:
            return None
        damaged = "\0" in text or _cut_short(text, self._previous)
        sample = None if damaged else layout.sample(line, text)
        if sample:
            if self._headers:
                if not self._previous:
                    self._notes.headers_in_a_row = self._headers
                sample.after_header, self._headers = True, 0
            self._previous = text
            if sample.stamp is None and not layout.is_dmon:
                sample.stamp = self._stamp
        elif header := header_layout(text):
            self.layout = header
            self._headers += 1
        elif not layout.has_times and has_clock(text):
            self._stamp = text
        elif _DIGIT.search(text):
            self._notes.skip(line)
        return sample

    def _first_layout(self, line: int, text: str) -> Layout | None:
        layout = header_layout(text)
        if not layout and self._columns and _DIGIT.search(text):
            layout = named_layout(self._columns, text)
        if not layout:
            if has_clock(text):
                self._stamp = text
            if "|" not in text and _ROW_OF_NUMBERS.match(text[:200]):
                self._first_above = self._first_above or (line, text)
                self._count_above += 1
        elif self._first_above and self._count_above > _TITLE_ROWS:
            self._notes.assumptions.append(
                f"left out {self._count_above:,} rows from line {self._first_above[0]} on, "
                "above the header"
            )
        return layout

    def why_no_layout(self) -> str:
        if self._first_above is None:
            return (
                "it holds no readings of `nvidia-smi --query-gpu`, `nvidia-smi dmon` "
                "or `nvidia-smi`"
            )
        line, text = self._first_above
        width = max(len(split(text.replace("\0", ""), separator)) for separator in SEPARATORS)
        if not self._columns:
            return (
                f"no header names utilization.gpu or memory.used: name the {width} columns of line "
                f"{line} with --columns, as they were given to --query-gpu"
            )
        if width != len(self._columns):
            return f"line {line} has {width} columns, but --columns names {len(self._columns)}"
        return f"the units in line {line} do not match --columns; check the order of its names"


def _cut_short(text: str, previous: str) -> bool:
    """Whether the file ends inside a number, which shows where the row above ends in a unit."""
    if text.endswith("\n"):
        return False
    return text.rstrip()[-1:].isdigit() and previous.rstrip().endswith(("%", "MiB", " W"))
