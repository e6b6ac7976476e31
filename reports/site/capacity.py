"""One plan from the occupancy and the runs' advice: what to split, to move and to fix, and why
jobs wait. Each run is given to one remedy."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from gpueff.advice.freeable import share_of
from gpueff.inventory.installed import type_name
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import known_inventory
from gpueff.reports.site.capacity_model import Action, Occupancy, PlanStep
from gpueff.reports.site.model import Fit, SiteReport
from gpueff.reports.site.occupancy import site_occupancy
from gpueff.reports.site.splits import plan_splits
from gpueff.settings.advice import Advice
from gpueff.settings.load import Settings
from gpueff.store.database import Database
from gpueff.store.occupancy import recording_start, remedy_sums
from gpueff.store.totals import Period

_LONG_WAITS_IN_SHORTEST_PERIOD = 24
_FEWEST_LONG_WAITS = 3
_MIN_CARDS_FREED = 0.1
_MIN_BUSY = 0.5  # Of the measured time, for more GPUs to be the answer.


@dataclass
class _Runs:
    """One type's runs that fit the same smaller type and the same slice."""

    cluster: str
    gpu_label: str | None
    target: str | None
    slice: str | None
    runs: int
    allocated: float
    slice_hours: float
    freeable: float


def add_capacity(db: Database, settings: Settings, period: Period, report: SiteReport) -> None:
    """Fills in the occupancy and the plan, and the fits and splits so that none overlap."""
    report.occupancy = site_occupancy(db, settings, period)
    sums = [_Runs(**row) for row in remedy_sums(db)] if period.week_edges else []
    report.smaller_types, report.slices, report.splits = [], [], []
    is_whole = period.scope.is_whole_site  # Else it is not known what is full.
    for cluster in period.clusters:
        rows = [row for row in report.occupancy if row.cluster == cluster]
        since = recording_start(db, cluster, period.start)  # Imported runs have no advice.
        hours = max(0, rows[0].end - max(rows[0].start, since)) / 3600 if rows and since else 0
        inventory = known_inventory(settings, cluster, db) or Inventory(cluster)
        planner = _Planner(settings.advice, inventory, rows if is_whole else [], hours)
        steps = planner.plan([each for each in sums if each.cluster == cluster], report)
        for step in steps if is_whole else []:
            step.cluster = cluster
            report.plan.append(step)
    report.smaller_types, report.slices = _merged(report.smaller_types), _merged(report.slices)


def _shortest_period_hours(advice: Advice) -> float:
    return _LONG_WAITS_IN_SHORTEST_PERIOD * advice.long_wait_s / 3600


def _merged(fits: Iterable[Fit]) -> list[Fit]:
    """One fit for each pair of types, with the most hours first."""
    merged: dict[tuple[str | None, str], Fit] = {}
    for fit in fits:
        whole = merged.setdefault((fit.gpu_label, fit.smaller), Fit(fit.gpu_label, fit.smaller))
        whole.runs += fit.runs
        whole.gpu_hours += fit.gpu_hours
        whole.slice_hours += fit.slice_hours
    return sorted(merged.values(), key=lambda fit: -fit.gpu_hours)


