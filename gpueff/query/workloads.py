"""Finds users' workloads and judges them: from the history files, and from sacct what they lack."""

import contextlib
import os
import pwd
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from gpueff.advice.briefs import recent
from gpueff.advice.findings import Verdict
from gpueff.advice.workload import judge_workload
from gpueff.base.log import warn
from gpueff.base.people import user_name
from gpueff.inventory.model import Inventory
from gpueff.model.history import History, empty_history
from gpueff.model.run import Run
from gpueff.model.tombstone import NO_UID
from gpueff.model.workload import Workload, workload_of
from gpueff.query.histories import (
    MAX_UNCOLLECTED,
    Histories,
    RunId,
    keep_own_history,
    own_history,
    run_id,
    unknown_to,
)
from gpueff.query.own_runs import OwnRuns
from gpueff.settings.load import Settings
from gpueff.slurm import accounting
from gpueff.slurm.cluster import local_cluster
from gpueff.slurm.command import SlurmError
from gpueff.slurm.sacct import Row
from gpueff.spool.own import OwnDirectory
from gpueff.spool.workloads import all_histories, read_history, user_histories

_LATE_S = 3600  # A run can reach accounting after one that ended later.

Unjudged = tuple[History, list[Row]]  # A workload as it is stored, and runs that it may lack.


@dataclass
class JudgedWorkload:
    history: History
    runs: list[Run]  # The recent ones, which the verdict is of; oldest first.
    verdict: Verdict
    inventory: Inventory
    job_ids: list[str] = field(default_factory=list)  # Also of runs that the history has dropped.


def workload_for(settings: Settings, uid: int, cluster: str, key: str) -> JudgedWorkload | None:
    """One workload as it stands now; None if it has no run with figures."""
    published, now = read_history(settings, cluster, uid, key), time.time()
    stored, late_s = (published, 0) if published else (own_history(uid, key), _LATE_S)
    start = now - settings.advice.workload_days * 86400
    since = max([start, *(brief.end - late_s for brief in stored.runs)]) if stored else start
    elsewhere = None if cluster == local_cluster(settings.slurm) else cluster
    try:
        rows = accounting.rows_in_period(settings.slurm, since, now, elsewhere, [user_name(uid)])
    except SlurmError:
        rows = OwnRuns(settings).rows_since(start, cluster) if uid == os.getuid() else []
        if stored is None and not rows:
            raise
    its_rows = _by_workload(rows)[key]
    history = stored or _begun(its_rows)
    chosen = [(history, its_rows)] if history else []
    return next(judged_workloads(settings, chosen, elsewhere, keeps=published is None), None)


def find_workloads(
    settings: Settings,
    users: Sequence[str],
    start: float,
    end: float,
    cluster: str | None = None,
    wanted: Callable[[str, int, Workload], bool] = lambda *_: True,
) -> Iterator[JudgedWorkload]:
    """The workloads with runs in the period, each as it stood at the period's end.

    Without users, they are everyone's. `wanted` is asked with cluster, uid and workload.
    """
    rows, failure = [], None
    try:
        rows = accounting.rows_in_period(settings.slurm, start, end, cluster, users)
    except SlurmError as error:
        failure = error
        if not users or user_name(os.getuid()) in users:
            rows = own_rows(settings, start, end, cluster)
    found = unjudged_workloads(settings, users, rows, start, end, cluster)
    if failure and not (found or rows):
        raise failure
    if failure:
        warn(f"{failure}; the latest runs may be missing")
    chosen = [(h, own) for h, own in found if wanted(h.cluster, h.uid, h.workload)]
    return judged_workloads(settings, chosen, cluster)


def own_rows(settings: Settings, start: float, end: float, cluster: str | None) -> list[Row]:
    """The runs that the reader recorded in the period, for where sacct does not list it."""
    rows = OwnRuns(settings).rows_since(start, cluster)
    return [row for row in rows if (row.job.start or 0) <= end]


def unjudged_workloads(
    settings: Settings,
    users: Sequence[str],
    rows: list[Row],
    start: float,
    end: float,
    cluster: str | None,
) -> list[Unjudged]:
    """The workloads that are stored for the period, or that have a run among these rows."""
    stored = {
        history.workload.key: _within(history, start, end)
        for history in _stored(settings, users, rows, start, cluster)
    }
    # A run that was stored without its script went by its name, and stays there.
    homes = {(h.cluster, *run_id(brief)): key for key, h in stored.items() for brief in h.runs}
    rows_of = _by_workload(
        [row for row in rows if (row.job.cluster, *run_id(row.job)) not in homes]
    )
    found = ((stored.get(key) or _begun(rows_of[key]), rows_of[key]) for key in {*stored, *rows_of})
    return [(history, own) for history, own in found if history]


