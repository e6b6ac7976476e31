"""Whether a recorder's memory stays flat over 30 days of work and pauses."""

import os
import random

from tests.rigs.bench.fast_clock import record_fast
from tests.rigs.bench.figures import Figure
from tests.rigs.standin import A100, Machine, Row

DAYS = 30
SECONDS = DAYS * 86400


def measure(bench):
    machine, chance = Machine(bench.scratch / "month", [A100()]), random.Random(1)
    rows = [
        Row(chance.uniform(5, 900), chance.choice((0, 0, 35, 97)), chance.randrange(1000, 70000))
        for _ in range(500)
    ]
    load = machine.replay(0, rows, seconds=SECONDS, pid=os.getpid())
    days, covered_s = record_fast(bench, "month", machine, load.start_s, SECONDS)
    if covered_s < 0.99 * SECONDS:
        raise RuntimeError(f"only {covered_s:.0f} s of the month were recorded")
    (first_kib, _), (last_kib, _) = days[0], days[-1]
    note = f"largest record: {max(size for _, size in days):,} bytes"
    what = f"Recording loop: memory on day {DAYS}"
    yield Figure(what, last_kib / 1024, "MiB", "day 1", first_kib / 1024, at_most=1.02, note=note)