class _Planner:
    """Plans for one cluster, over `hours` of recorded runs."""

    def __init__(
        self, advice: Advice, inventory: Inventory, rows: list[Occupancy], hours: float
    ) -> None:
        self._advice, self._hours = advice, hours
        self._rows = {row.gpu: row for row in rows}
        self._hardware = {type_name(each): each.hardware for each in inventory.types}
        self._room = {row.gpu: self._room_on(row) for row in rows}

    def plan(self, sums: list[_Runs], report: SiteReport) -> list[PlanStep]:
        """The steps. The fits and splits that they rest on are added to the report."""
        moves: dict[tuple[str, str], float] = defaultdict(float)
        sliced: dict[str, list[_Runs]] = defaultdict(list)
        idle: dict[str, float] = defaultdict(float)
        # Runs that fit no slice have no other way, so they get a type's room first.
        for runs in sorted(sums, key=lambda runs: (bool(runs.slice), -runs.allocated)):
            gpu, share = runs.gpu_label or "", self._take_room(runs)
            if runs.slice and not share:
                sliced[gpu].append(runs)
                continue
            if runs.target:
                fit = Fit(runs.gpu_label, runs.target, runs.runs, runs.allocated)
                report.smaller_types.append(fit)
                moves[gpu, runs.target] += share * runs.allocated
            else:
                idle[gpu] += runs.freeable
        steps = []
        for gpu, group in sliced.items():
            splits = self._splits(gpu, group, report)
            steps += splits
            if not splits:
                idle[gpu] += sum(runs.freeable for runs in group if not runs.target)
        needed = _shortest_period_hours(self._advice)
        if self._hours and self._hours >= needed:
            steps += [self._freeing("move", gpu, hours, to) for (gpu, to), hours in moves.items()]
            steps += [self._freeing("fix", gpu, hours) for gpu, hours in idle.items()]
        steps = [step for step in steps if self._is_worthwhile(step)]
        steps.sort(key=lambda step: -(step.cards_freed or 0))
        causes = [
            PlanStep(action, row.gpu)
            for row in self._rows.values()
            if row.end - row.start >= 3600 * needed and (action := self._why_jobs_wait(row, steps))
        ]
        if 0 < self._hours < needed and not causes:
            return [PlanStep("too-early", None, hours_needed=needed)]
        return causes + steps

    def _freeing(self, action: Action, gpu: str, hours: float, to: str | None = None) -> PlanStep:
        return PlanStep(action, gpu, to=to, gpu_hours=hours, cards_freed=hours / self._hours)

    def _is_worthwhile(self, step: PlanStep) -> bool:
        row = self._rows.get(step.gpu or "")
        is_gone = row is not None and row.installed_now == 0
        return bool(step.gpu) and not is_gone and (step.cards_freed or 0) >= _MIN_CARDS_FREED

    def _splits(self, gpu: str, group: list[_Runs], report: SiteReport) -> list[PlanStep]:
        fits = _merged(
            Fit(gpu, runs.slice or "", runs.runs, runs.allocated, runs.slice_hours)
            for runs in group
        )
        report.slices += fits
        if not self._hours:
            return []
        splits = plan_splits(fits, self._hours, _shortest_period_hours(self._advice))
        report.splits += splits
        steps = []
        for split in splits:
            hours = (split.cards + split.cards_freed) * self._hours
            steps.append(
                PlanStep("split", gpu, "", split.profile, split.cards, hours, split.cards_freed)
            )
        return steps

    def _has_long_waits(self, row: Occupancy) -> bool:
        is_common = (row.wait_p90_s or 0) >= self._advice.long_wait_s
        return is_common and row.long_waits >= _FEWEST_LONG_WAITS

    def _room_on(self, row: Occupancy) -> float:
        """How many more hours of its cards or slices a type can take before it is full."""
        if self._has_long_waits(row) or row.installed_now == 0:
            return 0.0
        if row.installed is None or row.allocated_pct is None:
            # Where runs held more than the inventory has, none is spare.
            return 0.0 if row.installed_now else math.inf
        most = self._advice.full_pct * (row.installed_now or row.installed)
        return max(0.0, most - row.allocated_pct * row.installed) / 100 * self._hours

    def _take_room(self, runs: _Runs) -> float:
        """The share of the runs that moves to their advised type. All or none if a slice fits."""
        if not runs.target or not runs.allocated:
            return 0.0
        own, target = self._hardware.get(runs.gpu_label or ""), self._hardware.get(runs.target)
        needed = runs.allocated / (own.card_share if own else 1)
        if own and target:  # The freeable hours allow for the slowdown, which this takes back out.
            kept = (runs.allocated - runs.freeable) / own.card_share
            needed = max(needed, kept / share_of(own, target))
        room = self._room.get(runs.target, math.inf)
        share = min(1.0, room / needed)
        if runs.slice and share < 1:
            return 0.0
        self._room[runs.target] = max(0.0, room - share * needed)
        return share

    def _why_jobs_wait(self, row: Occupancy, steps: list[PlanStep]) -> Action | None:
        """What the runs show of a type's long waits; None without any, or if it is not clear."""
        if not (self._has_long_waits(row) and row.installed and row.allocated_pct):
            return None
        if row.installed_now is not None and not 0 < row.installed_now <= 1.1 * row.installed:
            return None  # Those waits were for other hardware than today's.
        full_pct = self._advice.full_pct
        if row.allocated_pct < full_pct and (row.full_wait_pct or 0) < 50:
            # An import has only the jobs that its user may see, and none that still ran.
            is_known = row.is_complete and self._hours and row.full_wait_pct is not None
            return "not-full" if is_known else None
        if row.used_pct is None:
            return "full"
        share = self._hardware[row.gpu].card_share if row.gpu in self._hardware else 1
        held = row.installed * share * row.allocated_pct / 100
        freed = sum(step.cards_freed or 0 for step in steps if step.gpu == row.gpu)
        busy = row.used_pct / (row.allocated_pct - (row.unmeasured_pct or 0))
        is_avoidable = 100 * freed >= (100 - full_pct) * held or busy < _MIN_BUSY
        return "badly-used" if is_avoidable else "short"
