"""An admin's decision that some runs are no grounds for mail or for waste figures."""

from collections.abc import Iterable
from dataclasses import dataclass

from gpueff.model.run import Run

FOREVER = 253_370_764_800  # The year 9999.


@dataclass
class Void:
    """Covers the runs of a job, or on some nodes, that overlap its period."""

    reason: str
    author: str
    made: int
    start: int = 0
    end: int = FOREVER
    cluster: str | None = None
    job_id: str | None = None  # 123 is also all of that array or heterogeneous job.
    uid: int | None = None  # The job's owner, since job ids come round again.
    nodes: list[str] | None = None
    id: int | None = None

    def covers(self, run: Run) -> bool:
        job = run.job
        if job.start is None or self.cluster not in (None, job.cluster):
            return False
        if job.start >= self.end or (job.end or FOREVER) <= self.start:
            return False
        if self.nodes is not None:
            unseen = job.nodes if run.source.is_partial else run.missing_nodes
            return not {*unseen, *(record.node for record in run.records)}.isdisjoint(self.nodes)
        return self.job_id in (job.job_id, str(job.base_id)) and self.uid == job.uid


def covering(voids: Iterable[Void], run: Run) -> Void | None:
    """The first of the voids that covers the run."""
    return next((void for void in voids if void.covers(run)), None)
