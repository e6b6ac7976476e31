"""The site report for programs: --json and --csv. These names are public."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import TextIO

from gpueff.base.spreadsheet import write_csv
from gpueff.reports.site.capacity_model import Occupancy, PlanStep
from gpueff.reports.site.model import (
    AdviceOutcome,
    Fit,
    Gap,
    Group,
    Outcomes,
    SiteReport,
    Split,
    Totals,
    TroubledNode,
    Week,
    WorstJob,
)

Row = dict[str, object]
SCHEMA = 1
_COMPARED = (
    *("runs", "allocated_gpu_hours", "used_gpu_hours", "wasted_gpu_hours"),
    *("freeable_gpu_hours", "util_pct", "cost"),
)
_LISTS = ("advice", "ignoring", "snoozed")
# These go last, for programs that read columns by position.
_LATER_COLUMNS = (
    *("freeable_gpu_hours", "workload", "workload_name"),
    *("imported_runs", "probably_fit_gpu_hours", "wait_s", "wait_p90_s"),
    *(f"previous_{name}" for name in _COMPARED),
)


def _groups(report: SiteReport) -> list[Row]:
    return [
        {
            "name": group.name,
            **report.figures(group.totals),
            "worst_job_id": group.worst_job_id,
            "worst_job_name": group.worst_job_name,
            **_waits(group),
            **_before(report.previous_figures(group.previous)),
        }
        for group in report.groups
    ]


def _before(figures: Row) -> Row:
    return {f"previous_{name}": figures[name] for name in _COMPARED}


def _trends(report: SiteReport) -> list[Row]:
    steps, rows = report.trend, []
    for group in report.groups:
        for step in steps:
            figures = report.figures(group.trend.get(step.start, Totals()))
            place: Row = {"name": group.name, "start": step.start, "end": step.end}
            rows.append(place | {name: figures[name] for name in _COMPARED})
    return rows


def _previous(report: SiteReport) -> Row:
    """The period before, with the figures that have no place in this period's rows."""
    outcomes = report.outcomes and _outcomes(report.outcomes)
    return {
        "start": report.start,
        "end": report.end,
        "complete": report.is_complete,
        "total": _rounded(report.figures(report.total)),
        "occupancy": [*map(_rounded, TABLES["occupancy"](report))],
        "outcomes": outcomes and {key: outcomes[key] for key in outcomes if key not in _LISTS},
    }


def _waits(group: Group) -> Row:
    return {"wait_s": group.wait_s, "wait_p90_s": group.wait_p90_s}


def _jobs(report: SiteReport) -> list[Row]:
    return [
        {
            "cluster": job.cluster,
            "job_id": job.job_id,
            "user": job.user,
            "name": job.name,
            "start": job.start,
            "gpu": job.gpu_label,
            "finding": job.finding,
            "fits": job.target,
            **report.figures(job.totals),
            "workload": job.workload,
            "workload_name": job.workload_name,
        }
        for job in report.worst_jobs
    ]


def _fit(fit: Fit) -> Row:
    return {"gpu": fit.gpu_label, "fits": fit.smaller, "runs": fit.runs, "gpu_hours": fit.gpu_hours}


def _advice_rows(report: SiteReport) -> list[Row]:
    return [
        {**asdict(advice), "findings": " ".join(advice.findings), "sbatch": " ".join(advice.sbatch)}
        for advice in (report.outcomes.advice if report.outcomes else [])
    ]


def _outcomes(outcomes: Outcomes) -> Row:
    figures = asdict(outcomes)
    runs, right = figures.pop("foretold_runs"), figures.pop("fitting_runs")
    backtest = {"runs": runs, "right": right, "right_pct": 100 * right / runs if runs else None}
    advice = [_rounded(row) for row in figures["advice"]]
    return _rounded({**figures, "advice": advice, "backtest": _rounded(backtest)})


