"""`gpueff log` on a CSV log of 4 GPUs, and on one ten times as long."""

import random

from tests.gpueff.standalone.log.writers import query_csv
from tests.rigs.bench.figures import Figure
from tests.rigs.bench.timing import time_in_turn

GPU_COUNT = 4
SHORT, LONG = 40_000, 400_000


def measure(bench):
    config = bench.scratch / "defaults.toml"
    config.touch()
    command = [bench.gpueff, "log", "--config", config]
    timings = time_in_turn({rows: [*command, _log(bench, rows)] for rows in (SHORT, LONG)}, 3)
    short, long = timings.values()
    what, rival = f"`gpueff log`, {LONG:,} rows", f"{SHORT:,} rows"
    note = f"{1e6 * (long.cpu_s - short.cpu_s) / (LONG - SHORT):.0f} µs for each further row"
    yield Figure(f"{what}: CPU", long.cpu_s, "s", rival, short.cpu_s, at_most=11, note=note)
    yield Figure(f"{what}: peak memory", long.peak_mib, "MiB", rival, short.peak_mib, at_most=1.05)


def _log(bench, rows):
    chance, path = random.Random(1), bench.scratch / f"{rows}.csv"
    polls = [
        (second, [(chance.randrange(101), chance.randrange(9000, 9500)) for _ in range(GPU_COUNT)])
        for second in range(rows // GPU_COUNT)
    ]
    path.write_text(query_csv(polls))
    return path
