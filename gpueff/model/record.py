"""What one recorder saw on one node. Times named `_s` count from the record's start."""

from dataclasses import dataclass, field

from gpueff.model.step import StepUse

POWER_BANDS = 20
MAX_GAPS = 8
MAX_IDLE_SPANS = 500
MAX_SPANS = 8  # What a record without a count of stalls kept of its idle spans.
MIN_IDLE_SPAN_S = 30.0
SATURATED_PCT = 90
EMPTY_MIB = 100  # Less than any CUDA context.
# A record's problem, by the maker of its GPUs. Stored records have these words.
UNSUPPORTED = {name: f"{name} GPUs are not measured" for name in ("AMD", "Intel", "AWS Neuron")}
_GRACE = ("GH200", "GB200", "GB300")
_LARGE_LIMIT_W = 1000


@dataclass
class Span:
    start_s: float
    length_s: float

    @property
    def middle_s(self) -> float:
        return self.start_s + self.length_s / 2


@dataclass
class Timeline:
    """Equal buckets from the record's start; None where a bucket has no reading."""

    bucket_s: float = 1.0
    util_pct: list[int | None] = field(default_factory=list)
    mem_mib: list[int | None] = field(default_factory=list)  # The bucket's peak.
    power_w: list[int | None] = field(default_factory=list)
    # By GPM, and of the whole device. Empty without it.
    sm_pct: list[int | None] = field(default_factory=list)
    tensor_pct: list[int | None] = field(default_factory=list)


@dataclass
class Usage:
    """Exact totals for a GPU, or for one job's processes on it. All count covered time only."""

    covered_s: float = 0.0
    busy_s: float = 0.0
    busy_squared_s: float = 0.0  # The integral of the busy share's square: how choppy use was.
    # Idle time before the first activity and after the last. Each is all of it if there was none.
    idle_start_s: float = 0.0
    idle_tail_s: float = 0.0
    idle_streak_s: float = 0.0  # Idle up to the last reading, with no gap in between.
    working: Span | None = None  # From the first activity to the last.
    idle_spans: list[Span] = field(default_factory=list)  # The longest, in order of time.
    # Of all idle spans inside the work, listed or not. Older records have no count.
    stall_count: int | None = None
    stall_s: float = 0.0
    gaps: list[Span] = field(default_factory=list)  # The longest times between readings.
    mem_peak_mib: int | None = None
    mem_covered_s: float = 0.0
    mem_at_peak_s: float = 0.0  # Time within 2% of the peak.
    energy_wh: float | None = None
    power_covered_s: float = 0.0
    power_peak_w: float | None = None
    # Time above SATURATED_PCT, by the share of the power limit drawn, in POWER_BANDS equal bands.
    saturated_s_by_power: list[float] = field(default_factory=list)
    timeline: Timeline = field(default_factory=Timeline)

    @property
    def util_pct(self) -> float | None:
        return 100 * self.busy_s / self.covered_s if self.covered_s else None

    @property
    def working_s(self) -> float:
        """Covered time in the working phase."""
        if self.working is None:
            return 0.0
        return max(self.busy_s, self.covered_s - self.idle_start_s - self.idle_tail_s)

    @property
    def stalls(self) -> list[Span]:
        """The listed idle spans that lie inside the work."""
        if self.working is None:
            return []
        start_s, end_s = self.working.start_s, self.working.start_s + self.working.length_s
        return [each for each in self.idle_spans if start_s < each.middle_s < end_s]

    @property
    def lacks_spans(self) -> bool:
        """Whether there may have been more stalls than are listed."""
        if self.stall_count is None:
            return len(self.idle_spans) == MAX_SPANS
        return self.stall_count > len(self.stalls)

    @property
    def power_mean_w(self) -> float | None:
        if self.energy_wh is None or not self.power_covered_s:
            return None
        return self.energy_wh * 3600 / self.power_covered_s