TABLES: dict[str, Callable[[SiteReport], list[Row]]] = {
    "groups": _groups,
    "worst_jobs": _jobs,
    "findings": lambda report: [
        {"code": code, **report.figures(totals), **_before(report.finding_before(code))}
        for code, totals in report.findings.items()
    ],
    "weeks": lambda report: [
        {"start": week.start, "end": week.end, **report.figures(week.totals)}
        for week in report.weeks
    ],
    "smaller_types": lambda report: [_fit(fit) for fit in report.smaller_types],
    "slices": lambda report: [
        {**_fit(fit), "slice_hours": fit.slice_hours} for fit in report.slices
    ],
    "splits": lambda report: [asdict(split) for split in report.splits],
    "unmeasured": lambda report: [
        {"reason": reason, "gpu_hours": hours}
        for reason, hours in report.unmeasured_by_reason.items()
    ],
    "nodes": lambda report: [asdict(node) for node in report.nodes],
    "outcomes": _advice_rows,
    "gpu_types": lambda report: [
        {"gpu": group.name, **report.figures(group.totals), **_waits(group)}
        | _before(report.previous_figures(group.previous))
        for group in report.gpu_types
    ],
    "probable_fits": lambda report: [_fit(fit) for fit in report.probable_fits],
    "not_imported": lambda report: [asdict(gap) for gap in report.not_imported],
    "occupancy": lambda report: [asdict(row) for row in report.occupancy],
    "trends": _trends,
    "plan": lambda report: [asdict(step) for step in report.plan],
}


def significant(value: float) -> float:
    """The value without the noise of long sums. Fixed decimals would drop a short job's figures."""
    return float(f"{value:.10g}")


def _rounded(row: Row) -> Row:
    return {
        key: significant(value) if type(value) is float else value for key, value in row.items()
    }


def write_json(report: SiteReport, stream: TextIO) -> None:
    content = {
        "schema": SCHEMA,
        "start": report.start,
        "end": report.end,
        "by": report.by,
        "clusters": report.clusters,
        "accounts": report.scope.accounts,
        "users": report.scope.users,
        "partitions": report.scope.partitions,
        "depth": report.scope.depth,
        "currency": report.currency,
        **({"simulated": True} if report.simulated else {}),
        "total": _rounded(report.figures(report.total)),
        "previous": report.previous and _previous(report.previous),
        **{name: [*map(_rounded, rows(report))] for name, rows in TABLES.items()},
        # In place of the table, which is a part of it.
        "outcomes": report.outcomes and _outcomes(report.outcomes),
    }
    json.dump(content, stream, indent=2)
    stream.write("\n")


def write_table(report: SiteReport, table: str, stream: TextIO) -> None:
    names = TABLES[table](_sample())[0]
    columns = [name for name in names if name not in _LATER_COLUMNS]
    columns += [name for name in _LATER_COLUMNS if name in names]
    write_csv(stream, columns, map(_rounded, TABLES[table](report)))


def _sample() -> SiteReport:
    """A report with one row in each table, so that an empty table still has its header."""
    return SiteReport(
        *(0, 0, "", []),
        groups=[Group(None)],
        gpu_types=[Group(None)],
        probable_fits=[Fit(None, "")],
        worst_jobs=[WorstJob("", "", None, None, 0, None, None, None)],
        occupancy=[Occupancy("")],
        plan=[PlanStep("fix", "")],
        findings={None: Totals()},
        weeks=[Week(0, 0)],
        smaller_types=[Fit(None, "")],
        slices=[Fit(None, "")],
        splits=[Split("", 0, "", 0, 0)],
        unmeasured_by_reason={"": 0},
        not_imported=[Gap("", 0, 0)],
        nodes=[TroubledNode("", "", 0, None, 0, 0, 0, 0)],
        outcomes=Outcomes(advice=[AdviceOutcome("", None, "", "", 0, "", [], [], "")]),
    )
