"""The periods that a group's page can show: the last days, or a calendar month."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from gpueff.base.units import DAY_S
from gpueff.settings.load import Settings

DEFAULT = "30days"


@dataclass(frozen=True)
class Period:
    key: str  # As in an address: "30days" or "2026-03".
    label: str
    start: int
    end: int


def usual_periods(settings: Settings, now: float) -> dict[str, Period]:
    """Those on offer, by key. Beside the default, they are those that the copies reach."""
    found = [_last_days(days, int(now)) for days in (7, 30, 90)]
    found.append(_month_of(datetime.fromtimestamp(now).replace(day=1) - timedelta(days=1)))
    earliest = now - settings.collector.account_days * DAY_S
    return {each.key: each for each in found if each.key == DEFAULT or each.start >= int(earliest)}


def month(key: str) -> Period | None:
    """The month that is written as 2026-03; None for any other text."""
    written = re.fullmatch(r"(2\d{3})-(0[1-9]|1[0-2])", key, re.ASCII)
    return _month_of(datetime(int(written[1]), int(written[2]), 1)) if written else None


def _last_days(days: int, now: int) -> Period:
    return Period(f"{days}days", f"{days} days", now - days * DAY_S, now + 1)


def _month_of(day: datetime) -> Period:
    first = datetime(day.year, day.month, 1)
    following = (first + timedelta(days=31)).replace(day=1)
    start, end = int(first.timestamp()), int(following.timestamp())
    return Period(f"{first:%Y-%m}", f"{first:%B %Y}", start, end)
