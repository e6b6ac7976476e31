"""Loads as rows that repeat, and the true figures that follow from them."""

import csv
from collections import defaultdict
from datetime import datetime
from itertools import cycle, pairwise
from typing import NamedTuple

FOR_EVER_S = 10**9


class Row(NamedTuple):
    """A stretch of steady use. `power_w` is the card's whole draw if this load runs alone."""

    seconds: float
    util: float = 0
    mem_mib: float = 0
    power_w: float | None = None


class Levels(NamedTuple):
    """A row as the library stores it, in the order of its Metric."""

    util: float
    mem_mib: float
    extra_w: float
    sm: float
    tensor: float
    dram: float
    encoder: float = 0
    decoder: float = 0
    jpeg: float = 0
    managed_mib: float = 0


class Load(NamedTuple):
    """A stored load; each row is (microseconds, Levels)."""

    device: int
    id: int
    start_us: int
    end_us: int
    pid: int
    rows: list


class Truth(NamedTuple):
    util_pct: float
    mem_peak_mib: float
    energy_wh: float


def microseconds(seconds):
    return round(seconds * 1e6)


def stretches(loads, metric, capacity, start_us, end_us, pid=None):
    """Yield (microseconds, level) over a window. Loads past the capacity share it in proportion."""
    changes = defaultdict(list, {start_us: [], end_us: []})
    for number, load in enumerate(loads):
        for at_us, level in _steps(load, metric, end_us):
            changes[max(at_us, start_us)].append((number, level))
    levels = {}
    for at_us, next_us in pairwise(sorted(changes)):
        levels.update(changes[at_us])
        total = sum(levels.values())
        own = sum(level for number, level in levels.items() if pid in (None, loads[number].pid))
        yield next_us - at_us, own * capacity / total if total > capacity else own


def _steps(load, metric, until_us):
    at_us, end_us = load.start_us, min(load.end_us, until_us)
    for duration_us, levels in cycle(load.rows):
        if at_us >= end_us:
            break
        yield at_us, getattr(levels, metric)
        at_us += duration_us
    yield end_us, 0


def read_log(path):
    """Rows from one GPU's `nvidia-smi --query-gpu` CSV. A sample stands for the time before it."""
    with open(path, newline="") as file:
        lines = csv.reader(file, skipinitialspace=True)
        names = [name.split(" [")[0] for name in next(lines, [])]
        samples = [dict(zip(names, line, strict=True)) for line in lines if len(line) == len(names)]
    if len(samples) < 2 or not {"timestamp", "utilization.gpu"} <= set(names):
        raise ValueError(f"{path} needs a header with timestamp and utilization.gpu, and two rows")
    return [
        Row(
            _epoch_s(sample["timestamp"]) - _epoch_s(before["timestamp"]),
            _number(sample, "utilization.gpu") or 0,
            _number(sample, "memory.used") or 0,
            _number(sample, "power.draw"),
        )
        for before, sample in pairwise(samples)
    ]


def _epoch_s(text):
    if "/" in text:
        return datetime.strptime(text, "%Y/%m/%d %H:%M:%S.%f").timestamp()
    return float(text)


def _number(sample, column):
    text = sample.get(column, "")
    return float(text.split()[0]) if text[:1].isdigit() else None
