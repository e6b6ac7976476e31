"""Writes each stored run's line to sacct, where that harms no other run or comment."""

import time
from collections import defaultdict
from collections.abc import Sequence

from gpueff.base.errors import GpueffError
from gpueff.collector.privacy import comments_allowed
from gpueff.model import comment, js1
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.settings.load import Settings
from gpueff.slurm import accounting
from gpueff.slurm.accounting import OPERATOR_LEVELS
from gpueff.slurm.sacct import Row
from gpueff.spool.service_account import collector_account
from gpueff.store import comments
from gpueff.store.database import Database

_BATCH_PER_S = 10  # Of the timeout; a third of what sacctmgr can write.
_PASS_BUDGET_S = 30
_GIVE_UP_S = 7 * 86400


def check_format(settings: Settings) -> None:
    if settings.comment.format == "js1" and not accounting.keeps_comment_case(settings.slurm):
        raise GpueffError(
            '[comment] format = "js1" needs Slurm 23.02 or later: this sacctmgr writes comments '
            'in lower case, which ruins them; set it to "text" or "off"'
        )


def write_due_comments(settings: Settings, db: Database) -> None:
    """Writes the due comments. What cannot be written stays due, and GpueffError says why."""
    if not comments.count_due(db):
        return
    is_allowed = comments_allowed(settings)
    if not is_allowed:
        if is_allowed is not None:  # Else they wait for the answer, however long it takes.
            comments.drop_all(db)
        return
    deadline, after_id, problem = time.monotonic() + _PASS_BUDGET_S, 0, None
    batch_size = 1 + int(_BATCH_PER_S * settings.slurm.timeout_s)
    while time.monotonic() < deadline and (due := comments.due_runs(db, after_id, batch_size)):
        check_format(settings)
        after_id = max(due)
        for cluster in {run.job.cluster for run in due.values()}:
            batch = {run_id: run for run_id, run in due.items() if run.job.cluster == cluster}
            try:
                _write_batch(settings, db, cluster, batch)
            except GpueffError as error:
                problem = error  # Other clusters go on.
                too_old = time.time() - _GIVE_UP_S
                comments.settle(db, [key for key in batch if (batch[key].job.end or 0) < too_old])
    if problem:
        raise problem


def _write_batch(settings: Settings, db: Database, cluster: str, runs: dict[int, Run]) -> None:
    compose = js1.js1_comment if settings.comment.format == "js1" else comment.text_comment
    wanted = {run_id: (run.job, compose(run)) for run_id, run in runs.items()}
    left = _still_to_write(settings, cluster, wanted)
    if left:
        lines = {job.job_id: line for job, line in left.values()}
        accounting.write_comments(settings.slurm, cluster, lines)
        left = _still_to_write(settings, cluster, left)  # sacctmgr's status tells of no one job.
    comments.settle(db, wanted.keys() - left.keys())
    if left:
        raise GpueffError(f"Slurm did not take {len(left)} of the comments; {_cure(settings)}")


def _cure(settings: Settings) -> str:
    account = collector_account(settings)
    if account and accounting.admin_level(settings.slurm, account.pw_name) not in OPERATOR_LEVELS:
        return "the collector's account must be an Operator (see `gpueff doctor`)"
    return "slurmdbd's log may say why"


def _still_to_write(
    settings: Settings, cluster: str, wanted: dict[int, tuple[Job, str]]
) -> dict[int, tuple[Job, str]]:
    ids = [str(job.job_id_raw) for job, _ in wanted.values()]
    reached: dict[int | str, list[Row]] = defaultdict(list)
    for row in accounting.rows_for_ids(settings.slurm, ids, cluster):
        # The rows that sacctmgr would consider for each way to write an id.
        for name in {str(row.job.job_id_raw), str(row.job.base_id), row.job.job_id}:
            reached[name].append(row)
    return {
        run_id: (job, line)
        for run_id, (job, line) in wanted.items()
        if needs_writing(job, line, reached[job.job_id])
    }


def needs_writing(job: Job, line: str, rows: Sequence[Row]) -> bool:
    """Whether the line is new and safe. sacctmgr changes each reached job's newest row."""
    if job.state == "REQUEUED" or {row.job.job_id_raw for row in rows} != {job.job_id_raw}:
        return False
    newest = max(rows, key=lambda row: (row.job.submit or 0, row.job.start or float("inf")))
    if newest.job.start != job.start or newest.comment == line:
        return False
    existing = newest.comment
    if existing == js1.NO_DATA:  # It cannot say whose it is; a late node has brought the data.
        return line.startswith(js1.PREFIX)
    return not existing or existing.startswith(comment.PREFIX) or js1.written_by_gpueff(existing)
