"""Slurm's ways of writing times, sizes, host lists and TRES. What cannot be read is None."""

import re

_DURATION = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)", re.ASCII)
_SIZE = re.compile(r"(\d+(?:\.\d+)?)([KMGTP]?)", re.ASCII)


def _plausible(number: float) -> float | None:
    """Accounting sometimes holds a counter that has wrapped around."""
    return number if number < 1e14 else None


def whole_number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 15 else None


def duration_s(text: str) -> float | None:
    """Reads 1-02:03:04, 02:03:04 and 03:04.500."""
    match = _DURATION.fullmatch(text)
    if match is None:
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return _plausible(((days * 24 + hours) * 60 + minutes) * 60 + seconds)


def amount(text: str) -> float | None:
    """A count or a number of bytes, whose suffixes are powers of 1024."""
    match = _SIZE.fullmatch(text)
    if match is None:
        return None
    return _plausible(float(match[1]) * (1 << 10 * " KMGTP".index(match[2] or " ")))


def size_mib(text: str) -> float | None:
    size = amount(text)
    return None if size is None else size / (1 << 20)


def tres(text: str) -> dict[str, str]:
    return dict(entry.split("=", 1) for entry in text.split(",") if "=" in entry)


def expand_hosts(text: str) -> list[str]:
    if "[" not in text:
        return [host for host in text.split(",") if host]
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return list(NodeSet(text, resolver=RESOLVER_NOGROUP))
    except NodeSetException:
        return []


def lists_host(text: str, host: str) -> bool:
    # Most lines of a large slurm.conf are ruled out by the host's first letters, unexpanded.
    return re.split(r"\d", host)[0] in text and host in expand_hosts(text)
