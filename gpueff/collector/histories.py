"""Takes stored runs into their workloads' histories, and keeps the notes for sbatch current.

Files are written before the database hears of it, so a pass that is killed is simply repeated.
"""

import json
import sqlite3
import time
from collections import deque
from collections.abc import Callable

from gpueff.advice.briefs import recent
from gpueff.advice.findings import Verdict
from gpueff.advice.history import advance, without
from gpueff.advice.judge import totals_of
from gpueff.advice.workload import InWorkload, judge_workload
from gpueff.base.errors import GpueffError, cause_of, is_expected
from gpueff.base.log import failure_facts, log
from gpueff.collector.account_copies import accounts_of, share_history
from gpueff.collector.pruning import histories_since, limit_histories
from gpueff.collector.verdicts import Judge
from gpueff.inventory.catalog import slices_of
from gpueff.inventory.model import Inventory
from gpueff.model.history import History, RunBrief, empty_history
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.model.void import covering
from gpueff.model.workload import workload_of
from gpueff.settings.load import Settings
from gpueff.spool.workloads import intact_history, remove_history, write_history, write_note
from gpueff.store import workloads as store
from gpueff.store.database import Database, is_catching_up, transaction
from gpueff.store.runs import load_brief
from gpueff.store.voids import load_voids

_RUNS_AT_ONCE = 500
_WORKLOADS_PER_SAVE = 100

MakeNote = Callable[[History, Verdict, Settings], bytes | None]


def advance_histories(
    db: Database, settings: Settings, make_note: MakeNote, budget_s: float, now: float
) -> None:
    """Brings as many histories up to date as the time allows. The next pass goes on from there."""
    if is_catching_up(db):  # Advice must not be weighed against half of the runs.
        return
    judge = Judge(db, settings, adopt=True)
    if not judge.lacks_inventory:
        _Keeper(db, settings, judge, make_note, now).run(time.monotonic() + budget_s)


class _Keeper:
    def __init__(
        self, db: Database, settings: Settings, judge: Judge, make_note: MakeNote, now: float
    ) -> None:
        self._db, self._settings, self._judge, self._make_note = db, settings, judge, make_note
        self._since = histories_since(settings, now)
        self._written: list[tuple[store.State, list[int]]] = []
        self._users_with_new: set[int] = set()

    def run(self, deadline: float) -> None:
        db, problems = self._db, []
        store.drop_due_before(db, self._since)
        outdated = store.outdated_keys(db, self._judge.generation, self._since)
        keys = deque(dict.fromkeys([*store.due_keys(db), *outdated]))
        while keys:
            key = keys.popleft()
            due = store.due_runs(db, key, _RUNS_AT_ONCE)
            try:
                self._update(key, due)
            except sqlite3.Error:
                raise
            except Exception as error:  # One workload must not hold up all the others.
                if not is_expected(error):
                    log("error", "history not updated", **failure_facts(error))
                problems.append(f"workload {key} cannot be updated yet ({cause_of(error)})")
            else:
                if due.has_more:
                    keys.append(key)
            if due.has_more or len(self._written) >= _WORKLOADS_PER_SAVE:
                self._settle()
            if time.monotonic() > deadline:
                break
        self._settle()
        for uid in self._users_with_new:
            limit_histories(self._settings, db, uid)
        if problems:
            raise GpueffError(problems[0])

    def _update(self, key: str, due: store.Due) -> None:
        db, settings, runs = self._db, self._settings, due.runs
        history = intact_history(settings, store.owner(db, key), key)
        if history is None:  # New, pruned or damaged. Its earlier runs still count.
            runs = store.earlier_runs(db, key, self._since, _RUNS_AT_ONCE) + runs
            if not runs:
                store.forget(db, [key])
                return
            history = _empty_history(runs[-1].job)
            self._users_with_new.add(history.uid)
        former = accounts_of(history) if history.advice else set()
        history, verdict, fitting = self._advanced(history, runs)
        if history.runs or history.advice:
            write_history(settings, history)
            write_note(settings, history, self._make_note(history, verdict, settings))
        else:
            remove_history(settings, history.uid, key)
        if history.advice or former:
            share_history(settings, history, former)
        last_end = max((brief.end for brief in history.runs), default=0)
        state = store.State(key, last_end, self._judge.generation, _gist(history, verdict, fitting))
        self._written.append((state, due.ids))

    def _advanced(self, history: History, runs: list[Run]) -> tuple[History, Verdict, int]:
        """The history with these runs but the voided, its verdict, and how many slices it fits."""
        settings, inventory = self._settings, self._judge.inventory(history.cluster)
        voids = load_voids(self._db)  # After the runs were read, so a later void leaves them due.
        voided = {_start(run.job) for run in runs if covering(voids, run)}
        counted = [run for run in runs if _start(run.job) not in voided]
        at_hand: dict[tuple[int, int], Run | None] = {_start(run.job): run for run in counted}

        def load(brief: RunBrief) -> Run | None:
            if (start := _start(brief)) not in at_hand:
                at_hand[start] = load_brief(self._db, history.cluster, brief)
            return at_hand[start]

        if voided:
            history = without(history, voided, settings)
        history = advance(history, counted, load, inventory, settings)
        judged = [run for run in map(load, recent(history, settings)) if run]
        verdict = judge_workload(history, judged, inventory, settings)
        return history, verdict, _fitting_slices(history, judged, inventory, settings)

    def _settle(self) -> None:
        if self._written:
            with transaction(self._db):
                for state, due_ids in self._written:
                    store.settle(self._db, state, due_ids)
            self._written.clear()


def _start(run: Job | RunBrief) -> tuple[int, int]:
    return run.job_id_raw, run.start or 0


def _empty_history(job: Job) -> History:
    workload = workload_of(job)
    if workload is None or job.uid is None:
        raise GpueffError(f"job {job.job_id} is no longer of any workload")
    return empty_history(job, workload)


def _fitting_slices(
    history: History, runs: list[Run], inventory: Inventory, settings: Settings
) -> int:
    """How many of its card's MIG profiles the workload fits, offered at the site or not."""
    totals = totals_of(runs[-1:], inventory, settings)
    if totals is None:
        return 0
    needs = InWorkload(history, inventory, settings).needs_beside(totals)
    return sum(needs.fit(part, settings.advice) for part in slices_of(totals.hardware))


def _gist(history: History, verdict: Verdict, fitting_slices: int) -> str:
    """What of a workload's verdict bears on its runs'. Each change has them all judged anew."""
    gpu = verdict.advised_gpu
    return json.dumps(
        [
            verdict.main_code == "too-little-data",
            verdict.wasted_gpu_hours > 0,
            verdict.freeable_gpu_hours > 0,
            gpu.label if gpu else None,
            fitting_slices,
            [advice.options for advice in history.advice if advice.status == "withdrawn"],
        ]
    )
