"""Builds the site report from the store's sums."""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from gpueff.inventory.prices import has_prices, price_per_gpu_hour
from gpueff.model.history import History
from gpueff.reports.site.capacity import add_capacity
from gpueff.reports.site.model import (
    NOT_RECORDED,
    Fit,
    Gap,
    Group,
    SiteReport,
    Totals,
    TroubledNode,
    Week,
    WorstJob,
)
from gpueff.reports.site.outcomes import site_outcomes
from gpueff.reports.site.previous import previous_start
from gpueff.settings.cost import Cost
from gpueff.settings.load import Settings
from gpueff.store import imported
from gpueff.store import totals as store
from gpueff.store.database import Database
from gpueff.store.waits import waits_by_group

_PARTLY_MEASURED = "gaps in the readings, or a node without a record"


def compared_report(
    db: Database,
    settings: Settings,
    copy: Callable[[int, int], store.Period],
    start: int,
    end: int,
    worst: int = 10,
    histories: Sequence[History] | None = None,
) -> SiteReport:
    """The report on a period, with that on the one before. `copy` has the store copy either."""
    earlier, previous = copy(previous_start(start, end), start), None
    known_from = store.known_from(db, earlier)
    if known_from is not None and (earlier.week_edges or known_from <= earlier.start < start):
        previous = site_report(db, settings, earlier, 0, histories)
    report = site_report(db, settings, copy(start, end), worst, histories)
    if previous and (previous.total.runs or previous.is_complete):
        report.previous = previous
        for groups, old in (
            (report.groups, previous.groups),
            (report.gpu_types, previous.gpu_types),
        ):
            before = {group.name: group.totals for group in old}
            for group in groups:
                group.previous = before.get(group.name)
    return report


def site_report(
    db: Database,
    settings: Settings,
    period: store.Period,
    worst: int = 10,
    histories: Iterable[History] | None = None,
) -> SiteReport:
    """The report on a period that the store has copied, with its `worst` most wasteful jobs."""
    report = site_sums(db, settings, period)
    if period.week_edges:
        jobs = store.worst_jobs(db, worst) if worst else []
        report.worst_jobs = [_worst_job(db, settings.cost, period, *job) for job in jobs]
        _add_waits(db, report)
    add_capacity(db, settings, period, report)
    report.outcomes = site_outcomes(db, settings, period, histories)
    return report


def site_sums(db: Database, settings: Settings, period: store.Period) -> SiteReport:
    """The report without its worst jobs, waits and outcomes, which metrics do not need."""
    report, cost = SiteReport(period.start, period.end, period.by, period.clusters), settings.cost
    report.scope = period.scope
    report.currency = cost.currency if has_prices(cost) else None
    report.co2_g_per_kwh = cost.co2_g_per_kwh
    report.not_imported = _not_imported(db, period)
    known_from = store.known_from(db, period)
    report.is_complete = known_from is not None and known_from <= period.start
    report.is_complete &= not report.not_imported
    if not period.week_edges:
        return report
    report.unjudged_runs = store.blank_due_verdicts(db)
    report.recorded_from = period.recorded_from
    report.weeks = [Week(*span) for span in pairwise(period.week_edges)]
    _add_kinds(db, cost, report)
    report.weeks = [week for week in report.weeks if _is_known(week, report.not_imported)]
    report.groups = _groups(db, cost, period.by, [step.start for step in report.trend])
    nodes = store.troubled_nodes(db, settings.advice.throttled_pct)
    report.nodes = [TroubledNode(**row) for row in nodes]
    return report


def _price(cost: Cost, sums: Any) -> float | None:
    if not has_prices(cost):
        return None
    return price_per_gpu_hour(cost, *(sums[column] for column in store.PRICED_BY))


