"""Joins node records with Slurm's rows into runs, and stores those that are complete."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpueff.base.errors import cause_of
from gpueff.base.log import log
from gpueff.base.retry import attempts
from gpueff.collector.pruning import pruned_until
from gpueff.model.codec import NewerRecordError, encode, read_intact
from gpueff.model.job import Job
from gpueff.model.matching import one_per_node, records_of, run_of
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.model.tombstone import is_covered
from gpueff.settings.load import Settings
from gpueff.slurm.accounting import rows_for_ids
from gpueff.slurm.sacct import Row
from gpueff.spool.inbox import Arrival, Inbox
from gpueff.spool.shared import SharedDirectory
from gpueff.store import comments
from gpueff.store.database import Database, transaction
from gpueff.store.runs import last_end, load_run, save_run
from gpueff.store.tombstones import as_storable, load_tombstones

_UNMATCHED_WAIT_S = 3 * 86400
_STEP_WAIT_S = 60
_START_WAIT_S = 7


@dataclass
class Merger:
    """Stores runs during one pass, and counts them."""

    settings: Settings
    db: Database
    shared: SharedDirectory
    now: float
    stored: int = 0

    def rows_for(self, batch: Sequence[Arrival]) -> list[Row]:
        """sacct's rows, after a wait for the starts of short jobs, which come every 5 s."""
        slurm, cluster = self.settings.slurm, batch[0].record.cluster
        ids = {arrival.record.job_id_raw for arrival in batch}
        rows: list[Row] = []
        early: set[int] = set()
        for _ in attempts(_START_WAIT_S, pause_s=1):
            fresh = rows_for_ids(slurm, list(map(str, early or ids)), cluster)
            rows = [row for row in rows if row.job.job_id_raw not in early]
            rows += [row for row in fresh if not early or row.job.job_id_raw in early]
            early = {
                row.job.job_id_raw
                for row in rows
                if row.job.uid is None and self.now - (row.job.end or 0) < _START_WAIT_S
            }
            if not early & ids:
                break
        return rows

    def match(self, inbox: Inbox, batch: Sequence[Arrival], rows: Sequence[Row]) -> None:
        """Stores the complete runs. Files leave the inbox last, so a pass can be repeated."""
        runs_by_id: dict[int, list[Job]] = defaultdict(list)
        for row in rows:
            runs_by_id[row.job.job_id_raw].append(row.job)
        arrived: dict[int, list[Arrival]] = defaultdict(list)
        for arrival in batch:
            if job := run_of(arrival.record, runs_by_id[arrival.record.job_id_raw]):
                arrived[id(job)].append(arrival)
            else:
                self._give_up_if_due(inbox, arrival)
        done = []
        for row in rows:
            records = [arrival.record for arrival in arrived.get(id(row.job), ())]
            if records and (run := self._ready(row, records, runs_by_id[row.job.job_id_raw])):
                done.append(run)
        self.store(done)
        for run in done:
            self.shared.remove_live(run)
            for arrival in arrived[id(run.job)]:
                inbox.remove(arrival.name)

    def _give_up_if_due(self, inbox: Inbox, arrival: Arrival) -> None:
        """Rejects a record that sacct does not know, once a run that ended days later is stored.

        Age alone proves little: slurmctld holds accounting back in an outage, then sends in order.
        """
        age_s = inbox.age_s(arrival.name, self.now)
        if age_s < _UNMATCHED_WAIT_S:
            return
        overdue = self.now - age_s + _UNMATCHED_WAIT_S
        record = arrival.record
        if last_end(self.db, record.cluster) <= overdue:
            return
        if is_covered(load_tombstones(self.db), record.user, record.uid, record.start):
            inbox.remove(arrival.name)
        else:
            inbox.reject(arrival.name, "Slurm's accounting has no such run")

    def _ready(self, row: Row, records: list[NodeRecord], runs: list[Job]) -> Run | None:
        """The run with all that is known of it; None while it is worth waiting for more."""
        job = row.job
        if job.end is None or job.uid is None:  # Accounting lacks the job's end, or its start.
            return None
        if row.steps_running and self.now - job.end < _STEP_WAIT_S:
            return None
        try:
            archived = self.archived_records(job)
        except (OSError, NewerRecordError) as error:
            log("warning", "run left waiting", job=job.job_id, reason=cause_of(error))
            return None
        stored = load_run(self.db, job)
        run = Run(job, one_per_node(records + archived + (stored.records if stored else [])))
        if run.is_final:
            return run
        if not (stored or archived) and self.now - job.end < self.settings.collector.node_wait_s:
            return None
        return self.with_live_records(job, run.records, runs)

    def archived_records(self, job: Job) -> list[NodeRecord]:
        """The archive's records, which the database may lack. Raises while they are unreadable."""
        run = read_intact(Run, self.shared.archive_file(job))
        return run.records if run else []

    def with_live_records(self, job: Job, records: list[NodeRecord], runs: Sequence[Job]) -> Run:
        """The run, with what any node that sent no final record had shipped while it ran."""
        live = records_of(job, self.shared.live_records_of(job), runs)
        return Run(job, one_per_node(live + records))

    def store(self, runs: Sequence[Run]) -> None:
        """Writes the runs to the archive, then to the database, where their comments fall due."""
        if not runs:
            return
        tombstones = load_tombstones(self.db)
        runs = [as_storable(self.db, tombstones, run) for run in runs]
        encoded, archived_from = [encode(run) for run in runs], pruned_until(self.db)
        for run, content in zip(runs, encoded, strict=True):
            if run.records and (run.job.end or 0) >= archived_from:
                self.shared.archive_run(run.job, content)
        with transaction(self.db):
            for run, content in zip(runs, encoded, strict=True):
                run_id = save_run(self.db, run, content)
                if run.records and self.settings.comment.format != "off":
                    comments.mark_due(self.db, run_id)
        self.stored += len(runs)
