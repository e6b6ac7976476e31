"""Tells which kind of log this is, and yields its samples."""

from collections.abc import Iterator
from itertools import chain, starmap

from gpueff.standalone.log.lines import Line
from gpueff.standalone.log.rows import Rows
from gpueff.standalone.log.samples import LogOptions, NoReadingsError, Notes, Sample
from gpueff.standalone.log.tables import Tables

_DECIDING_SAMPLES = 1000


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
