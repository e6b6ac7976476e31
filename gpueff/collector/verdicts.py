"""Judges stored runs, and keeps the cache of their verdicts current."""

import itertools
import math
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace

from gpueff import __version__
from gpueff.advice.findings import Verdict
from gpueff.advice.judge import judge_together, smallest_slice
from gpueff.advice.workload import InWorkload
from gpueff.inventory.fingerprint import fingerprint
from gpueff.inventory.hours import gpu_hours, held_card
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import known_inventory, load_inventory
from gpueff.model.job import Job
from gpueff.model.run import KeptVerdict, Run
from gpueff.model.scope import WHOLE_SITE, Scope
from gpueff.model.void import covering
from gpueff.model.workload import Workload, workload_of
from gpueff.settings.load import Settings
from gpueff.spool.workloads import read_history
from gpueff.store import verdicts as cache
from gpueff.store.database import Database, deferred_transaction, transaction
from gpueff.store.recompute import recompute
from gpueff.store.runs import clusters
from gpueff.store.totals import COPY, Period, copy_period
from gpueff.store.verdicts import Batch, Judgement
from gpueff.store.voids import load_voids

_RUNS_PER_SAVE = 500
_RUNS_WORTH_PROGRESS = 2000
_MAX_RUNS_PER_PASS = 20_000
# Judging an array anew for each task would be quadratic. A wait that grows with the array keeps
# that work to a fixed, small share of the time.
_ARRAY_WAIT_S_PER_TASK = 6.0
_MAX_ARRAY_TASKS_PER_PASS = 10_000
_SMALL_ARRAY_TASKS = 100
_UNINFORMED = " without inventory"
# Findings that leave it open which GPU a run needs.
_SIZE_NEUTRAL = ("idle-start", "idle-tail", "stalls", "excess-cpu-ram")


class Judge:
    """The present rules. With `adopt`, they become the cache's, and outdate any others."""

    def __init__(self, db: Database, settings: Settings, adopt: bool) -> None:
        self._db, self._settings = db, settings
        known = {name: known_inventory(settings, name, db) for name in clusters(db)}
        self.inventories = {name: found or Inventory(name) for name, found in known.items()}
        facts = [fingerprint(inventory, settings) for inventory in self.inventories.values()]
        is_informed = bool(known) and None not in known.values()
        rules = " ".join([__version__, *facts]) + ("" if is_informed else _UNINFORMED)
        cached = cache.rules_fingerprint(db)
        # Verdicts that knew the site's GPUs are not traded for ones that do not.
        self.lacks_inventory = not is_informed and cached != "" and not cached.endswith(_UNINFORMED)
        self.generation = cache.generation_of(db, cached if self.lacks_inventory else rules, adopt)

    def judgements(self, batch: Batch) -> list[Judgement]:
        """A row for each run. A task outside its array's batch gets only its hours."""
        rows: list[Judgement] = []
        kept: list[Judgement] = []
        runs = self._to_judge(batch, rows, kept)
        if batch.array_cluster is not None:
            if first := next(runs, None):
                peers = self._peers_of(first[1].job)
                tasks = (self._with_slice(*each, peers) for each in itertools.chain([first], runs))
                verdict = self._judge(tasks, first[1].job.cluster, peers)
                _apply(verdict, [row for row in rows if row.void_id is None])
            return rows + kept
        known: dict[Workload | None, InWorkload | None] = {}
        for row, run in runs:
            if run.job.is_array_task:
                row.generation = cache.VERDICT_DUE
                continue
            if (workload := workload_of(run.job)) not in known:
                known[workload] = self._peers_of(run.job)
            verdict = self._judge([run], run.job.cluster, known[workload])
            if _may_move(verdict):
                self._with_slice(row, run, known[workload])
            _apply(verdict, [row])
        return rows + kept

    def _judge(self, runs: Iterable[Run], cluster: str, peers: InWorkload | None) -> Verdict:
        if peers:
            return peers.judge_together(runs)
        return judge_together(runs, self.inventory(cluster), self._settings)

    def _peers_of(self, job: Job) -> InWorkload | None:
        """What judges runs in the light of the job's workload, if that has a history."""
        settings, inventory = self._settings, self.inventory(job.cluster)
        workload = workload_of(job)
        if workload and (
            history := read_history(settings, job.cluster, job.uid or 0, workload.key)
        ):
            return InWorkload(history, inventory, settings)
        return None

    def inventory(self, cluster: str) -> Inventory:
        """The cluster's inventory, even if its first run was stored while this judged."""
        return self.inventories.get(cluster) or load_inventory(self._settings, cluster)

    def _to_judge(
        self, batch: Batch, rows: list[Judgement], kept: list[Judgement]
    ) -> Iterator[tuple[Judgement, Run]]:
        """Yields the runs that are to be judged. Every run gets a row with its hours, in a list."""
        voids = load_voids(self._db)
        for run_id, run in cache.runs_of(self._db, batch):
            inventory = self.inventory(run.job.cluster)
            hours, void = gpu_hours(run, inventory), covering(voids, run)
            figures = (hours.label, hours.card_share, hours.allocated, hours.used, hours.idle)
            rows.append(Judgement(run_id, self.generation, *figures, void.id if void else None))
            rows[-1].gpu_card = held_card(run, inventory)
            if void is None and run.kept_verdict:
                kept.append(_with_kept_verdict(rows.pop(), run.kept_verdict))
            elif void is None and batch.array_cluster is not None and not run.is_recorded:
                # As in its user's report, an array is judged by the tasks that have a record.
                kept.append(rows.pop())
                _apply(self._judge([run], run.job.cluster, None), kept[-1:])
            elif void is None:
                yield rows[-1], run

    def _with_slice(self, row: Judgement, run: Run, peers: InWorkload | None) -> Run:
        """The run. If it held one whole card, this notes the slice that suits it and its peers."""
        if run.figures.gpu_count == 1 and row.card_share == 1 and row.allocated_gpu_hours:
            found = smallest_slice(run, self._settings, peers.needs_beside if peers else None)
            if found is None:
                return run
            part, slowdown = found
            if 100 * (1 - part.card_share * slowdown) >= self._settings.advice.min_freed_pct:
                row.slice, row.slice_hours = part.profile, row.allocated_gpu_hours * slowdown
        return run


