"""What follows each pass of the collector."""

import time

from reports.site.metrics import write_metrics_if_due
from reports.site.verdicts import refresh_briefly
from slurm_hooks.config.settings import Settings
from slurm_hooks.store.database import Database, is_catching_up

JUDGING_BUDGET_S = 3.0


def after_collect(settings: Settings, db: Database) -> None:
    now = time.time()
    refresh_briefly(db, settings, JUDGING_BUDGET_S, now)
    if not is_catching_up(db):
        write_metrics_if_due(db, settings, now)
