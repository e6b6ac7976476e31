"""What stored runs tell about the site: which devices its nodes have, and how long jobs waited."""

from typing import NamedTuple

from gpueff.store.database import Database

# Older runs add little, and reading them would grow with the database.
_NEWEST_RUNS = 100_000
_RECENT = f"id > (SELECT max(id) FROM stored_run) - {_NEWEST_RUNS} AND cluster = ?"


class Sighting(NamedTuple):
    node: str
    gres: str | None  # The job's GRES type, where accounting tracks it.
    name: str
    mem_total_mib: int | None


class Wait(NamedTuple):
    partition: str
    node: str
    gres: str | None
    name: str | None
    wait_s: int


def sightings(db: Database, cluster: str) -> list[Sighting]:
    """Each device that a recent run held, the latest first."""
    query = f"""
        SELECT node, gpu_type, stored_gpu.name, stored_gpu.mem_total_mib, max(end)
        FROM stored_run JOIN stored_gpu ON run_id = id
        WHERE {_RECENT} AND stored_gpu.name IS NOT NULL
        GROUP BY node, uuid ORDER BY 5 DESC"""
    return [Sighting(*row[:4]) for row in db.execute(query, (cluster,))]


def waits(db: Database, cluster: str, since: float) -> list[Wait]:
    """The waits of one-GPU jobs. Of an array only the first, as the rest wait for each other."""
    query = f"""
        SELECT partition, node, gpu_type, stored_gpu.name, min(wait_s)
        FROM stored_run JOIN stored_gpu ON run_id = id
        WHERE {_RECENT} AND start >= ? AND gpu_count = 1 AND NOT shared AND wait_s IS NOT NULL
        GROUP BY base_id"""
    return [Wait(*row) for row in db.execute(query, (cluster, since))]
