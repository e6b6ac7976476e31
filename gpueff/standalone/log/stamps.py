"""Times as nvidia-smi, `date` and spreadsheets write them, turned into seconds."""

import copy
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone
from itertools import groupby, islice

from gpueff.base.units import DAY_S
from gpueff.standalone.log.pacing import MAX_STEP_S
from gpueff.standalone.log.samples import LogError, Lookahead, Notes, Sample
from gpueff.standalone.log.values import decimal

DATE_ORDERS = ("dmy", "mdy")
_MAX_STAMP_CHARS = 64
_START_APART_S = 600  # Between the nodes of one job.
_CLOCK = re.compile(
    r"(?<![\d:])(\d\d?):(\d\d)(?::(\d\d))?(?:[.,](\d+))?(?![\d:])"
    r"\s*(?:([ap])\.?m\b\.?)?\s*(z\b|(?:utc|gmt)\b(?![+-])|[+-]\d\d(?::?\d\d)?\b)?",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"((?:19|20)\d{6})[T_ -]?(\d\d)[.-]?(\d\d)[.-]?(\d\d)")
_PLAIN_NUMBER = re.compile(r"\d[\d.,'\s]*")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d{0,8}e\+?\d+", re.IGNORECASE)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_WORDS = re.compile(rf"\d+|(?<![a-z])(?:{'|'.join(_MONTHS)})")
_PLAIN_DATES = ("%Y %m %d", "%Y%m%d", "%b %d %Y", "%d %b %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_ORDERED_DATES = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_SPREADSHEET_DAYS = (40_000, 60_000)  # 2009 to 2064.


def has_clock(text: str) -> bool:
    return len(text) <= _MAX_STAMP_CHARS and _CLOCK.search(text) is not None


class Stamps:
    """Reads one log's times in order, as seconds that count from some moment before them."""

    def __init__(self, date_order: str | None = None) -> None:
        self._orders = [date_order] if date_order else list(DATE_ORDERS)
        self._first_dates: dict[str, date] = {}  # The first date, as each order reads it.
        self._date_text = ""
        self._days = 0
        self._zone: timezone | None = None  # None for local time.
        self._undated_s: tuple[float, ...] = ()  # The first, last but one and last such time.
        self._unit_s: float | None = None  # Of times that are plain numbers.

    def seconds(self, text: str) -> float | None:
        """The stamp in seconds; None for text that is not a time."""
        text = text.strip()
        if len(text) > _MAX_STAMP_CHARS:
            return None
        if ":" not in text and (compact := _COMPACT.fullmatch(text)):
            text = compact.expand(r"\1 \2:\3:\4")
        if clock := _CLOCK.search(text):
            return self._by_clock(clock, f"{text[: clock.start()]} {text[clock.end() :]}".strip())
        if _ROUNDED_NUMBER.fullmatch(text):
            raise LogError(f"a spreadsheet has rounded the time to {text}; give --interval SECONDS")
        return self._by_number(text) if _PLAIN_NUMBER.fullmatch(text) else None

    @property
    def ambiguous(self) -> bool:
        return len({self._first_dates.get(order) for order in self._orders}) > 1

    def epoch_s(self, seconds: float) -> float | None:
        if self.ambiguous or not self._first_dates:
            return None
        midnight = datetime.combine(self._first_dates[self._orders[0]], time(), self._zone)
        return (midnight + timedelta(seconds=seconds)).timestamp()

    def _by_clock(self, clock: re.Match[str], date_text: str) -> float | None:
        hours, minutes, seconds, fraction, half, zone = clock.groups()
        turn_s = DAY_S
        if fraction and not seconds:  # Excel shows a time with milliseconds as 27:52.2.
            hours, minutes, seconds, turn_s = "0", hours, minutes, 3600
        hour = int(hours) % 12 + (12 if half in "pP" else 0) if half else int(hours)
        if hour > 23 or int(minutes) > 59 or int(seconds or 0) > 60:
            return None
        at_s = hour * 3600 + int(minutes) * 60 + float(f"{seconds or 0}.{fraction or 0}")
        if zone:
            self._zone = timezone.utc
            at_s -= _zone_s(zone)
        if not date_text:
            return None if self._first_dates else self._by_turning_clock(at_s, turn_s)
        if date_text != self._date_text and not self._read_date(date_text):
            return None
        return self._days * DAY_S + at_s

    def _by_turning_clock(self, at_s: float, turn_s: int) -> float:
        """The seconds of a time without a date: onward, unless it is near a recent one."""
        first_s, before_s, last_s = self._undated_s or (at_s,) * 3
        near_s = turn_s / 20

        def nearest_to(known_s: float) -> float:
            return at_s + round((known_s - at_s) / turn_s) * turn_s

        if abs(nearest_to(last_s) - last_s) <= near_s:  # Also a clock that was set back a little.
            at_s = nearest_to(last_s)
        elif 0 < nearest_to(before_s) - before_s <= near_s:  # The last one was torn.
            at_s = nearest_to(before_s)
        elif turn_s == DAY_S and abs(nearest_to(first_s) - first_s) <= _START_APART_S:
            at_s = nearest_to(first_s)  # Another node's log follows.
        else:
            at_s = last_s + (at_s - last_s) % turn_s
        self._undated_s = first_s, last_s, at_s
        return at_s

    def _read_date(self, text: str) -> bool:
        dates = {order: day for order in self._orders if (day := _date(text, order))}
        if not dates:
            return False
        self._first_dates = self._first_dates or dates
        days = {order: (day - self._first_dates[order]).days for order, day in dates.items()}
        if len(set(days.values())) > 1:
            # Over midnight one order steps a day, the other a month.
            days = {order: count for order, count in days.items() if count == self._days + 1}
        if not days:
            raise LogError(f"the date {text} reads in two ways; give --date-order dmy or mdy")
        self._orders, self._date_text = list(days), text
        self._days = days[self._orders[0]]
        return True

    def _by_number(self, text: str) -> float | None:
        try:
            number = decimal(text, grouped=max(text.count(","), text.count(".")) > 1)
        except ValueError:
            return None
        if self._unit_s is None:
            if self._first_dates:
                return None
            self._unit_s = self._choose_unit(number)
        at_s = number * self._unit_s
        # A spreadsheet's days hold about a millisecond; what lies past 2286 is a damaged line.
        return round(at_s, 3) if at_s < 1e10 else None

    def _choose_unit(self, first: float) -> float:
        if _SPREADSHEET_DAYS[0] < first < _SPREADSHEET_DAYS[1] and round(first, 3) != first:
            self._first_dates = dict.fromkeys(self._orders, _SPREADSHEET_EPOCH)
            return DAY_S
        for unit_s in (1, 1e-3, 1e-6, 1e-9):
            if 1e9 <= first * unit_s < 1e10:
                self._first_dates = dict.fromkeys(self._orders, date(1970, 1, 1))
                self._zone = timezone.utc
                return unit_s
        return 1  # Seconds since the job began, or the like.


def _zone_s(zone: str) -> int:
    if zone[0] not in "+-":
        return 0
    digits = zone[1:].replace(":", "")
    return int(f"{zone[0]}1") * (int(digits[:2]) * 3600 + int(digits[2:] or 0) * 60)


def _date(text: str, order: str) -> date | None:
    words = " ".join(_DATE_WORDS.findall(text.lower()))
    if order == "mdy" and re.fullmatch(r"\d\d?\.\s?\d\d?\.\s?\d+\W*", text):
        order = "dmy"  # Nobody who writes dots puts the month first.
    for form in (*_PLAIN_DATES, *_ORDERED_DATES[order]):
        try:
            day = datetime.strptime(words, form).date()
        except ValueError:
            continue
        if 2000 <= day.year < 2200:
            return day
    return None


def timed(samples: Iterator[Sample], stamps: Stamps, notes: Notes) -> Iterator[Sample]:
    """Yields each sample with its time, and skips those whose stamp is torn."""
    ahead = Lookahead(samples)
    stamp, at_s, unread = None, None, None
    before_s, last_s, last_length = None, None, None  # Of the last stamps that were read.
    for sample in ahead:
        if sample.stamp != stamp:
            stamp, text = sample.stamp, sample.stamp or ""
            if len(text) != last_length and _is_torn(text, before_s, last_s, ahead, stamps):
                at_s = None
            else:
                try:
                    at_s = stamps.seconds(text)
                except LogError as error:
                    raise LogError(f"line {sample.line}: {error}") from None
            if at_s is not None:
                before_s, last_s, last_length = last_s, at_s, len(text)
        if at_s is None:
            unread = unread or sample
            notes.skip(sample.line)
        else:
            sample.at_s = at_s
            yield sample
    if unread and last_s is None:
        raise LogError(
            f"line {unread.line}: '{(unread.stamp or '').strip()[:60]}' is not a time of day; "
            "give the time between polls with --interval SECONDS"
        )


def _is_torn(
    text: str, before_s: float | None, last_s: float | None, ahead: Lookahead, stamps: Stamps
) -> bool:
    """Whether a stamp that is unlike its neighbours in length does not lie between them either.

    It is tried on a copy, since a stamp also settles how those after it are read.
    """
    others = (stamp or "" for stamp, _ in groupby(sample.stamp for sample in ahead.following()))
    following = list(islice((other for other in others if other != text), 2))
    if len(text) in map(len, following[:1]) or (last_s is None and not following):
        return False
    trial = copy.copy(stamps)
    at_s = _tried(trial, text)
    if at_s is None:
        return True
    steps_s = [_tried(copy.copy(trial), other) for other in following]
    steps_s = [None if next_s is None else next_s - at_s for next_s in steps_s]
    onward_s = [step_s for step_s in steps_s if step_s is not None and step_s >= 0]
    if last_s is None:
        usual_s = onward_s[1] - onward_s[0] if onward_s[1:] else MAX_STEP_S
        return not (onward_s and _is_usual(onward_s[0], usual_s))
    if not following:
        return not _is_usual(at_s - last_s, MAX_STEP_S if before_s is None else last_s - before_s)
    return at_s < last_s or not onward_s


def _is_usual(step_s: float, usual_s: float) -> bool:
    """Whether a step at either end of the log is like the one next to it."""
    return 0 <= step_s <= 1.5 * abs(usual_s) + 1


def _tried(stamps: Stamps, text: str) -> float | None:
    try:
        return stamps.seconds(text)
    except LogError:
        return None
