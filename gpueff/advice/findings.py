"""What advice consists of. It is all data: reports/job/wording makes the sentences."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gpueff.advice.outcome import Condition, CutShort
from gpueff.advice.request import RequestChange
from gpueff.inventory.hardware import Hardware
from gpueff.model.history import GivenAdvice
from gpueff.model.workload import Kind
from gpueff.settings.advice import Note


@dataclass(frozen=True)
class Rule:
    """What a rule states about itself, as `RULE` in its file."""

    code: str
    order: int  # Rules apply, and findings are shown, from the lowest up.
    is_waste: bool = False  # The run's idle hours count as wasted.
    is_final: bool = False  # No later rule applies.
    is_underuse: bool = False  # The run counts towards the site report's plan for MIG.
    needs_success: bool = False  # The advice holds only if the run did all its work.
    supersedes: bool = False  # Its change to the request stands in for those of earlier rules.


@dataclass(frozen=True)
class Finding:
    """What one rule found."""

    rule: Rule
    evidence: Mapping[str, float]  # Public, in JSON. What is unknown is left out.
    action: str  # What to do, as a key that the rule's wording knows.
    change: RequestChange | None = None
    gpu: Hardware | None = None  # The advised one.
    details: Mapping[str, Any] = field(default_factory=dict)  # What else the wording needs.

    @property
    def code(self) -> str:
        return self.rule.code


@dataclass(frozen=True)
class Threshold:
    """One comparison that a rule made, for `--explain`."""

    code: str
    name: str
    figure: float
    limit: float
    details: Mapping[str, Any]


@dataclass(frozen=True)
class Estimate:
    """How a run would do on one smaller GPU or slice."""

    gpu: Hardware
    slowdown: float
    obstacle: str | None = None  # Why it does not fit, as a key of phrases.OBSTACLES.

    @property
    def fits(self) -> bool:
        return self.obstacle is None


@dataclass
class Verdict:
    """All that the rules say of a run or an array."""

    findings: list[Finding] = field(default_factory=list)  # The first leads the report.
    wasted_gpu_hours: float = 0.0
    freeable_gpu_hours: float = 0.0  # The card-hours that following the advice would give back.
    estimates: list[Estimate] = field(default_factory=list)  # From the smallest GPU up.
    interactive: bool = False  # There is no script to paste `#SBATCH` lines into.
    is_wrapped: bool = False  # Nor is there for `sbatch --wrap`.
    condition: Condition | None = None  # What the findings assume, where success is unknown.
    thresholds: list[Threshold] = field(default_factory=list)
    notes: Mapping[str, Note] = field(default_factory=dict)  # The admins' own words, by code.
    tasks: int = 1
    phase_known: bool = True  # Otherwise the whole run is taken for the working phase.
    from_form: bool = False  # A session of Open OnDemand or the like.
    without_slurm: bool = False
    cut_short: CutShort | None = None
    workload_kind: Kind | None = None
    of_workload: bool = False  # Its tasks are a workload's runs, and not an array's.
    alike_runs: int = 0  # How many of the workload's last runs were like this: none, or 2 or more.
    withdrawn: GivenAdvice | None = None  # It hurt, and the request still follows it.

    @property
    def leading_code(self) -> str | None:
        """The code that the run is listed under, everywhere: the one its report opens with."""
        return self.findings[0].code if self.findings else None

    @property
    def main_code(self) -> str | None:
        """The code by which runs count as alike: the first that is waste, or else the first."""
        wasteful = [finding for finding in self.findings if finding.rule.is_waste]
        return next((finding.code for finding in wasteful or self.findings), None)

    @property
    def advised_gpu(self) -> Hardware | None:
        return next((finding.gpu for finding in self.findings if finding.gpu), None)

    @property
    def is_underused(self) -> bool:
        return any(finding.rule.is_underuse for finding in self.findings)
