"""Turns stored runs into rows for the cache of verdicts."""

import hashlib
from collections.abc import Iterator

from reports.advice.findings import Verdict
from reports.site.hours import gpu_hours
from reports.site.voids import covering
from slurm_hooks import __version__
from slurm_hooks.config.settings import Settings
from slurm_hooks.records.run import Run
from slurm_hooks.store import verdicts as cache
from slurm_hooks.store.database import Database
from slurm_hooks.store.verdicts import Batch, Judgement
from slurm_hooks.store.voids import load_voids


class Judge:
    """The present rules. With `adopt`, they become the cache's, and outdate any others."""

    def __init__(self, db: Database, settings: Settings, adopt: bool) -> None:
        from reports.inventory.published import load_inventory

        self._db, self._settings = db, settings
        self.inventories = {name: load_inventory(settings, name) for name in cache.clusters(db)}
        facts = (__version__, settings.advice, settings.site)
        fingerprint = hashlib.sha256(repr(facts).encode()).hexdigest()
        self.generation = cache.generation_of(db, fingerprint, adopt)

    def judgements(self, batch: Batch) -> list[Judgement]:
        """A task outside its array's batch gets its hours, and its verdict stays due."""
        from reports.advice.judge import judge, judge_together

        rows: list[Judgement] = []
        runs = self._unvoided(batch, rows)
        if not batch.is_array:
            for row, run in runs:
                if run.job.is_array_task:
                    row.generation = cache.VERDICT_DUE
                else:
                    _apply(judge(run, self.inventories[run.job.cluster], self._settings), [row])
        elif tasks := [run for _, run in runs]:
            inventory = self.inventories[tasks[0].job.cluster]
            verdict = judge_together(tasks, inventory, self._settings)
            _apply(verdict, [row for row in rows if row.void_id is None])
        return rows

    def _unvoided(self, batch: Batch, rows: list[Judgement]) -> Iterator[tuple[Judgement, Run]]:
        """Adds a row with its hours for every run, and yields those that are to be judged."""
        voids = load_voids(self._db)
        for run_id, run in cache.runs_of(self._db, batch):
            hours = gpu_hours(run, self.inventories[run.job.cluster])
            void = covering(voids, run)
            figures = (hours.label, hours.card_share, hours.allocated, hours.used, hours.idle)
            rows.append(Judgement(run_id, self.generation, *figures, void and void.id))
            if void is None:
                yield rows[-1], run


def _apply(verdict: Verdict, rows: list[Judgement]) -> None:
    """Each run bears the waste in proportion to its idle hours."""
    idle = sum(row.idle_gpu_hours or 0 for row in rows)
    wasted_share = min(1.0, verdict.wasted_gpu_hours / idle) if idle else 0.0
    target = next((finding.target for finding in verdict.findings if finding.target), None)
    for row in rows:
        row.code = verdict.findings[0].code if verdict.findings else None
        row.wasted_gpu_hours = wasted_share * (row.idle_gpu_hours or 0)
        row.target = target
