"""What a site report consists of. GPU-hours count whole cards; unknown is None."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpueff.inventory.prices import co2_kg
from gpueff.model.scope import WHOLE_SITE, Scope
from gpueff.reports.site.capacity_model import Occupancy, PlanStep

NOT_RECORDED = "imported from Slurm, not recorded"  # A reason for unmeasured hours.
_TREND_STEPS = 6
_SHORTEST_STEP_S = 3.5 * 86400
_COUNTS = ("runs", "voided_runs", "uncounted_runs", "judged_runs", "imported_runs")
_HOURS = ("allocated", "used", "idle", "vacant", "wasted", "freeable")
_ESTIMATE = ("without_peaks", "with_peaks", "probably_fit")


def _rest(whole: float, part: float) -> float:
    """The whole less the part, or 0 where only rounding leaves something."""
    return whole - part if whole - part > 1e-7 * whole else 0.0


@dataclass
class Totals:
    """Sums of what is known. `SiteReport.figures` has them as shown, with None where nothing is."""

    runs: int = 0
    voided_runs: int = 0
    uncounted_runs: int = 0  # Their share of a card, and so their hours, are not known.
    judged_runs: int = 0  # With measured hours and a verdict, so that their waste is known.
    imported_runs: int = 0  # They are never judged.
    allocated: float = 0.0
    used: float = 0.0
    idle: float = 0.0
    vacant: float = 0.0  # Wasted on slices without utilization, by having no process there.
    wasted: float = 0.0  # That, and a part of `idle`.
    freeable: float = 0.0  # By following the advice. It overlaps `wasted` and `used`.
    without_peaks: float = 0.0  # These two are the hours of imported runs without readings.
    with_peaks: float = 0.0
    probably_fit: float = 0.0  # Those with peaks that probably fit a smaller GPU.
    energy_wh: float | None = None
    money: float | None = None  # Of the allocated hours that have a price,
    wasted_money: float | None = None
    unpriced: float = 0.0  # and the hours that have none.

    def add(self, sums: Any, price: float | None) -> None:
        """Adds a row of the store's sums, all of whose runs have that price."""
        for name in _COUNTS + _HOURS + _ESTIMATE:
            setattr(self, name, getattr(self, name) + sums[name])
        if sums["energy_wh"] is not None:
            self.energy_wh = (self.energy_wh or 0.0) + sums["energy_wh"]
        if price is None:
            self.unpriced += sums["allocated"]
        elif sums["allocated"]:
            self.money = (self.money or 0.0) + price * sums["allocated"]
            if sums["judged_runs"]:
                self.wasted_money = (self.wasted_money or 0.0) + price * sums["wasted"]

    @classmethod
    def of(cls, parts: Iterable["Totals"]) -> "Totals":
        whole = cls()
        for part in parts:
            for name, value in vars(part).items():
                if value is not None:
                    setattr(whole, name, (getattr(whole, name) or 0) + value)
        return whole

    @property
    def measured(self) -> float:
        return self.used + self.idle

    @property
    def unmeasured(self) -> float:
        return _rest(self.allocated, self.measured + self.vacant)

    @property
    def other_idle(self) -> float:
        return _rest(self.idle + self.vacant, self.wasted)

    @property
    def hours_are_known(self) -> bool:
        return not self.runs or self.runs > self.uncounted_runs

    @property
    def util_pct(self) -> float | None:
        return 100 * self.used / self.measured if self.measured else None

    @property
    def coverage_pct(self) -> float | None:
        return 100 * self.measured / self.allocated if self.allocated else None


@dataclass
class Group:
    name: str | None
    totals: Totals = field(default_factory=Totals)
    worst_job_id: str | None = None
    worst_job_name: str | None = None
    wait_s: float | None = None  # The median,
    wait_p90_s: int | None = None  # and the wait that 9 in 10 runs did not exceed.
    trend: dict[int, Totals] = field(default_factory=dict)  # By the start of each of its steps.
    previous: Totals | None = None  # None if it had no run in the period before.

    @classmethod
    def of(cls, name: str, parts: Sequence["Group"]) -> "Group":
        """The groups as one, without what cannot be summed."""
        whole = cls(name, Totals.of(part.totals for part in parts))
        for start in {start for part in parts for start in part.trend}:
            whole.trend[start] = Totals.of(p.trend[start] for p in parts if start in p.trend)
        if earlier := [part.previous for part in parts if part.previous]:
            whole.previous = Totals.of(earlier)
        return whole


