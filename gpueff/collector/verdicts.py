"""Keeps the cache of verdicts current."""

import itertools
import math
import sys
import time
from collections.abc import Iterable, Iterator

from gpueff.collector.judging import Judge
from gpueff.settings.load import Settings
from gpueff.store import verdicts as cache
from gpueff.store.database import Database, transaction
from gpueff.store.recompute import recompute
from gpueff.store.totals import COPY, Period, copy_period

_RUNS_PER_SAVE = 500
_RUNS_WORTH_PROGRESS = 2000
_MAX_RUNS_PER_PASS = 20_000
# Judging an array anew for each task would be quadratic. A wait that grows with the array keeps
# that work to a fixed, small share of the time.
_ARRAY_WAIT_S_PER_TASK = 6.0
_MAX_ARRAY_TASKS_PER_PASS = 10_000


def refresh_verdicts(
    db: Database, settings: Settings, start: float = 0, end: float = math.inf
) -> None:
    """Gives each run that ended in the period a current row in the view `verdict`."""
    recompute(db, start=start, end=end)
    judge = Judge(db, settings, adopt=True)
    if not judge.lacks_inventory:
        _save_in_cache(db, judge, _due(db, cache.CACHE, judge, start, end))


def judged_period(
    db: Database,
    settings: Settings,
    start: int,
    end: int,
    by: str = "user",
    cluster: str | None = None,
) -> Period:
    """Copies a report's runs, and judges in the copy what the cache lacks."""
    judge = Judge(db, settings, adopt=False)
    period = copy_period(db, start, end, by, cluster, judge.generation)
    if not period.week_edges:
        return period
    for batch in _due(db, COPY, judge, 0, math.inf):
        judgements = judge.judgements(batch)
        db.execute("BEGIN")  # Deferred, so that only the temporary table is locked.
        with db:
            cache.save_judgements(db, COPY, judgements)
    return period


def refresh_briefly(db: Database, settings: Settings, budget_s: float, now: float) -> None:
    """Judges what the time allows, newest first. The next pass goes on from there."""
    deadline = time.monotonic() + budget_s
    judge = Judge(db, settings, adopt=True)
    if judge.lacks_inventory:
        return

    def in_time(batches: Iterable[cache.Batch]) -> Iterator[cache.Batch]:
        return itertools.takewhile(lambda _: time.monotonic() < deadline, batches)

    _save_in_cache(db, judge, in_time(cache.due_first(db, judge.generation, _MAX_RUNS_PER_PASS)))
    arrays = cache.quiet_arrays(db, now, _ARRAY_WAIT_S_PER_TASK, _MAX_ARRAY_TASKS_PER_PASS)
    _save_in_cache(db, judge, in_time(arrays))


def _save_in_cache(db: Database, judge: Judge, batches: Iterable[cache.Batch]) -> None:
    """Judges outside any transaction; what changed meanwhile is not saved, and stays due."""
    ready: list[tuple[cache.Batch, object, list[cache.Judgement]]] = []

    def save() -> None:
        with transaction(db):
            for batch, stamp, judgements in ready:
                if cache.stamp(db, batch) == stamp:
                    cache.save_judgements(db, cache.CACHE, judgements)
        ready.clear()

    for batch in batches:
        ready.append((batch, cache.stamp(db, batch), judge.judgements(batch)))
        if sum(len(judgements) for *_, judgements in ready) >= _RUNS_PER_SAVE:
            save()
    if ready:
        save()


def _due(db: Database, table: str, judge: Judge, start: float, end: float) -> Iterator[cache.Batch]:
    batches = cache.due_in_period(db, table, judge.generation, start, end)
    total = sum(batch.size for batch in batches)
    if total < _RUNS_WORTH_PROGRESS or not sys.stderr.isatty():
        yield from batches
        return
    from rich.console import Console  # rich is slow to load, and most passes show nothing.
    from rich.progress import Progress

    line = "Judging runs: {task.completed:,} of {task.total:,}"
    with Progress(line, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=total)
        for batch in batches:
            yield batch
            progress.advance(task, batch.size)
