"""What advice consists of."""

from dataclasses import dataclass, field

from gpueff.inventory.hardware import Hardware

WASTE_CODES = frozenset(
    {"unused", "some-unused", "idle-start", "idle-tail", "input-bound", "too-large", "low-use"}
)


@dataclass
class Finding:
    """What one rule found."""

    code: str
    text: str  # The evidence in numbers and one action, as plain sentences on one line.
    sbatch: list[str] = field(default_factory=list)  # Unquoted, such as --gres=gpu:t4:1.
    target: str | None = None  # For too-large: the advised type's label,
    target_mem_mib: int | None = None  # and its usable memory.
    brief: str = ""  # The text for beneath the run's figures, where it would repeat them.
    gpu: Hardware | None = None


@dataclass
class Threshold:
    """One comparison that a rule made, for `--explain`."""

    code: str
    what: str
    figure: str
    limit: str


@dataclass
class Verdict:
    """All that the rules say of a run or an array."""

    findings: list[Finding] = field(default_factory=list)  # The first leads the report.
    wasted_gpu_hours: float = 0.0
    interactive: bool = False  # There is no script to paste `#SBATCH` lines into.
    condition: str | None = None  # It stands before the findings where success is unknown.
    thresholds: list[Threshold] = field(default_factory=list)

    @property
    def main_code(self) -> str | None:
        """The code to list the run under: the first that makes it waste, or else the first."""
        codes = [finding.code for finding in self.findings]
        return min(codes, key=lambda each: each not in WASTE_CODES, default=None)

    @property
    def advised_gpu(self) -> Hardware | None:
        return next((finding.gpu for finding in self.findings if finding.gpu), None)

    @property
    def is_underused(self) -> bool:
        return any(finding.code in ("too-large", "low-use") for finding in self.findings)
