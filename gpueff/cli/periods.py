"""-S and -E, read as sacct reads them, in local time."""

import argparse
import re
import time
from datetime import datetime, timedelta

from gpueff.base.errors import UsageError

_UNITS_S = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_NAMED_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_NAMED_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<month>\d\d?)[/.](?P<day>\d\d?)(?:[/.](?P<year>\d\d|\d{4}))?",
    r"(?P<month>\d\d)(?P<day>\d\d)(?P<year>\d\d)?",
)
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))? ?(?P<half>am|pm)?"
_FORMS = (_CLOCK, *(f"{date}(?:[t -]{_CLOCK})?" for date in _DATES))


def add_period_arguments(parser: argparse.ArgumentParser, default_start: str | None) -> None:
    """`default_start` is for the help, in words: "7 days before the end"."""
    default = f" (default: {default_start})" if default_start else ""
    parser.add_argument(
        "-S",
        "--starttime",
        metavar="TIME",
        help=f"from this time, written as for sacct: 2026-03-01, 03/01, 14:00, now-2weeks{default}",
    )
    parser.add_argument("-E", "--endtime", metavar="TIME", help="up to this time (default: now)")


def period(
    args: argparse.Namespace, default_days: float, now: float | None = None
) -> tuple[int, int]:
    """Start and end in epoch seconds."""
    now = time.time() if now is None else now
    end = int(now) if args.endtime is None else parse_time(args.endtime, now)
    if args.starttime is None:
        return max(0, end - round(default_days * 86400)), end
    start = parse_time(args.starttime, now)
    if start > end:
        raise UsageError(f"the period starts ({args.starttime}) after it ends")
    return start, end


def parse_time(text: str, now: float) -> int:
    try:
        moment = _moment(text.strip().lower(), now)
        if moment.year > 9000 or moment.year < 1970:
            raise ValueError
        return max(0, int(moment.timestamp()))
    except (ValueError, OverflowError, OSError):
        raise UsageError(
            f"'{text[:40]}' is not a time; write it like 2026-03-01, 2026-03-01T14:00, "
            "03/01 (month first) or now-7days"
        ) from None


def _moment(text: str, now: float) -> datetime:
    today = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    if text in _NAMED_HOURS:
        return today.replace(hour=_NAMED_HOURS[text])
    if text in _NAMED_DAYS:
        return today + timedelta(days=_NAMED_DAYS[text])
    if match := re.fullmatch(r"now(?:([+-]\d+) ?([a-z]*))?", text):
        return datetime.fromtimestamp(now + int(match[1] or 0) * _unit_s(match[2]))
    if match := re.fullmatch(r"(?:uts|@)?(\d{9,})", text):
        return datetime.fromtimestamp(int(match[1]))
    for form in _FORMS:
        if match := re.fullmatch(form, text):
            return _on_calendar(match.groupdict(), today)
    raise ValueError


def _unit_s(word: str | None) -> int:
    for unit, seconds in _UNITS_S.items():
        if f"{unit}s".startswith(word or ""):
            return seconds
    raise ValueError


def _on_calendar(fields: dict[str, str | None], today: datetime) -> datetime:
    half = fields.pop("half")
    parts = {name: int(value) for name, value in fields.items() if value}
    if half and parts["hour"] <= 12:
        parts["hour"] = parts["hour"] % 12 + (12 if half == "pm" else 0)
    if "year" not in parts:
        # As in sacct, a month that is still to come means last year's.
        parts["year"] = today.year - (parts.get("month", 0) > today.month)
    elif parts["year"] < 100:
        parts["year"] += 2000
    return today.replace(**parts)  # type: ignore[arg-type]
