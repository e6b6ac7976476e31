"""How long a period's runs waited in the queue, from the report's copy of them."""

import math

from gpueff.store.database import Database
from gpueff.store.totals import COPY, group_column


def waits_by_group(db: Database, group: str) -> dict[str | None, tuple[float, int]]:
    """Each group's median wait in seconds, and the wait that 9 in 10 of its runs did not exceed."""
    column = group_column(group)
    # With the index, SQLite sorts once, on disk, and each rank is a walk along it.
    db.execute(f"CREATE INDEX IF NOT EXISTS {COPY}_{column} ON period_run ({column}, wait_s)")
    ranked = f"""SELECT wait_s FROM {COPY} WHERE {column} IS ? AND wait_s >= 0
        ORDER BY wait_s LIMIT 1 OFFSET ?"""
    counts = f"SELECT {column}, count(wait_s) AS runs FROM {COPY} GROUP BY 1 HAVING runs"
    waits = {}
    for name, runs in db.execute(counts).fetchall():
        ranks = ((runs - 1) // 2, runs // 2, math.ceil(9 * runs / 10) - 1)
        low, high, p90 = (db.execute(ranked, (name, rank)).fetchone()[0] for rank in ranks)
        waits[name] = ((low + high) / 2, p90)
    return waits
