"""Stores what admins have voided."""

from dataclasses import asdict

from slurm_hooks.records.void import Void
from slurm_hooks.store.database import Database, put


def load_voids(db: Database) -> list[Void]:
    return [
        Void(**{**row, "nodes": row["nodes"] and row["nodes"].split(",")})
        for row in db.execute("SELECT * FROM void ORDER BY id").fetchall()
    ]


def add_void(db: Database, void: Void) -> int:
    """Call it, like `remove_void`, inside a transaction."""
    _outdate(db, void)
    return put(db, "void", {**asdict(void), "nodes": void.nodes and ",".join(void.nodes)})


def remove_void(db: Database, void: Void) -> None:
    _outdate(db, void)
    db.execute("DELETE FROM void WHERE id = ?", (void.id,))


def _outdate(db: Database, void: Void) -> None:
    """Makes due each run that the void may cover, and the other tasks of its array."""
    if void.nodes is None:
        condition = "base_id = CAST(:job_id AS INTEGER)"
    else:
        db.create_function("is_voided_node", 1, set(void.nodes).__contains__)
        condition = """EXISTS (SELECT 1 FROM stored_gpu WHERE run_id = id AND is_voided_node(node))
            OR EXISTS (SELECT 1 FROM silent_node WHERE run_id = id AND is_voided_node(node))"""
    runs = f"FROM stored_run WHERE end > :start AND start < :end AND ({condition})"
    db.execute(
        f"""UPDATE judgement SET generation = 0
        WHERE array_id IN (SELECT base_id {runs}) AND array_id IS NOT NULL AND generation > 0""",
        asdict(void),
    )
    db.execute(
        f"UPDATE judgement SET generation = -1 WHERE run_id IN (SELECT id {runs})", asdict(void)
    )
