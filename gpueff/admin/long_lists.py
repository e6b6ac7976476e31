"""Works out ahead what users with many runs will ask for. `query/long_lists.py` has the files."""

import functools
import itertools
import time
from collections import defaultdict
from typing import Final

from gpueff.base.parts import in_parts
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.query.judged import judge_jobs
from gpueff.query.long_lists import IDS_PER_PAGE, SHORT_LIST, ListedJob, UserCache, digest
from gpueff.query.lookup import RUNS_AT_ONCE
from gpueff.query.sums import run_name
from gpueff.reports.job.listing import listed_job
from gpueff.settings.load import Settings
from gpueff.spool.shared import SharedDirectory, archived_since
from gpueff.spool.voids import void_finder
from gpueff.spool.workloads import LINES, cache_names, remove_cache, uids_with_histories
from gpueff.store.busy_users import Page, busy_pages, jobs_on
from gpueff.store.database import Database, bookmark, is_catching_up, set_bookmark

_DAYS = 31
_BUDGET_S = 10
_RENEWED: Final = "long lists"
_RUNS: Final = "long lists' last run"


def renew_long_lists(db: Database, settings: Settings, now: float) -> None:
    """Writes the files that are out of date, as far as time allows. The next pass goes on."""
    last_id = db.execute("SELECT ifnull(max(id), 0) FROM stored_run").fetchone()[0]
    renewed = bookmark(db, _RENEWED) or 0
    is_recent = (bookmark(db, "surveyed") or 0) <= renewed <= now
    if is_catching_up(db) or (is_recent and last_id - (bookmark(db, _RUNS) or 0) <= RUNS_AT_ONCE):
        return
    if _Writer(db, settings, now).run():
        set_bookmark(db, _RENEWED, now)
        set_bookmark(db, _RUNS, last_id)


class _Writer:
    def __init__(self, db: Database, settings: Settings, now: float) -> None:
        self._db, self._settings, self._shared = db, settings, SharedDirectory(settings)
        self._since = max(now - _DAYS * 86400, archived_since(settings, now))
        self._cache = functools.cache(functools.partial(UserCache, settings))
        self._void_reason = void_finder(settings)

    def run(self) -> bool:
        """Whether all files are now current."""
        pages: dict[int, dict[str, Page]] = defaultdict(dict)  # By uid, then by their file's name.
        for page in busy_pages(self._db, self._since, SHORT_LIST, IDS_PER_PAGE):
            name = self._cache(page.cluster, page.uid).page_name(page.number, digest(page.stamp))
            pages[page.uid][name] = page
        for uid in uids_with_histories(self._settings):
            prefixes = {name.rpartition("+")[0] for name in pages[uid]}
            for name in cache_names(self._settings, uid):
                is_current = pages[uid].pop(name, None) is not None
                is_of_a_page = name.rpartition("+")[0] in prefixes
                if not is_current and (name.endswith(LINES) or not is_of_a_page):
                    remove_cache(self._settings, uid, name)
        deadline = time.monotonic() + _BUDGET_S
        due = (each for of_user in pages.values() for each in of_user.items())
        return all(time.monotonic() < deadline and self._write(*each, deadline) for each in due)

    def _write(self, name: str, page: Page, deadline: float) -> bool:
        """Whether the page is done. It comes after the sums of its large arrays."""
        cache, small = self._cache(page.cluster, page.uid), []
        by_id = itertools.groupby(jobs_on(self._db, page, IDS_PER_PAGE), lambda job: job.base_id)
        for jobs in (list(group) for _, group in by_id):
            if len(jobs) <= RUNS_AT_ONCE:
                small.append(jobs)
            elif not self._sum_up(cache, jobs, deadline):
                return False
        listed: dict[str, ListedJob] = {}
        for part in in_parts(small, len, RUNS_AT_ONCE):
            found = (list(filter(None, map(self._final_run, jobs))) for jobs in part)
            runs = [sorted(each, key=lambda run: run.job.start or 0) for each in found if each]
            for group in judge_jobs(runs, self._settings, is_list=True):
                listed[str(group.runs[0].job.base_id)] = listed_job(group)
        cache.write_page(name, listed)
        return True

    def _sum_up(self, cache: UserCache, jobs: list[Job], deadline: float) -> bool:
        """Whether the array's sums now have all its final runs."""
        named = {run_name(job.job_id, job.start): job for job in jobs}
        sums = cache.sums(jobs[0].base_id, set(named))
        count, is_done = len(sums.figures.states), True
        for job in [job for name, job in named.items() if name not in sums.figures.states]:
            if len(sums.figures.states) > count and time.monotonic() > deadline:
                is_done = False
                break
            if run := self._final_run(job):
                sums.add(run, self._void_reason(run), cache.inventory, self._settings)
        if len(sums.figures.states) > count:
            cache.write_sums(jobs[0].base_id, sums)
        return is_done

    def _final_run(self, job: Job) -> Run | None:
        """The archived run, unless a late record may still change it."""
        run = self._shared.archived_run(job)
        return run if run and run.is_final else None
