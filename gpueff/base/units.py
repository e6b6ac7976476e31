"""Figures in the words and units that people read."""

import time

DAY_S = 86400


def clock_time(seconds: float) -> str:
    """As Slurm writes a duration: 06:12:40 or 1-02:03:04."""
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return f"{f'{days}-' if days else ''}{hour:02}:{minute:02}:{second:02}"


def rough_time(seconds: float) -> str:
    """As one would say it: 4 minutes, 7.5 hours."""
    if seconds < 90:
        return counted(round(seconds), "second")
    if seconds < 90 * 60:
        return counted(round(seconds / 60), "minute")
    if seconds < 48 * 3600:
        return counted(round(seconds / 3600, 1), "hour")
    return counted(round(seconds / DAY_S, 1), "day")


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def with_article(name: str) -> str:
    spelt_out = not name[1:2].islower()  # "an RTX", "an H100", but "a Radeon".
    return f"{'an' if name[0] in ('AEFHILMNORSX8' if spelt_out else 'AEIO') else 'a'} {name}"


def memory(mib: float) -> str:
    return f"{mib / 1024:.1f} GiB" if mib >= 1024 else f"{mib:.0f} MiB"


def percent(pct: float) -> str:
    """Whole percents, with a decimal where rounding would claim none or all."""
    if 0 < pct < 0.05:
        return "<0.1%"
    return f"{pct:.1f}%" if 0 < pct < 0.95 or 99.5 <= pct < 99.95 else f"{pct:.0f}%"


def gpu_hours(hours: float) -> str:
    """A number of GPU-hours without its unit, with decimals only where they matter."""
    if 0 < hours < 0.0995:  # A new site's first jobs last seconds.
        return f"{hours:.2g}" if hours >= 0.001 else "<0.001"
    return f"{hours:,.{1 if 0 < hours < 99.95 else 0}f}"


def energy(wh: float) -> str:
    if 0 < wh < 0.01:
        return "<0.01 Wh"
    if wh < 100:
        return f"{wh:.2g} Wh" if wh < 10 else f"{wh:.0f} Wh"
    return f"{wh / 1000:.2f} kWh" if wh < 10_000 else f"{wh / 1000:,.0f} kWh"


def local_time(epoch_s: float, seconds: bool = False) -> str:
    pattern = "%Y-%m-%d %H:%M:%S" if seconds else "%Y-%m-%d %H:%M"
    return time.strftime(pattern, time.localtime(epoch_s))


def local_date(epoch_s: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(epoch_s))