def _with_kept_verdict(row: Judgement, verdict: KeptVerdict) -> Judgement:
    figures = asdict(verdict)
    if figures.pop("is_voided"):
        return replace(row, void_id=0)  # The void itself went with its user.
    return replace(row, **figures)


def _may_move(verdict: Verdict) -> bool:
    """Whether a slice would be advised if one fitted, also at a site that offers none."""
    # One busy thread does not prove that a job is bound by its input.
    return verdict.is_underused or all(
        each.code in _SIZE_NEUTRAL or each.details.get("one_thread") for each in verdict.findings
    )


def _apply(verdict: Verdict, rows: list[Judgement]) -> None:
    """Fills in the verdict, with its waste and its freeable hours shared out among the runs."""
    idle = [row.idle_gpu_hours or 0 for row in rows]
    allocated = [row.allocated_gpu_hours or 0 for row in rows]
    # A slice without utilization can still be seen to have had no process.
    wasted = _shared_out(verdict.wasted_gpu_hours, idle if any(idle) else allocated)
    # Idle hours that the advice frees must fall on the same runs, or mail would count them twice.
    overlap = _shared_out(verdict.freeable_gpu_hours, wasted)
    rest = [whole - part for whole, part in zip(allocated, overlap, strict=True)]
    beyond = _shared_out(max(0.0, verdict.freeable_gpu_hours - verdict.wasted_gpu_hours), rest)
    for index, row in enumerate(rows):
        row.code = verdict.leading_code
        row.wasted_gpu_hours = wasted[index]
        row.freeable_gpu_hours = overlap[index] + beyond[index]
        row.target = verdict.advised_gpu.label if verdict.advised_gpu else None
        if not _may_move(verdict):
            row.slice = row.slice_hours = None


def _shared_out(total: float, limits: list[float]) -> list[float]:
    """Parts of the total in proportion to the limits, and none above its own."""
    share = min(1.0, total / sum(limits)) if any(limits) else 0.0
    return [share * limit for limit in limits]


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
    scope: Scope = WHOLE_SITE,
) -> Period:
    """Copies a report's runs, and judges in the copy what the cache lacks."""
    judge = Judge(db, settings, adopt=False)
    period = copy_period(
        db, start, end, by, cluster, judge.generation, with_imported=True, scope=scope
    )
    if not period.week_edges:
        return period
    for batch in _due(db, COPY, judge, 0, math.inf):
        judgements = judge.judgements(batch)
        with deferred_transaction(db):
            cache.save_judgements(db, COPY, judgements)
    return period


def refresh_briefly(db: Database, settings: Settings, budget_s: float, now: float) -> None:
    """Judges what the time allows, newest first. The next pass goes on from there."""
    deadline = time.monotonic() + budget_s
    judge = Judge(db, settings, adopt=True)
    if judge.lacks_inventory:
        return

    def in_time(batches: Iterable[Batch]) -> Iterator[Batch]:
        return itertools.takewhile(lambda _: time.monotonic() < deadline, batches)

    _save_in_cache(db, judge, in_time(cache.due_first(db, judge.generation, _MAX_RUNS_PER_PASS)))
    arrays = cache.quiet_arrays(db, now, _ARRAY_WAIT_S_PER_TASK, _MAX_ARRAY_TASKS_PER_PASS)
    _save_in_cache(db, judge, in_time(arrays))


def refresh_small_arrays(db: Database, settings: Settings, budget_s: float) -> None:
    """Judges these without waiting for more tasks, since a report on a login node cannot."""
    deadline = time.monotonic() + budget_s
    arrays = cache.quiet_arrays(db, math.inf, 0, _SMALL_ARRAY_TASKS)
    if arrays and not (judge := Judge(db, settings, adopt=True)).lacks_inventory:
        in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, arrays)
        _save_in_cache(db, judge, in_time)


def _save_in_cache(db: Database, judge: Judge, batches: Iterable[Batch]) -> None:
    """Judges outside any transaction; what changed meanwhile is not saved, and stays due."""
    ready: list[tuple[Batch, object, list[Judgement]]] = []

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


def _due(db: Database, table: str, judge: Judge, start: float, end: float) -> Iterator[Batch]:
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
