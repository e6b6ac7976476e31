"""One run or array under judgement, and what the rules have found so far."""

from dataclasses import replace
from typing import Any

from gpueff.advice.alternatives import Alternatives
from gpueff.advice.findings import Finding, Rule, Threshold
from gpueff.advice.outcome import is_session
from gpueff.advice.totals import Totals
from gpueff.inventory.model import Inventory
from gpueff.settings.load import Settings

_MOSTLY_BUSY_PCT = 50
_HALF_FULL = 0.5  # Beyond it, neither a second task nor twice the batch would fit.


class Case:
    def __init__(self, totals: Totals, inventory: Inventory, settings: Settings) -> None:
        self.totals, self.inventory, self.settings = totals, inventory, settings
        self.job = job = totals.job
        self.advice, sessions = settings.advice, settings.advice.interactive
        # Advice then names the catalog's models, and no options.
        self.without_slurm = totals.source.is_standalone and not inventory.types
        self.interactive = is_session(job, self.advice) and not self.without_slurm
        if self.interactive:
            own = {key: value for key, value in vars(sessions).items() if hasattr(self.advice, key)}
            self.advice = replace(self.advice, **{k: v for k, v in own.items() if v is not None})
        self.alternatives = Alternatives(totals, inventory, settings)
        self.excused_gpu_hours = 0.0  # Idle, on GPUs that it had to take for its CPUs or RAM.
        self.unread_s = 0.0  # How long the job went on after its last reading.
        self.kept_gpus = totals.held  # How many it has once it follows the findings so far.
        self.findings: list[Finding] = []
        self.thresholds: list[Threshold] = []

    @property
    def is_short(self) -> bool:
        return self.totals.elapsed_s + self.unread_s < self.advice.min_elapsed_s

    def repeat_for(self, total_s: float) -> None:
        """Lowers the least times that count, as for an array of such runs that lasts so long."""
        share, advice = min(1.0, self.totals.elapsed_s / (total_s or 1)), self.advice
        self.advice = replace(
            advice, min_elapsed_s=advice.min_elapsed_s * share, min_idle_s=advice.min_idle_s * share
        )

    @property
    def holds_whole_nodes(self) -> bool:
        """Whether the partition hands out only whole nodes."""
        if self.alternatives.own:
            return self.alternatives.own.is_whole_node(self.settings)
        return self.job.partition in self.settings.recorder.whole_node_partitions

    @property
    def is_exclusive(self) -> bool:
        """Whether the job was given all of a node's GPUs, beyond those that it asked for."""
        job, totals, own = self.job, self.totals, self.alternatives.own
        cpus_per_gpu = (own and own.partition.default_cpus_per_gpu) or 0
        unasked_cpus = totals.cpus > max(2 * totals.cpus_asked, totals.held * cpus_per_gpu)
        all_cpus = own and totals.cpus >= own.offer.node_cpus
        if job.gpus_requested is not None:
            # --gpus-per-socket can bring more GPUs too, but leaves the node's other CPUs.
            left_cpus = own and job.cpus_requested and not (all_cpus or unasked_cpus)
            return job.gpus_requested < (job.gpu_count or 0) and not left_cpus
        # The request is unknown in the job itself, and where accounting tracks no plain gres/gpu.
        # Each sign alone has another cause: typed TRES, --cpus-per-gpu, a large request.
        signs = (
            job.eligible and job.gpu_count,  # Accounting lists GPUs, but no request for them.
            unasked_cpus,
            own and totals.held >= own.offer.node_gpus and all_cpus,
        )
        return totals.held > 1 and sum(map(bool, signs)) > 1

    @property
    def use_pct(self) -> float | None:
        """The working phase's busy share; None where it says little of the GPU that is needed."""
        totals = self.totals
        # A share of a GPU is already the small choice, and utilization does not measure video work.
        if totals.by_attachment or totals.shared or totals.video:
            return None
        # A few tasks that ran out of memory do not explain their array's use.
        if self.found("waiting", "uneven") or 2 * totals.memory_failures >= totals.tasks:
            return None
        idle = self.found("idle-start", "idle-tail", "stalls")
        idle_s = sum(each.evidence["idle_s"] for each in idle)
        return None if idle_s > totals.active_s else totals.use_pct

    @property
    def has_low_use(self) -> bool:
        return self.use_pct is not None and self.use_pct < self.advice.low_use_pct

    @property
    def has_moderate_use(self) -> bool:
        """Whether the GPU was idle more than busy. A site that allows lower use allows this too."""
        limit_pct = min(_MOSTLY_BUSY_PCT, 2 * self.advice.low_use_pct)
        return self.use_pct is not None and self.use_pct < limit_pct

    @property
    def is_mostly_busy(self) -> bool:
        return (self.use_pct or 0) >= _MOSTLY_BUSY_PCT and not self.has_low_use

    @property
    def needs_more_memory(self) -> bool:
        """Whether the peak is less than what the job needs."""
        return bool(self.found("out-of-memory", "memory-growing"))

    @property
    def others_need_memory(self) -> bool:
        """Whether another run of the workload filled over half of such a GPU."""
        peak_mib, total_mib = self.totals.others.mem_peak_mib, self.totals.hardware.mem_mib
        return peak_mib > max(self.totals.mem_peak_mib, _HALF_FULL * (total_mib or peak_mib))

    @property
    def has_spare_memory(self) -> bool:
        """Whether a second task or larger batches would fit, as far as can be seen."""
        totals = self.totals
        has_room = totals.fullest_share <= _HALF_FULL or bool(totals.preallocated_by)
        return (
            totals.memory_known
            and has_room
            and not (self.needs_more_memory or self.others_need_memory)
        )

    @property
    def is_starved(self) -> bool:
        """Whether the job waits for input beyond doubt. CUDA keeps one CPU busy while it waits."""
        return any(not each.details["one_thread"] for each in self.found("input-bound"))

    def use_evidence(self) -> dict[str, float]:
        """How busy the GPUs were: all over the run, and the working ones while they worked."""
        totals = self.totals
        return {
            "working_gpus": totals.working,
            "util_pct": 100 * totals.busy_gpu_s / (totals.covered_s * totals.held),
            "working_util_pct": totals.use_pct or 0,
        }

    def found(self, *codes: str) -> list[Finding]:
        """The earlier rules' findings with those codes."""
        return [finding for finding in self.findings if finding.code in codes]

    def compare(self, rule: Rule, name: str, figure: float, limit: float, **details: Any) -> None:
        """Notes a comparison for `--explain`."""
        self.thresholds.append(Threshold(rule.code, name, figure, limit, details))