@dataclass
class Device:
    """A GPU or a MIG slice, as NVML describes it."""

    uuid: str | None = None
    name: str | None = None  # A slice's ends in its profile: "... MIG 1g.10gb".
    mem_total_mib: int | None = None
    power_limit_w: float | None = None
    compute_capability: str | None = None
    index: int | None = None  # NVML's; a slice has its card's, as with `minor`.
    minor: int | None = None
    slice_profile: str | None = None
    card_share: float = 1.0
    numa_node: int | None = None  # Where the host uses the GPU's memory as its own, as Grace does.

    @property
    def shares_host_memory(self) -> bool:
        """Old drivers, logs and comments give no NUMA node, so there the model has to tell."""
        return self.numa_node is not None or any(each in (self.name or "") for each in _GRACE)

    @property
    def idle_ceiling_w(self) -> float:
        """More than any idle card of this power limit draws, even with its clocks at the top."""
        limit_w = self.power_limit_w or _LARGE_LIMIT_W
        return min(0.75 * limit_w, 60 + 0.27 * limit_w)


@dataclass
class GpuRecord:
    device: Device
    usage: Usage = field(default_factory=Usage)
    own: Usage | None = None  # The job's processes alone; kept where the site shares GPUs.
    own_mem_peak_mib: int | None = None
    method: str | None = None  # ring, poll, mixed, gpm, log or comment
    poll_s: float = 0.0  # Of a log: the mean time for which one reading stands.
    mem_method: str | None = None  # v2, v1 or processes
    unmeasured: dict[str, str] = field(default_factory=dict)  # Counter: why it has no readings.
    temperature_peak_c: int | None = None
    sm_pct: float | None = None
    tensor_pct: float | None = None
    dram_pct: float | None = None
    video_busy_s: float = 0.0  # Encoder or decoder at work, which utilization does not show.
    watched_s: float = 0.0  # Time for which the list of processes was read.
    attached_s: float = 0.0  # ... and held any process,
    own_attached_s: float = 0.0  # one of this job,
    foreign_attached_s: float = 0.0  # or one of another job.
    throttled_s: float = 0.0  # Under load.
    lost: bool = False
    cross_checked: bool = False  # Each poll's signals were compared; else only the totals can be.
    # Uncovered time, in which utilization showed no work but power did,
    missed_work_s: float = 0.0
    stray_work_s: float = 0.0  # or it showed work that was not the job's.
    ghost_s: float = 0.0  # Time in which a process that ended before the job held memory.
    video_known: bool = False  # The video engines were read at the last poll, or had no user.
    mem_ambiguous: bool = False  # Some memory was either the host's page cache or the job's.
    steps: list[StepUse] = field(default_factory=list)  # Those seen here; of many, the longest.


@dataclass
class NodeRecord:
    cluster: str
    job_id_raw: int
    node: str
    uid: int
    start: float  # The Prolog's time, in epoch seconds.
    elapsed_s: float = 0.0  # By a clock that cannot step.
    user: str | None = None
    partition: str | None = None
    ended_by: str | None = None  # None while it runs; else epilog, job-gone or abandoned.
    identified_by: str | None = None  # How Slurm's GPUs were matched to devices, in words.
    problem: str | None = None  # Why the node has no GPUs on record.
    driver: str | None = None
    worked_elsewhere: bool = False  # The job had a process on a GPU that is not listed here.
    suspended_s: float = 0.0  # As the node saw it, for readers that cannot ask sacct.
    restarts: int | None = None  # How often Slurm had requeued the job before this run.
    steps_seen_s: float | None = None  # When the node last saw a step of the job.
    gpus: list[GpuRecord] = field(default_factory=list)
    out_of_memory: bool = False  # The job's output says that GPU memory ran out: its user's word.
    by_user: bool = False  # Not by the hooks: it may begin long after its job, and end before it.

    @property
    def end(self) -> float:
        return self.start + self.elapsed_s


def is_unsupported(problem: str | None) -> bool:
    """Whether a record's problem is only the make of its GPUs, which nobody can mend."""
    return problem in UNSUPPORTED.values()