@dataclass
class Week:
    start: int
    end: int  # The period's ends may cut a week short.
    totals: Totals = field(default_factory=Totals)


@dataclass
class WorstJob:
    """A job, an array, or a workload under the id of its worst job."""

    cluster: str
    job_id: str
    user: str | None
    name: str | None
    start: int
    gpu_label: str | None
    finding: str | None
    target: str | None
    totals: Totals = field(default_factory=Totals)
    workload: str | None = None
    workload_name: str | None = None
    uid: int | None = None


@dataclass
class Fit:
    """Runs on one GPU type that a smaller type, or a slice of their own card, would have held."""

    gpu_label: str | None
    smaller: str
    runs: int = 0
    gpu_hours: float = 0.0  # As they ran.
    slice_hours: float = 0.0  # As they would have run on the slice, slowdown included.


@dataclass
class Split:
    """Cards worth splitting by MIG, each into equal slices."""

    gpu: str
    cards: int
    profile: str
    slices_per_card: int
    cards_freed: float  # Whole cards, on average, net of those that are split.


@dataclass
class Gap:
    """A time from before the first record, whose jobs no import has read."""

    cluster: str
    start: int
    end: int


@dataclass
class TroubledNode:
    cluster: str
    node: str
    runs_without_record: int
    problem: str | None
    runs_with_lost_gpu: int
    throttled_gpu_hours: float | None
    last_seen: int
    runs_with_faulty_gpu: int  # A stuck counter, or a dead process that still holds the card.


@dataclass
class AdviceOutcome:
    """One piece of advice as it was given, and what the period's runs show of it."""

    cluster: str
    user: str | None
    workload: str
    name: str
    time: int
    job_id: str
    findings: list[str]
    sbatch: list[str]
    status: str  # At the period's end.
    harm: str | None = None
    ignoring_runs: int = 0
    following_runs: int = 0
    given_back_gpu_hours: float | None = None
    estimated_slowdown: float | None = None
    real_slowdown: float | None = None


@dataclass
class Ignorer:
    user: str | None
    runs: int
    names: list[str]  # Of the workloads, the most often run first.


@dataclass
class Snooze:
    user: str | None
    uid: int
    until: int


@dataclass
class Outcomes:
    """What came of the advice in a period."""

    given: int = 0
    followed: int = 0
    ignored: int = 0
    withdrawn: int = 0
    given_back_gpu_hours: float | None = None
    # Medians over the same advice: that which has both.
    estimated_slowdown: float | None = None
    real_slowdown: float | None = None
    foretold_runs: int = 0  # Runs that earlier ones said would fit a smaller GPU,
    fitting_runs: int = 0  # and those of them that did.
    advice: list[AdviceOutcome] = field(default_factory=list)  # Most given back first.
    ignoring: list[Ignorer] = field(default_factory=list)
    snoozed: list[Snooze] | None = None  # None for a reader who may not know.


