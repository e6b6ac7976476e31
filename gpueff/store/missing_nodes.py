"""Which nodes have stopped sending records."""

import sqlite3

from gpueff.store.database import Database

# A job of under three seconds can end before its recorder is up.
_SILENT_NODES = """
WITH recent AS (SELECT * FROM stored_run WHERE end > ?),
heard AS (
    SELECT cluster, node, max(end) AS end FROM recent CROSS JOIN stored_gpu ON run_id = id
    GROUP BY cluster, node
)
SELECT node, max(recent.end), start, job_id, problem
FROM recent CROSS JOIN silent_node ON run_id = id LEFT JOIN heard USING (cluster, node)
WHERE recent.end > ifnull(heard.end, 0) AND state IS NOT 'NODE_FAIL'
    AND (problem IS NULL OR elapsed_s >= 3)
GROUP BY cluster, node ORDER BY node
"""


def silent_nodes(db: Database, since: float) -> list[sqlite3.Row]:
    """Each node whose latest run has no record, with that run's start, job_id and problem."""
    return db.execute(_SILENT_NODES, (since,)).fetchall()


def first_measured_start(db: Database) -> int | None:
    query = "SELECT start FROM stored_run WHERE id = (SELECT min(run_id) FROM stored_gpu)"
    row = db.execute(query).fetchone()
    return None if row is None else int(row[0])
