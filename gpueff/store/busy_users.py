"""Finds the runs of users who have many, a page of job ids at a time."""

from typing import NamedTuple

from gpueff.model.job import Job
from gpueff.model.tombstone import NO_UID
from gpueff.store.database import Database


class Page(NamedTuple):
    cluster: str
    uid: int
    number: int
    stamp: str  # It changes with the page's runs, and with the gist of their workloads' advice.


def busy_pages(db: Database, since: float, most_runs: int, ids_per_page: int) -> list[Page]:
    """The pages of users with more than `most_runs` that ended since then, the latest first."""
    query = """SELECT cluster, uid, number, stamp FROM (
            SELECT cluster, uid, base_id / :ids AS number, max(end) AS last_end,
                sum(count(*)) OVER (PARTITION BY uid) AS runs,
                json_array(count(*), sum(r.revision), total(start), group_concat(DISTINCT gist))
                    AS stamp
            FROM stored_run AS r LEFT JOIN workload_state USING (workload)
            WHERE end >= :since AND uid != :nobody GROUP BY 1, 2, 3
        ) WHERE runs > :most ORDER BY last_end DESC"""
    values = {"ids": ids_per_page, "since": since, "most": most_runs, "nobody": NO_UID}
    return [Page(*row) for row in db.execute(query, values)]


def jobs_on(db: Database, page: Page, ids_per_page: int) -> list[Job]:
    """Enough of each of the page's runs to find it in the archive, in the order of job ids."""
    # The plus signs keep SQLite on the index of base_id.
    query = """SELECT job_id, job_id_raw, start FROM stored_run
        WHERE base_id >= ? AND base_id < ? AND +cluster = ? AND +uid = ?
        ORDER BY base_id, length(job_id), job_id, start"""
    first = page.number * ids_per_page
    rows = db.execute(query, (first, first + ids_per_page, page.cluster, page.uid))
    return [Job(page.cluster, job_id, raw_id, start=start) for job_id, raw_id, start in rows]