@dataclass
class SiteReport:
    start: int
    end: int
    by: str
    clusters: list[str]
    currency: str | None = None  # None where the site sets no price.
    co2_g_per_kwh: float | None = None
    simulated: bool = False
    unjudged_runs: int = 0  # Only metrics do not wait for them.
    recorded_from: int = 0
    total: Totals = field(default_factory=Totals)  # The sum of the next two.
    recorded: Totals = field(default_factory=Totals)
    imported: Totals = field(default_factory=Totals)
    groups: list[Group] = field(default_factory=list)  # Most waste first, as are jobs and findings.
    gpu_types: list[Group] = field(default_factory=list)  # Most hours first.
    worst_jobs: list[WorstJob] = field(default_factory=list)
    findings: dict[str | None, Totals] = field(default_factory=dict)
    weeks: list[Week] = field(default_factory=list)
    smaller_types: list[Fit] = field(default_factory=list)
    slices: list[Fit] = field(default_factory=list)
    probable_fits: list[Fit] = field(default_factory=list)  # Estimated, from Slurm's peaks.
    splits: list[Split] = field(default_factory=list)
    unmeasured_by_reason: dict[str, float] = field(default_factory=dict)
    not_imported: list[Gap] = field(default_factory=list)
    nodes: list[TroubledNode] = field(default_factory=list)
    outcomes: Outcomes | None = None  # None for a reader who may not read the histories.
    occupancy: list[Occupancy] = field(default_factory=list)
    plan: list[PlanStep] = field(default_factory=list)
    scope: Scope = WHOLE_SITE
    previous: "SiteReport | None" = None  # None if nothing was recorded or imported by then.
    is_complete: bool = True  # The known runs reach back to its start, with no gap.

    @property
    def weeks_per_step(self) -> int:
        return max(1, math.ceil(len(self.weeks) / _TREND_STEPS))

    @property
    def trend(self) -> list[Week]:
        """The weeks, joined into a few steps."""
        size = self.weeks_per_step
        steps = [self.weeks[first : first + size] for first in range(0, len(self.weeks), size)]
        # The few runs of a cut-off week would look like a rise or a fall.
        if len(steps) > 1 and steps[0][-1].end - steps[0][0].start < _SHORTEST_STEP_S:
            steps[:2] = [steps[0] + steps[1]]
        if len(steps) > 1 and steps[-1][-1].end - steps[-1][0].start < _SHORTEST_STEP_S:
            steps[-2:] = [steps[-2] + steps[-1]]
        return [Week(s[0].start, s[-1].end, Totals.of(week.totals for week in s)) for s in steps]

    @property
    def is_baseline(self) -> bool:
        """Whether all its runs were imported, so that it has no findings and no waste."""
        return self.imported.runs > 0 and not self.recorded.runs

    @property
    def lacks_waste(self) -> bool:
        """Whether it has imported runs, and no run whose waste is known."""
        return self.imported.runs > 0 and not self.total.judged_runs

    def previous_figures(self, totals: Totals | None) -> dict[str, Any]:
        """A row's figures in the period before. No runs then mean 0 only if all of it is known."""
        if totals or (self.previous and self.previous.is_complete):
            return self.figures(totals or Totals())
        return dict.fromkeys(self.figures(Totals()))

    def finding_before(self, code: str | None) -> dict[str, Any]:
        """A finding's figures in the period before; unknown if that had runs that none judged."""
        if not self.previous or self.previous.imported.runs:
            return dict.fromkeys(self.figures(Totals()))
        return self.previous_figures(self.previous.findings.get(code))

    def figures(self, totals: Totals) -> dict[str, Any]:
        """The totals by their public names, with None for what is not known."""
        # Where nothing ran, 0 hours is the truth.
        is_measured = totals.measured > 0 or not totals.runs
        is_judged = totals.judged_runs > 0 or not totals.runs
        is_idle_known = is_measured and (is_judged or totals.imported_runs > 0)
        return {
            "runs": totals.runs,
            "allocated_gpu_hours": totals.allocated if totals.hours_are_known else None,
            "used_gpu_hours": totals.used if is_measured else None,
            "wasted_gpu_hours": totals.wasted if is_judged else None,
            "other_idle_gpu_hours": totals.other_idle if is_idle_known else None,
            "unmeasured_gpu_hours": totals.unmeasured if totals.hours_are_known else None,
            "util_pct": totals.util_pct,
            "coverage_pct": totals.coverage_pct,
            "energy_wh": totals.energy_wh,
            "co2_kg": co2_kg(self.co2_g_per_kwh, totals.energy_wh),
            "cost": totals.money,
            "wasted_cost": totals.wasted_money,
            "unpriced_gpu_hours": totals.unpriced if totals.hours_are_known else None,
            "voided_runs": totals.voided_runs,
            "uncounted_runs": totals.uncounted_runs,
            "freeable_gpu_hours": totals.freeable if is_judged else None,
            "imported_runs": totals.imported_runs,
            "probably_fit_gpu_hours": totals.probably_fit if totals.with_peaks else None,
        }
