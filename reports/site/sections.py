"""The site report's sentences and tables, which the terminal and the page share."""

import time
from dataclasses import replace

from gpueff.base.units import counted, gpu_hours, local_time, percent, rough_time
from gpueff.reports.job.guidance import meaning
from gpueff.reports.site import baseline
from gpueff.reports.site.baseline_hours import baseline_table, hours_and_waits, wait_columns
from gpueff.reports.site.capacity_sections import capacity_sections
from gpueff.reports.site.hours import hours_columns, hours_table, unmeasured_column
from gpueff.reports.site.model import NOT_RECORDED, Group, SiteReport, TroubledNode, Week
from gpueff.reports.site.outcome_sections import outcome_sections
from gpueff.reports.site.tables import (
    UNKNOWN,
    Column,
    Link,
    Section,
    by_figure,
    cluster_column,
    group_links,
    group_name,
    group_noun,
    hours_column,
    known_cells,
    money_column,
    name_cell,
    top_groups,
    word_column,
)
from gpueff.reports.site.trend import trend_columns, trend_legend, trend_section


def notes(report: SiteReport) -> list[str]:
    total = report.total
    terms = ["GPU-hours count whole cards: a slice or a shard counts by its share."]
    if not report.is_baseline:
        terms.append("Idle hours are wasted if their run has a finding that its owner can act on.")
    if total.measured or not report.is_baseline:
        terms.append("Use is the share of measured time in which a GPU ran anything.")
    lines = [" ".join(terms)]
    if report.is_baseline:
        lines.append(baseline.HOW_TO_MEASURE)
    if total.freeable:
        lines.append(
            "Freeable hours are what following the advice would give back. They overlap the wasted"
            " hours: do not add the two."
        )
    if total.voided_runs:
        runs = counted(total.voided_runs, "run")
        lines.append(f"Voided by an admin, and not counted as waste: {runs}.")
    if total.uncounted_runs:
        runs = counted(total.uncounted_runs, "run")
        lines.append(f"Left out of the GPU-hours, as the share of a card is not known: {runs}.")
    if report.currency is not None and total.unpriced:
        unpriced = gpu_hours(total.unpriced)
        lines.append(f"Left out of the cost, for want of a price: {unpriced} GPU-hours.")
    return lines


def week_name(week: Week) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(week.start))


def week_days(week: Week) -> str | None:
    """How long a week is, if the period cuts it short."""
    seconds = week.end - week.start
    return rough_time(seconds) if seconds < 6.9 * 86400 else None


def sections(report: SiteReport, top: int) -> list[Section]:
    """What a director asks comes first: the trend, how full the GPUs were, and what to do."""
    if not report.total.runs:
        return []
    opening = [trend_section(report), *capacity_sections(report, top)]
    if report.is_baseline:
        hours = [hours_and_waits(report, top), _weeks(report)]
        return [*opening, *hours, *baseline.estimate(report, top)]
    return [
        *opening,
        _groups(report, top),
        _weeks(report),
        _worst_jobs(report),
        _findings(report),
        *outcome_sections(report, top),
        *baseline.estimate(report, top),
        _coverage(report, top),
    ]


def _groups(report: SiteReport, top: int) -> Section:
    groups, noun = top_groups(report, report.groups, top), group_noun(report)
    heading, names = noun[0].upper() + noun[1:], list(map(group_name, groups))
    hours = hours_table(report, heading, [(group_name(g), g.totals) for g in groups])
    hours[0].links = group_links(report, groups)
    figures = by_figure(report, [group.totals for group in groups])
    more = [
        Column("Use", known_cells(figures["util_pct"], percent)),
        hours_column("Freeable", figures["freeable_gpu_hours"]),
        Column("kWh", known_cells(figures["energy_wh"], lambda wh: gpu_hours(wh / 1000))),
        *([hours_column("kg CO2", figures["co2_kg"])] if any(figures["co2_kg"]) else []),
        *money_column(report, "Wasted", figures["wasted_cost"]),
        *wait_columns(groups),
        *([_worst_job_column(groups)] if report.by == "user" else []),
    ]
    tables = [
        hours + trend_columns(report, groups),
        [replace(column, page_only=True) for column in (word_column(heading, names), *more)],
    ]
    return Section("groups", f"GPU-hours by {noun}, most waste first", trend_legend(report), tables)


def _worst_job_column(users: list[Group]) -> Column:
    column = word_column("Worst job", [name_cell(user.worst_job_id) for user in users])
    column.links = [Link("job", u.worst_job_id, u.name) if u.worst_job_id else None for u in users]
    return column


def _weeks(report: SiteReport) -> Section:
    weeks = [(week_name(w) + ("*" if week_days(w) else ""), w.totals) for w in report.weeks]
    title = "By week (* not a whole week)" if any(map(week_days, report.weeks)) else "By week"
    if report.is_baseline:
        return Section("weeks", title, tables=[baseline_table(report, "From", weeks)])
    # In a terminal, the trend's one line stands for it.
    table = [replace(column, page_only=True) for column in hours_table(report, "From", weeks)]
    return Section("weeks", title, tables=[table])


