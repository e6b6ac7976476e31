"""The period that a report's figures are compared with."""

from datetime import datetime, timedelta


def previous_start(start: int, end: int) -> int:
    """The start of the period before: as many whole months or days if it is such, else as long."""
    first, last = datetime.fromtimestamp(start), datetime.fromtimestamp(end)
    if first.time() != last.time() or start < 2 * 86400:
        return max(0, 2 * start - end)
    if first.day == last.day == 1 and first.time() == datetime.min.time():
        year, month = divmod(2 * _month_number(first) - _month_number(last), 12)
        earlier = datetime(max(year, 1969), month + 1, 1)
    else:
        earlier = first - min(last - first, timedelta(seconds=start))
    return max(0, int(earlier.timestamp()))


def _month_number(day: datetime) -> int:
    return 12 * day.year + day.month - 1
