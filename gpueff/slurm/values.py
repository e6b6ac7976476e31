"""Slurm's ways of writing times, sizes, host lists and TRES. What cannot be read is None."""

import itertools
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

_DURATION = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)", re.ASCII)
_SIZE = re.compile(r"(\d+(?:\.\d+)?)([KMGTP]?)", re.ASCII)
_HOST_PATTERN = re.compile(r"(?:[^\s,\[]|\[[^\]]*\]?)+")
_BRACKET = re.compile(r"\[([^\[\]]*)\]")
_HOST_RANGE = re.compile(r"\s*(\d{1,18})(?:-(\d{1,18}))?", re.ASCII)
_MAX_HOSTS = 1 << 20


def _plausible(number: float) -> float | None:
    """The number, or None for a counter that has wrapped around in accounting."""
    return number if number < 1e14 else None


def whole_number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 15 else None


def duration_s(text: str) -> float | None:
    """The seconds in 1-02:03:04, 02:03:04 or 03:04.500; None for other text."""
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


class _HostRange(NamedTuple):
    numbers: range
    width: int  # That of the first number as written: 01-120 runs from 01 over 99 to 120.


class _HostPattern(NamedTuple):
    """One entry of a host list, such as rack[1-2]n[01-08,11]."""

    texts: list[str]  # Before, between and after the brackets.
    brackets: list[list[_HostRange]]

    def size(self) -> int:
        return math.prod(sum(len(each.numbers) for each in ranges) for ranges in self.brackets)

    def hosts(self) -> list[str]:
        """The names in Slurm's order: the last bracket changes fastest, then the first, ..."""
        if not self.brackets:
            return self.texts
        *earlier, last = (
            [f"{number:0{width}}{text}" for numbers, width in ranges for number in numbers]
            for ranges, text in zip(self.brackets, self.texts[1:], strict=True)
        )
        prefixes = ("".join(reversed(parts)) for parts in itertools.product(*reversed(earlier)))
        return [self.texts[0] + prefix + ending for prefix in prefixes for ending in last]


def _host_patterns(text: str) -> list[_HostPattern]:
    """The entries of a host list; none if Slurm would refuse it."""
    patterns = []
    for entry in _HOST_PATTERN.findall(text):
        parts = _BRACKET.split(entry)
        texts, brackets = parts[::2], [_host_ranges(inside) for inside in parts[1::2]]
        if not all(brackets) or "[" in "".join(texts):
            return []
        patterns.append(_HostPattern(texts, brackets))
    return patterns


def _host_ranges(text: str) -> list[_HostRange]:
    ranges = []
    for part in text.split(","):
        match = _HOST_RANGE.fullmatch(part)
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not (match and numbers):
            return []
        ranges.append(_HostRange(numbers, len(match[1])))
    return ranges


def count_hosts(text: str) -> int:
    """The size of a host list, without expanding it."""
    return sum(pattern.size() for pattern in _host_patterns(text))


def expand_hosts(text: str) -> list[str]:
    """The names in a list of hosts or files, in the order written. Empty if it is absurdly long."""
    if count_hosts(text) > _MAX_HOSTS:
        return []
    return [host for pattern in _host_patterns(text) for host in pattern.hosts()]


def lists_host(text: str, host: str) -> bool:
    # Most lines of a large slurm.conf are ruled out by the host's first letters, unexpanded.
    return re.split(r"\d", host)[0] in text and host in expand_hosts(text)


def fold_hosts(hosts: Iterable[str]) -> str:
    """A short host list for a set of names, such as gpu[01-04,07]."""
    numbered: dict[str, list[str]] = {}
    entries = []
    for host in set(hosts):
        prefix = host.rstrip("0123456789")
        if prefix == host:
            entries.append(host)
        else:
            numbered.setdefault(prefix, []).append(host.removeprefix(prefix))
    for prefix, numbers in numbered.items():
        entries.append(prefix + (f"[{_fold_numbers(numbers)}]" if numbers[1:] else numbers[0]))
    return ",".join(sorted(entries))


def _fold_numbers(numbers: list[str]) -> str:
    runs: list[list[str]] = []
    for number in sorted(numbers, key=lambda number: (len(number), number)):
        if runs and number == f"{int(runs[-1][-1]) + 1:0{len(runs[-1][0])}}":
            runs[-1].append(number)
        else:
            runs.append([number])
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else run[0] for run in runs)
