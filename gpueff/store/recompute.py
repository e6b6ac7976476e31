"""Computes anew, after an upgrade, the figures that an earlier release stored."""

import math
import time

from gpueff.store import comments
from gpueff.store.database import Database, transaction
from gpueff.store.runs import save_run, select_runs

_RUNS_PER_SAVE = 200


def recompute(
    db: Database, budget_s: float = math.inf, start: float = 0, end: float = math.inf
) -> None:
    """Saves the period's outdated runs anew, newest first. Verdict and comment become due."""
    deadline, below = time.monotonic() + budget_s, math.inf
    due = f"""id IN (SELECT run_id FROM due_figures CROSS JOIN stored_run ON id = run_id
        WHERE run_id < ? AND end >= ? AND end < ? ORDER BY run_id DESC LIMIT {_RUNS_PER_SAVE})"""
    while db.execute("SELECT 1 FROM due_figures").fetchone():
        with transaction(db):
            runs = dict(select_runs(db, due, (below, start, end)))
            for run_id, run in runs.items():
                save_run(db, run)
                comments.mark_due_if_recent(db, run_id, run)
        if not runs or time.monotonic() > deadline:
            return
        below = min(runs)
