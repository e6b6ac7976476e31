"""Rows that are out of order: strays, a second writer's, another node's, or a clock set back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from statistics import median_low

from gpueff.base.units import DAY_S
from gpueff.standalone.log.likeness import History
from gpueff.standalone.log.pacing import MAX_STEP_S
from gpueff.standalone.log.samples import (
    MAX_GPUS,
    LogError,
    Lookahead,
    MixedNodesError,
    Notes,
    Sample,
)

_NEIGHBOURS = 7  # So many of the rows that follow decide whether one is a stray.
_COMPARED_ROWS = 16
_FEW_ROWS = 3
_HOUR_S = 3600


@dataclass(slots=True)
class _Sequence:
    """The rows of one GPU that were kept, since the last change of the clock."""

    first_s: float
    last_s: float
    step_s: float = 0.0
    rows: int = 0
    behind_s: float | None = None  # The time of the last row, while rows are being skipped.
    history: History = field(default_factory=History)
    late: list[Sample] = field(default_factory=list)


class Order:
    """Passes on the rows that go forward in time, numbered by the part of the log they are in.

    A part is one node's log, where several were joined.
    """

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._sequences: dict[tuple[str | None, str | None], _Sequence] = {}
        self._part = self._headers = 0
        self._rows = self._steps_back = self._late_rows = self._unlike_rows = 0
        self._kept_rows = self._first_line_back = 0

    def sorted_out(self, samples: Iterator[Sample]) -> Iterator[Sample]:
        ahead = Lookahead(samples)
        for sample in ahead:
            self._rows += 1
            if sample.after_header:
                self._headers += 1
            if self._keeps(sample, ahead):
                self._kept_rows += 1
                sample.part = self._part
                yield sample
            else:
                self._notes.skip(sample.line)
        self._conclude()

    def _keeps(self, sample: Sample, ahead: Lookahead) -> bool:
        key = sample.host, sample.gpu
        known = self._sequences.get(key)
        if known is None:
            if len(self._sequences) > MAX_GPUS:
                return True  # The reader refuses so many.
            if _is_stray_first(sample, ahead):
                self._note_step_back(sample)
                return False
        elif (step_s := sample.at_s - known.last_s) < 0:
            if known.behind_s is not None or not self._starts_anew(sample, known, ahead):
                self._note_late(sample, known)
                return False
            known = None
        elif step_s > 2 * known.step_s and _is_stray_ahead(sample, known, ahead):
            return False
        if known is None:
            known = self._sequences[key] = _Sequence(sample.at_s, sample.at_s)
        known.step_s = sample.at_s - known.last_s or known.step_s
        known.last_s, known.behind_s = sample.at_s, None
        known.rows += 1
        known.history.add(sample)
        return True

    def _note_step_back(self, sample: Sample) -> None:
        self._steps_back += 1
        self._first_line_back = self._first_line_back or sample.line

    def _note_late(self, sample: Sample, known: _Sequence) -> None:
        if known.behind_s is None or sample.at_s < known.behind_s:
            self._note_step_back(sample)
        known.behind_s = sample.at_s
        self._late_rows += 1
        known.late.append(sample)
        if len(known.late) == _COMPARED_ROWS:
            self._compare(known)

    def _compare(self, known: _Sequence) -> None:
        if known.late and known.history.contradicts(known.late):
            self._unlike_rows += len(known.late)
        known.late.clear()

    def _starts_anew(self, sample: Sample, known: _Sequence, ahead: Lookahead) -> bool:
        """Whether the log goes on from this earlier time: by another clock, or of another node."""
        if self._late_rows > max(_FEW_ROWS, self._rows / 20):
            return False  # A second writer is at work.
        rows, next_s = _stretch(sample, known, ahead)
        if len(rows) < (_FEW_ROWS if next_s is None else _NEIGHBOURS):
            return False
        # Only one more node's log, or clock, would begin where this did.
        if next_s is not None and next_s - sample.at_s > (rows[-1].at_s - sample.at_s) / 4:
            return False
        span_s, back_s = known.last_s - known.first_s, known.last_s - sample.at_s
        if back_s > 2 * span_s + known.step_s or _ends_summer_time(sample.at_s, known):
            return True
        # A logger that prints its header once has started here.
        is_new_logger = sample.after_header and self._headers == 2
        repeated = [row for row in rows if row.at_s <= known.last_s]
        if is_new_logger or (back_s > span_s / 2 and known.history.contradicts(repeated)):
            self._conclude_part()
            self._part += 1
            self._headers = int(sample.after_header)
            return True
        # A clock is corrected by little. More than that, with like readings, is a second writer.
        return back_s <= span_s / 2 and next_s is None

    def _conclude_part(self) -> None:
        for known in self._sequences.values():
            self._compare(known)
        self._sequences.clear()

    def _conclude(self) -> None:
        self._conclude_part()
        line = self._first_line_back
        # Two writers take turns at worst; sorted by another column, or newest first, most are late.
        if self._steps_back > max(_FEW_ROWS, self._rows / 10) and self._kept_rows < self._rows / 3:
            raise LogError(
                f"time goes backwards at line {line}, and again and again: "
                "sort the rows by time, oldest first"
            )
        if self._unlike_rows > max(_FEW_ROWS, self._late_rows / 2, self._rows / 20):
            raise MixedNodesError(line)
        if self._late_rows > _FEW_ROWS:
            self._notes.assumptions.append(
                f"{self._late_rows:,} rows from line {line} on go back in time, as where two "
                "programs write one file; if they are another node's, give it a file of its own"
            )


def _same_gpu(sample: Sample, ahead: Lookahead) -> Iterator[Sample]:
    return (row for row in ahead.following() if row.gpu == sample.gpu and row.host == sample.host)


def _next_times_s(sample: Sample, ahead: Lookahead) -> list[float]:
    return [row.at_s for row in islice(_same_gpu(sample, ahead), _NEIGHBOURS)]


def _is_stray_first(sample: Sample, ahead: Lookahead) -> bool:
    """Whether a first row is later than those that follow, or alone and hours before them."""
    times_s = _next_times_s(sample, ahead)
    if len(times_s) < _NEIGHBOURS:
        return False
    alone = min(times_s) - sample.at_s > max(MAX_STEP_S, max(times_s) - min(times_s))
    return alone or max(times_s) < sample.at_s


def _is_stray_ahead(sample: Sample, known: _Sequence, ahead: Lookahead) -> bool:
    """Whether the next rows fall into the gap that this one leaps, or it ends the log late."""
    times_s = _next_times_s(sample, ahead)
    if not times_s:
        gap_s = sample.at_s - known.last_s
        return known.rows >= _NEIGHBOURS and gap_s > max(MAX_STEP_S, _NEIGHBOURS * known.step_s)
    return 2 * sum(known.last_s <= at_s < sample.at_s for at_s in times_s) > len(times_s)


def _stretch(
    sample: Sample, known: _Sequence, ahead: Lookahead
) -> tuple[list[Sample], float | None]:
    """The rows that go on from a step back, and the time to which the log leaps after them."""
    rows = [sample]
    for row in _same_gpu(sample, ahead):
        step_s = row.at_s - rows[-1].at_s
        catches_up = rows[-1].at_s <= known.last_s < row.at_s
        if step_s < 0 or (catches_up and step_s > 1.5 * _usual_step_s(rows, known)):
            return rows, row.at_s
        rows.append(row)
    return rows, None


def _usual_step_s(rows: list[Sample], known: _Sequence) -> float:
    """The time between polls, from the longer steps: one poll's GPUs lie a moment apart."""
    steps_s = sorted(after.at_s - before.at_s for before, after in pairwise(rows))
    return median_low(steps_s[-_FEW_ROWS:]) if len(steps_s) >= _FEW_ROWS else known.step_s


def _ends_summer_time(at_s: float, known: _Sequence) -> bool:
    """Whether the time goes an hour back, on the hour, at night."""
    slack_s = max(2 * known.step_s, 60)
    at_night = (at_s + _HOUR_S) % DAY_S < 5 * _HOUR_S
    on_the_hour = at_s % _HOUR_S <= slack_s
    return at_night and on_the_hour and abs(known.last_s - at_s - _HOUR_S) <= slack_s
