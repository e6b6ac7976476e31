"""A run: one execution of a job, with what was recorded on each of its nodes."""

from dataclasses import dataclass, field
from functools import cached_property

from gpueff.model.figures import Figures, coarse_timeline, summarize, time_range
from gpueff.model.held_gpu import HeldGpu, held_gpus
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.model.source import Source
from gpueff.model.step import StepFigures
from gpueff.model.step_figures import listed_steps, step_figures
from gpueff.model.window import within_run


@dataclass
class KeptVerdict:
    """A run's part in the site's totals, from before its user and workload were forgotten."""

    is_voided: bool
    code: str | None
    wasted_gpu_hours: float
    freeable_gpu_hours: float
    target: str | None
    slice: str | None
    slice_hours: float | None


@dataclass
class Run:
    job: Job
    records: list[NodeRecord] = field(default_factory=list)
    source: Source = Source.RECORDS
    given_figures: Figures | None = None  # Where the records do not add up to the whole run.
    kept_verdict: KeptVerdict | None = None

    @cached_property
    def gpus(self) -> list[HeldGpu]:
        records = [within_run(self.job, record) for record in self.records]
        return held_gpus(self.job, records, self.source)

    @cached_property
    def figures(self) -> Figures:
        return self.given_figures or summarize(self.job, self.records, self.gpus)

    @cached_property
    def timeline(self) -> list[int | None]:
        """Utilization in COARSE_BUCKETS parts. It costs more than all the figures."""
        if self.given_figures or self.figures.util_pct is None:
            return self.figures.timeline
        return coarse_timeline(self.gpus, *time_range(self.job, self.records))

    @cached_property
    def steps(self) -> list[StepFigures]:
        """The job's srun steps in order of start."""
        steps = listed_steps(self.job, self.gpus)
        return [step_figures(self.job, step, self.gpus) for step in steps]

    @property
    def is_recorded(self) -> bool:
        """Whether anything at all came of it, if only the reason why it was not measured."""
        return bool(self.records or self.given_figures)

    @property
    def is_by_user(self) -> bool:
        """Whether its records are from the user's own directory."""
        return any(record.by_user for record in self.records)

    @property
    def is_final(self) -> bool:
        """Whether the job has ended, and no record of it is still to come."""
        if self.job.end is None or not self.is_recorded:
            return False
        return not self.missing_nodes and all(record.ended_by for record in self.records)

    @property
    def missing_nodes(self) -> list[str]:
        """Nodes that hold some of the job's GPUs, as far as can be told, and sent no record."""
        recorded = sum(len(record.gpus) for record in self.records)
        if self.source.is_partial or (self.job.gpu_count and recorded >= self.job.gpu_count):
            return []
        reported = {record.node for record in self.records}
        return [node for node in self.job.nodes if node not in reported]
