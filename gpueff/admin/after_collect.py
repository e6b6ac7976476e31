"""What follows each pass of the collector."""

import time

from gpueff.collector.verdicts import refresh_briefly
from gpueff.reports.site.metrics import write_metrics_if_due
from gpueff.settings.load import Settings
from gpueff.store.database import Database, is_catching_up

JUDGING_BUDGET_S = 3.0


def after_collect(settings: Settings, db: Database) -> None:
    now = time.time()
    refresh_briefly(db, settings, JUDGING_BUDGET_S, now)
    if not is_catching_up(db):
        write_metrics_if_due(db, settings, now)
