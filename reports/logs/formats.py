"""Tells which kind of log this is, and yields its samples."""

import re
from collections.abc import Iterator
from itertools import chain

from reports.logs.columns import SEPARATORS, Layout, header_layout, named_layout, split
from reports.logs.lines import Line
from reports.logs.samples import MAX_GPUS, LogError, LogOptions, Notes, Sample
from reports.logs.stamps import has_clock
from reports.logs.tables import Tables

_TITLE_ROWS = 3
_DIGIT = re.compile(r"\d")
_ROW_OF_NUMBERS = re.compile(r"\W*\d[^,;\t]*[,;\t].*\d|(\s+[\d:-]+){5}")


def read_samples(
    lines: Iterator[Line], options: LogOptions, notes: Notes
) -> tuple[Iterator[Sample], bool]:
    """The samples, and whether they are dmon's."""
    tables = Tables()
    # A job's output often opens with one table, and goes on with the log proper.
    first_table: list[Sample] = []
    first_row: Line | None = None
    stamp, rows_above = None, 0
    for line in lines:
        number, text = line
        layout = header_layout(text)
        if not layout and options.columns and _DIGIT.search(text):
            layout = named_layout(options.columns, text)
        if layout:
            if rows_above > _TITLE_ROWS and first_row:
                notes.assumptions.append(
                    f"left out {rows_above:,} rows from line {first_row[0]} on, above the header"
                )
            return _rows(chain([line], lines), layout, stamp, notes), layout.is_dmon
        if sample := tables.sample(number, text):
            first_table.append(sample)
        if tables.count > 1 or len(first_table) > MAX_GPUS:
            break
        if has_clock(text):
            stamp = text
        if "|" not in text and _ROW_OF_NUMBERS.match(text[:200]):
            first_row, rows_above = first_row or line, rows_above + 1
    if not tables.count:
        raise LogError(_why_unreadable(first_row, options))
    return chain(first_table, filter(None, (tables.sample(*line) for line in lines))), False


def _rows(
    lines: Iterator[Line], layout: Layout, stamp: str | None, notes: Notes
) -> Iterator[Sample]:
    """`stamp` is what `date` last printed, which dates the rows that have no time of their own."""
    previous = ""
    for number, text in lines:
        sample = None if "\0" in text or _cut_short(text, previous) else layout.sample(number, text)
        if sample:
            previous = text
            if sample.stamp is None and not layout.is_dmon:
                sample.stamp = stamp
            yield sample
        elif header := header_layout(text):
            layout = header
        elif not layout.has_times and has_clock(text):
            stamp = text
        elif _DIGIT.search(text):
            notes.skip(number)


def _cut_short(text: str, previous: str) -> bool:
    """Whether the file ends inside a number, which shows where the row above ends in a unit."""
    if text.endswith("\n"):
        return False
    return text.rstrip()[-1:].isdigit() and previous.rstrip().endswith(("%", "MiB", " W"))


def _why_unreadable(first_row: Line | None, options: LogOptions) -> str:
    if first_row is None:
        return "it holds no readings of `nvidia-smi --query-gpu`, `nvidia-smi dmon` or `nvidia-smi`"
    number, text = first_row
    width = max(len(split(text.replace("\0", ""), separator)) for separator in SEPARATORS)
    if not options.columns:
        return (
            f"no header names utilization.gpu or memory.used: name the {width} columns of line "
            f"{number} with --columns, as they were given to --query-gpu"
        )
    if width != len(options.columns):
        return f"line {number} has {width} columns, but --columns names {len(options.columns)}"
    return f"the units in line {number} do not match --columns; check the order of its names"
