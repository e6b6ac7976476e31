"""CSV in which text stays text when a spreadsheet opens it."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

from gpueff.base.text import printable

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def cell(value: object) -> object:
    """A value as its cell: empty if unknown, and behind a quote if it would be a formula."""
    if not isinstance(value, str):
        return "" if value is None else value
    text = printable(value)
    # Where the locale splits on semicolons, what follows one starts a cell of its own.
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part
        for part in text.split(";")
    )


def write_csv(stream: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([cell(row[column]) for column in columns] for row in rows)
