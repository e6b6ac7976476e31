"""Stores what admins have voided."""

from dataclasses import asdict

from gpueff.model.void import Void
from gpueff.store.database import Database, put
from gpueff.store.verdicts import HOURS_DUE, VERDICT_DUE


def load_voids(db: Database) -> list[Void]:
    return [
        Void(**{**row, "nodes": row["nodes"] and row["nodes"].split(",")})
        for row in db.execute("SELECT * FROM void ORDER BY id").fetchall()
    ]


def add_void(db: Database, void: Void) -> int:
    """Sets its id, and counts the stored runs that it covers. Call it inside a transaction."""
    void.id = put(db, "void", {**asdict(void), "nodes": void.nodes and ",".join(void.nodes)})
    return _outdate(db, void)


def remove_void(db: Database, void: Void) -> None:
    _outdate(db, void)
    db.execute("DELETE FROM void WHERE id = ?", (void.id,))


def _outdate(db: Database, void: Void) -> int:
    """Makes due each run that the void covers, and the other tasks of its array."""
    if void.nodes is None:
        condition = """base_id = CAST(:job_id AS INTEGER) AND uid IS :uid
            AND :job_id IN (job_id, CAST(base_id AS TEXT))"""
    else:
        db.create_function("is_voided_node", 1, set(void.nodes).__contains__)
        condition = """EXISTS (SELECT 1 FROM stored_gpu WHERE run_id = id AND is_voided_node(node))
            OR EXISTS (SELECT 1 FROM silent_node WHERE run_id = id AND is_voided_node(node))"""
    runs = f"""FROM stored_run WHERE ({condition})
        AND end > :start AND start < :end AND cluster = coalesce(:cluster, cluster)"""
    db.execute(
        f"""UPDATE judgement SET generation = {VERDICT_DUE}
        WHERE array_id IN (SELECT base_id {runs}) AND array_id IS NOT NULL AND generation > 0""",
        asdict(void),
    )
    statement = f"UPDATE judgement SET generation = {HOURS_DUE} WHERE run_id IN (SELECT id {runs})"
    return db.execute(statement, asdict(void)).rowcount