def _add_kinds(db: Database, cost: Cost, report: SiteReport) -> None:
    weeks = {week.start: week.totals for week in report.weeks}
    findings: dict[str | None, Totals] = defaultdict(Totals)
    reasons: dict[str, Totals] = defaultdict(Totals)
    gpu_types: dict[str | None, Totals] = defaultdict(Totals)
    fits: dict[tuple[str, str], Fit] = {}
    for sums in store.sums_by_kind(db, has_prices(cost)):
        price, reason = _price(cost, sums), sums["not_measured"] or _PARTLY_MEASURED
        if sums["is_imported"]:
            own = [report.imported, reasons[NOT_RECORDED]]
        else:
            own = [report.recorded, reasons[reason], findings[sums["code"]]]
        for totals in (report.total, weeks[sums["week"]], gpu_types[sums["gpu_label"]], *own):
            totals.add(sums, price)
        if sums["probably_fits"]:
            key = (sums["gpu_label"], sums["probably_fits"])
            fit = fits.setdefault(key, Fit(*key))
            fit.runs += sums["runs"]
            fit.gpu_hours += sums["allocated"]
    report.findings = dict(sorted(findings.items(), key=lambda item: _by_waste(*item)))
    report.unmeasured_by_reason = {
        reason: totals.unmeasured
        for reason, totals in sorted(reasons.items(), key=lambda item: -item[1].unmeasured)
        if totals.unmeasured
    }
    report.gpu_types = [Group(*item) for item in gpu_types.items()]
    report.gpu_types.sort(key=lambda group: -group.totals.allocated)
    report.probable_fits = sorted(fits.values(), key=lambda fit: -fit.gpu_hours)


def _groups(db: Database, cost: Cost, by: str, steps: list[int]) -> list[Group]:
    groups: dict[str | None, Group] = {}
    worst: dict[str | None, tuple[float, int]] = {}
    for sums in store.sums_by_group(db, by, has_prices(cost), steps[1:]):
        name = sums["name"]
        trend = groups.setdefault(name, Group(name)).trend
        step = steps[bisect_right(steps, sums["week"]) - 1]
        trend.setdefault(step, Totals()).add(sums, _price(cost, sums))
        if sums["most"] > worst.get(name, (0.0,))[0]:
            worst[name] = (sums["most"], sums["run_id"])
    for group in groups.values():
        group.totals = Totals.of(group.trend.values())
    for name, (_, run_id) in worst.items():
        groups[name].worst_job_id, groups[name].worst_job_name = store.job_id_and_name(db, run_id)
    return sorted(groups.values(), key=lambda group: _by_waste(group.name, group.totals))


def partitions_by_account(db: Database, cost: Cost) -> dict[tuple[str, str], Totals]:
    """The sums of a copy that was made by account, by partition and account."""
    found: dict[tuple[str, str], Totals] = defaultdict(Totals)
    for sums in store.sums_by_group(db, "account", priced=True):  # The partition sets a price.
        found[sums["partition"] or "", sums["name"] or ""].add(sums, _price(cost, sums))
    return found


def _add_waits(db: Database, report: SiteReport) -> None:
    waits = {by: waits_by_group(db, by) for by in {report.by, "gpu-type"}}
    for by, groups in ((report.by, report.groups), ("gpu-type", report.gpu_types)):
        for group in groups:
            group.wait_s, group.wait_p90_s = waits[by].get(group.name, (None, None))


def _not_imported(db: Database, period: store.Period) -> list[Gap]:
    """What an import that was stopped, or that asked for less, has left out of the period."""
    gaps = []
    for cluster in sorted(set(period.clusters) & set(imported.clusters(db))):
        until = min(period.end, int(time.time()), store.first_start(db, cluster) or period.end)
        unread = imported.unread_periods(db, cluster, period.start, until)
        gaps += [Gap(cluster, start, end) for start, end in unread if imported.is_gap(start, end)]
    return gaps


def _is_known(week: Week, gaps: list[Gap]) -> bool:
    """Whether the week has runs, or is known to have had none."""
    is_unread = any(gap.start < week.end and week.start < gap.end for gap in gaps)
    return bool(week.totals.runs) or not is_unread


def _by_waste(name: str | None, totals: Totals) -> tuple[float, float, str]:
    return -totals.wasted, -totals.allocated, name or ""


def _worst_job(
    db: Database, cost: Cost, period: store.Period, run_id: int, workload: str | None
) -> WorstJob:
    parts = store.job_parts(db, period, run_id, workload)
    columns = ("cluster", "job_id", "user", "name", "start", "gpu_label", "code", "target")
    job = WorstJob(*(parts[0][column] for column in columns))
    job.workload, job.workload_name, job.uid = workload, parts[0]["label"], parts[0]["uid"]
    for sums in parts:
        job.totals.add(sums, _price(cost, sums))
    return job
