"""Reads the live view's tables as a person would."""

import re

_N = r"(\d+|n/a)"
_GPU = re.compile(
    rf"^ *(?P<index>[\d.]+) +(?P<util>\d+%|n/a|lost)[ ━╸─#:.]+"
    rf"((?P<sm>\d+%|n/a) +(?P<tensor>\d+%|n/a) +)?(?P<memory>{_N}/{_N})[ ━╸─#:.]+"
    rf"(?P<power>\d+/{_N}|n/a) +(?P<temp>\d+C|n/a) +(?P<fan>\d+%|n/a) +(?P<perf>P\d+|n/a)"
    r" +(?P<history>\S*) +(?P<mean>\d+%|n/a) +(?P<peak>\d+|n/a) *$",
    re.MULTILINE,
)
_PROCESS = re.compile(
    r"^ *(?P<gpu>(\S+ )?[\d.]+) +(?P<pid>\d+) +(?P<user>[a-z]\S*) +(?P<memory>\d+|n/a)"
    r" +(?P<util>\d+%|n/a)  (?P<command>.*?) *$",
    re.MULTILINE,
)


def gpu_rows(screen):
    return [match.groupdict() for match in _GPU.finditer(screen)]


def process_rows(screen):
    return [match.groupdict() for match in _PROCESS.finditer(screen)]


def column(rows, *names):
    return [row[names[0]] if len(names) == 1 else tuple(row[n] for n in names) for row in rows]