def _run_noun(report: SiteReport) -> str:
    return "recorded run" if report.imported.runs else "run"


def _worst_jobs(report: SiteReport) -> Section:
    jobs, heading = report.worst_jobs, "Jobs that wasted most"
    if not jobs:
        return Section("jobs", heading, ["None."])
    figures = by_figure(report, [job.totals for job in jobs])
    # The runs of a workload or an array. They outnumber its jobs if some were requeued.
    ids = [j.job_id + (f" ({j.totals.runs:,} runs)" if j.totals.runs > 1 else "") for j in jobs]
    names = [j.workload_name if j.workload and j.totals.runs > 1 else j.name for j in jobs]
    id_column = word_column("Job", [name_cell(job_id, 40) for job_id in ids])
    id_column.links = [Link("job", job.job_id, job.user) for job in jobs]
    name_column = word_column("Name", [name_cell(name, 16) for name in names])
    name_column.links = [
        Link("workload", job.workload, job.user, job.uid) if job.workload else None for job in jobs
    ]
    table = [
        *cluster_column(report, [job.cluster for job in jobs]),
        id_column,
        word_column("User", [name_cell(job.user, 12) for job in jobs]),
        name_column,
        word_column("GPU", [name_cell(job.gpu_label) for job in jobs], page_only=True),
        word_column("Finding", [job.finding or UNKNOWN for job in jobs]),
        Column("Use", known_cells(figures["util_pct"], percent)),
        hours_column("Wasted", figures["wasted_gpu_hours"]),
        hours_column("Freeable", figures["freeable_gpu_hours"], page_only=True),
        *money_column(report, "Wasted", figures["wasted_cost"], page_only=True),
    ]
    repeated = any(job.workload and job.totals.runs > 1 for job in jobs)
    sentences = ["Runs of the same script share a line, under the id of the worst job."]
    return Section("jobs", heading, sentences if repeated else [], [table])


def _findings(report: SiteReport) -> Section:
    rows, codes = list(report.findings.values()), list(report.findings)
    figures = by_figure(report, rows)
    # With the imported runs, the rows make up the total.
    hours = hours_columns(report, [*rows, report.imported])
    wasted = hours["Wasted"].cells[:-1] if "Wasted" in hours else [UNKNOWN for _ in rows]
    before = [report.finding_before(code)["wasted_gpu_hours"] for code in codes]
    table = [
        word_column("Finding", [code or UNKNOWN for code in codes]),
        word_column("Meaning", [meaning(code) if code else "no finding" for code in codes]),
        Column("Runs", [f"{runs:,}" for runs in figures["runs"]]),
        Column("Allocated", hours["Allocated"].cells[:-1], page_only=True),
        Column("Wasted", wasted),
        *([hours_column("Wasted before", before, page_only=True)] if report.previous else []),
        hours_column("Freeable", figures["freeable_gpu_hours"], page_only=True),
    ]
    sentence = f"Each {_run_noun(report)} is under its first finding, with all its waste."
    return Section("findings", "Findings", [sentence], [table])


def _coverage(report: SiteReport, top: int) -> Section:
    section, nodes = Section("coverage", "Coverage and faults"), report.nodes[:top]
    if (pct := report.recorded.coverage_pct) is not None:
        whose = "recorded runs'" if report.imported.runs else "allocated"
        section.sentences.append(f"{percent(pct)} of the {whose} GPU-hours were measured.")
    faults = [item for item in report.unmeasured_by_reason.items() if item[0] != NOT_RECORDED]
    if rest := faults[top:]:
        faults[top:] = [(counted(len(rest), "other reason"), sum(hours for _, hours in rest))]
    if faults:
        why = word_column("Not measured, because", [name_cell(reason, 68) for reason, _ in faults])
        section.tables.append([why, unmeasured_column(report, [hours for _, hours in faults])])
    count = counted(len(report.nodes), "node") if nodes else "No node"
    worst = f"; these are the worst {top}" if len(report.nodes) > top else ""
    section.sentences.append(f"{count} had a missing record or a fault{worst}.")
    if nodes:
        section.tables.append(_node_table(report, nodes))
    return section


def _node_table(report: SiteReport, nodes: list[TroubledNode]) -> list[Column]:
    return [
        *cluster_column(report, [node.cluster for node in nodes]),
        word_column("Node", [name_cell(node.node) for node in nodes]),
        Column("No record", [f"{node.runs_without_record:,}" for node in nodes]),
        Column("GPU fault", [f"{node.runs_with_faulty_gpu:,}" for node in nodes]),
        Column("GPU lost", [f"{node.runs_with_lost_gpu:,}" for node in nodes]),
        hours_column("Throttled hours", [n.throttled_gpu_hours for n in nodes]),
        word_column("Last seen", [local_time(node.last_seen) for node in nodes]),
        word_column("Problem", [name_cell(node.problem, 120) for node in nodes], page_only=True),
    ]
