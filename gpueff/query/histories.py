"""Brings a workload's history up to date for a reader, and loads the runs that it has in brief."""

import contextlib
import functools
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpueff.advice.briefs import recent
from gpueff.advice.history import advance, without
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import load_inventory
from gpueff.model.history import History, RunBrief
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.query.sources import Sources
from gpueff.settings.load import Settings
from gpueff.spool.own import STALE_S, OwnDirectory
from gpueff.spool.voids import void_finder

RunId = tuple[int, int | None]  # It tells the runs of one cluster apart.
MAX_UNCOLLECTED = 500  # Of a workload's runs that its file lacks, a list adds only the latest.


def run_id(run: Job | RunBrief) -> RunId:
    return run.job_id_raw, run.start


def unknown_to(history: History, jobs: Iterable[Job]) -> list[Job]:
    """The ended runs that the history has neither in brief nor in its sums."""
    known, summed = set(map(run_id, history.runs)), tuple(history.summed_until)
    later = (job for job in jobs if job.end and (job.end, job.job_id_raw, job.start) > summed)
    return [job for job in later if run_id(job) not in known]


def own_history(uid: int, key: str) -> History | None:
    """The history that the reader's earlier commands made of their own records."""
    return OwnDirectory().history(key) if uid == os.getuid() else None


def keep_own_history(history: History, new_runs: Sequence[Run]) -> None:
    """Saves a history that these runs of the reader's went into, so that its advice stays as given.

    A run whose last record may still be on its way would be remembered short, so it waits.
    """
    own = [run for run in new_runs if run.is_by_user]
    if own and history.uid == os.getuid() and all(map(_is_settled, own)):
        with contextlib.suppress(OSError):  # It is made again the next time.
            OwnDirectory().keep_history(history)


def _is_settled(run: Run) -> bool:
    is_whole = run.is_final and all(record.ended_by != "abandoned" for record in run.records)
    has_steps = run.job.ram_used_mib is not None
    return (is_whole and has_steps) or time.time() - (run.job.end or 0) > STALE_S


class Histories:
    """What the workloads of one question share. It writes none of the collector's files."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.sources = settings, Sources(settings)
        self.void_reason = void_finder(settings)
        self._inventory = functools.cache(functools.partial(load_inventory, settings))
        self._runs: dict[tuple[str, int, int | None], Run | None] = {}

    def inventory(self, cluster: str) -> Inventory:
        return self._inventory(cluster)

    def forget(self) -> None:
        """Lets go of the runs that were loaded so far."""
        self._runs.clear()

    def load(self, history: History, brief: RunBrief) -> Run | None:
        """The run in full; None if it is out of reach, or voided."""
        run = self._find(history, brief)
        return run if run and self.void_reason(run) is None else None

    def without_voided(self, history: History) -> History:
        """The history less the recent runs that were voided since the collector's last pass."""
        runs = (self._find(history, brief) for brief in recent(history, self.settings))
        jobs = [run.job for run in runs if run and self.void_reason(run) is not None]
        voided = {(job.job_id_raw, job.start or 0) for job in jobs}
        return without(history, voided, self.settings) if voided else history

    def _find(self, history: History, brief: RunBrief) -> Run | None:
        key = (history.cluster, *run_id(brief))
        if key not in self._runs:
            job = Job(history.cluster, brief.job_id, brief.job_id_raw)
            stored = self.sources.finished_runs([replace(job, start=brief.start, end=brief.end)])
            self._runs[key] = stored[0] if stored else None
        return self._runs[key]

    def advanced(self, history: History, runs: Sequence[Run]) -> History:
        """The history with those of the runs that the collector has not put into it."""
        self._runs |= {(history.cluster, *run_id(run.job)): run for run in runs if run.is_recorded}
        unknown = set(map(run_id, unknown_to(history, (run.job for run in runs))))
        new = [run for run in runs if run_id(run.job) in unknown and run.is_recorded]
        new = [run for run in new if self.void_reason(run) is None]
        if not new:
            return history
        load = functools.partial(self.load, history)
        return advance(history, new, load, self.inventory(history.cluster), self.settings)