def _stored(
    settings: Settings, users: Sequence[str], rows: list[Row], since: float, cluster: str | None
) -> list[History]:
    clusters = {row.job.cluster for row in rows} | set((cluster or "").lower().split(","))
    clusters |= set() if cluster else {local_cluster(settings.slurm) or ""}
    uids = {row.job.uid for row in rows if row.job.uid is not None}
    for user in users:
        with contextlib.suppress(KeyError, ValueError):
            uids.add(int(user) if user.isdecimal() else pwd.getpwnam(user).pw_uid)
    found = [] if users else list(all_histories(settings, since=since))
    found = [history for history in found if history.uid != NO_UID]
    for uid in uids - {history.uid for history in found}:
        found += user_histories(settings, uid, since=since)
    if os.getuid() in uids:
        keys = {history.workload.key for history in found}
        own = (each for each in OwnDirectory().histories() if each.uid == os.getuid())
        found += [each for each in own if each.workload.key not in keys]
    is_any = "all" in clusters or clusters == {""}
    return [history for history in found if is_any or history.cluster in clusters]


def _within(history: History, start: float, end: float) -> History:
    """The history less the runs outside the period, and the sums of days not wholly in it."""
    runs = [brief for brief in history.runs if brief.end >= start and brief.start <= end]
    advice = [each for each in history.advice if each.time <= end]
    if history.summed_until and not start <= history.summed_until[0] <= end:
        return replace(history, runs=runs, advice=advice, days={}, summed_until=[])
    days = {day: use for day, use in history.days.items() if int(day) >= start}
    return replace(history, runs=runs, advice=advice, days=days)


def _by_workload(rows: list[Row]) -> dict[str, list[Row]]:
    """The ended runs by their workload's key, oldest first."""
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.job.end or 0):
        if row.job.start and row.job.end and (workload := workload_of(row.job)):
            found[workload.key].append(row)
    return found


def _begun(rows: list[Row]) -> History | None:
    """A history without runs for the rows' workload."""
    workload = workload_of(rows[-1].job) if rows else None
    return empty_history(rows[-1].job, workload) if workload else None


def judged_workloads(
    settings: Settings,
    chosen: list[Unjudged],
    cluster: str | None,
    keeps: bool = False,
) -> Iterator[JudgedWorkload]:
    """Each workload with its rows' runs added, one at a time so that memory stays small.

    With `keeps`, no run is missing from them, so that the reader's own can be saved.
    """
    histories = Histories(settings)
    uncollected = [_uncollected(history, rows) for history, rows in chosen]
    latest = [row for rows in uncollected for row in rows[-settings.advice.workload_runs :]]
    full = _with_steps(settings, latest, cluster)
    for (stored, rows), new_rows in zip(chosen, uncollected, strict=True):
        histories.forget()
        new = histories.sources.runs([full.get(run_id(row.job), row) for row in new_rows])
        for run in new:
            run.job.workload = stored.workload  # One that was stored long ago does not know it.
        history = histories.without_voided(histories.advanced(stored, new))
        if keeps:
            keep_own_history(history, new)
        if history.runs:
            loaded = (histories.load(history, brief) for brief in recent(history, settings))
            runs, inventory = list(filter(None, loaded)), histories.inventory(history.cluster)
            verdict = judge_workload(history, runs, inventory, settings)
            yield JudgedWorkload(history, runs, verdict, inventory, _job_ids(history, rows))


def _uncollected(history: History, rows: list[Row]) -> list[Row]:
    unknown = set(map(run_id, unknown_to(history, (row.job for row in rows))))
    return [row for row in rows if run_id(row.job) in unknown][-MAX_UNCOLLECTED:]


def _with_steps(settings: Settings, rows: list[Row], cluster: str | None) -> dict[RunId, Row]:
    """The GPU jobs' rows with RAM and failed steps, which advice needs and a period's rows lack."""
    ids = [row.job.job_id for row in rows if row.job.gpu_count or row.job.gpu_shares or row.comment]
    try:
        full = accounting.rows_for_ids(settings.slurm, ids, cluster)
    except SlurmError:
        return {}
    return {run_id(row.job): row for row in full}


def _job_ids(history: History, rows: list[Row]) -> list[str]:
    starts = {r.job.job_id: r.job.start for r in rows if r.job.gpu_count or r.job.gpu_shares}
    starts |= {brief.job_id: brief.start for brief in history.runs}
    return sorted(starts, key=lambda job_id: (starts[job_id], len(job_id), job_id))
