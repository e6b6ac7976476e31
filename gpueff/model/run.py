"""A run: one execution of a job, with what was recorded on each of its nodes."""

from dataclasses import dataclass, field
from functools import cached_property

from gpueff.model.figures import Figures, coarse_timeline, summarize, time_range
from gpueff.model.held_gpu import HeldGpu, held_gpus
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.model.window import within_run


@dataclass
class Run:
    job: Job
    records: list[NodeRecord] = field(default_factory=list)
    # From a comment or from one node's snapshot: some facts, or some nodes, are out of sight.
    partial: bool = False
    stated: Figures | None = None  # A comment's figures, whose detail is not there to sum.

    @cached_property
    def gpus(self) -> list[HeldGpu]:
        return held_gpus(self.job, [within_run(self.job, record) for record in self.records])

    @cached_property
    def figures(self) -> Figures:
        return self.stated or summarize(self.job, self.records, self.gpus)

    @cached_property
    def timeline(self) -> list[int | None]:
        """COARSE_BUCKETS of utilization. It costs more than all the figures, and few read it."""
        if self.stated or self.figures.util_pct is None:
            return self.figures.timeline
        return coarse_timeline(self.gpus, *time_range(self.job, self.records))

    @property
    def missing_nodes(self) -> list[str]:
        """Nodes that hold some of the job's GPUs, as far as can be told, and sent no record."""
        recorded = sum(len(record.gpus) for record in self.records)
        if self.partial or (self.job.gpu_count and recorded >= self.job.gpu_count):
            return []
        reported = {record.node for record in self.records}
        return [node for node in self.job.nodes if node not in reported]
