"""The site report's sentences and tables, which the terminal and the page share."""

import time
from collections.abc import Sequence

from gpueff.base.units import counted, energy, gpu_hours, local_time, percent, rough_time
from gpueff.inventory.prices import co2_kg, co2_text, money_text
from gpueff.reports.job.guidance import meaning
from gpueff.reports.site import baseline
from gpueff.reports.site.capacity_sections import capacity_sections
from gpueff.reports.site.model import NOT_RECORDED, SiteReport, Totals, TroubledNode, Week
from gpueff.reports.site.outcome_sections import outcome_sections
from gpueff.reports.site.tables import (
    UNKNOWN,
    Column,
    Section,
    by_figure,
    cluster_column,
    group_name,
    group_noun,
    hours_column,
    known_cells,
    money_column,
    name_cell,
    word_column,
)


def title(report: SiteReport) -> str:
    where = f" on {', '.join(report.clusters)}" if report.clusters else ""
    return f"GPU use{where}{' (simulated)' if report.simulated else ''}"


def period(report: SiteReport) -> str:
    return f"Runs that ended from {local_time(report.start)} to {local_time(report.end)}"


def headline(report: SiteReport) -> str:
    return f"{_outline(report)} {baseline.missing(report)}".rstrip()


def _outline(report: SiteReport) -> str:
    total = report.total
    if not total.runs:
        if report.not_imported:
            return "No GPU run is stored for this period."
        return "No GPU run ended in this period."
    if not total.hours_are_known:
        return f"{counted(total.runs, 'run')} held GPUs, for GPU-hours that are not known."
    held = f"{counted(total.runs, 'run')} held {gpu_hours(total.allocated)} GPU-hours"
    if report.is_baseline:
        return f"{held}. {baseline.real_use(report.imported)}"
    if report.imported.runs:
        imported = baseline.imported_share(report.imported)
        return f"{_use_and_waste(report, held)} {imported}"
    return _use_and_waste(report, held)


def _use_and_waste(report: SiteReport, held: str) -> str:
    total = report.total
    if total.util_pct is not None:
        used = f"{held}. The GPUs were busy {percent(total.util_pct)} of the measured time."
    elif total.wasted:
        used = f"{held}, whose use was not measured."
    else:
        return f"{held}, none of which were measured."
    freeable = f" Following the advice would free {gpu_hours(total.freeable)} GPU-hours."
    if not total.freeable:
        freeable = ""
    if not total.wasted:
        if report.lacks_waste:
            return used
        return f"{used} None count as wasted.{freeable}"
    share = percent(100 * total.wasted / (total.allocated - report.imported.allocated))
    if report.imported.runs:
        share += " of the recorded hours"
    worth = f", worth {_money(report, total.wasted_money)}" if total.wasted_money else ""
    return f"{used} {gpu_hours(total.wasted)} GPU-hours ({share}) were wasted{worth}.{freeable}"


def parts(report: SiteReport, totals: Totals) -> dict[str, float]:
    """The parts of the allocated hours, by name."""
    if report.lacks_waste:
        return {"Used": totals.used, "Idle": totals.idle, "Unmeasured": totals.unmeasured}
    return {
        "Used": totals.used,
        "Wasted": totals.wasted,
        "Other idle": totals.other_idle,
        "Unmeasured": totals.unmeasured,
    }


def costs(report: SiteReport) -> dict[str, str]:
    total = report.total
    kg = co2_kg(report.co2_g_per_kwh, total.energy_wh)
    return {
        "GPU energy": "not measured" if total.energy_wh is None else energy(total.energy_wh),
        **({} if kg is None else {"CO2": co2_text(kg)}),
        **({} if total.money is None else {"Cost": _money(report, total.money)}),
    }


def notes(report: SiteReport) -> list[str]:
    total = report.total
    terms = ["GPU-hours count whole cards: a slice or a shard counts by its share."]
    if not report.is_baseline:
        terms.append(
            "Wasted hours are the idle hours of runs with a finding that their owner can act on;"
            " those of all other runs are other idle."
        )
    if total.measured or not report.is_baseline:
        terms.append("Use is the share of measured time in which a GPU ran anything.")
    lines = [" ".join(terms)]
    if report.is_baseline:
        lines.append(baseline.HOW_TO_MEASURE)
    if total.freeable:
        lines.append(
            "Freeable hours are those that following the advice would give back, also by moving a"
            " busy job to a smaller GPU. They overlap the wasted hours: do not add the two."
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


def top_groups(report: SiteReport, top: int) -> list[tuple[str, Totals]]:
    shown = [(group_name(group), group.totals) for group in report.groups[:top]]
    if rest := report.groups[top:]:
        shown.append((counted(len(rest), "other"), Totals.of(group.totals for group in rest)))
    return shown


def week_name(week: Week) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(week.start))


def week_days(week: Week) -> str | None:
    """How long a week is, if the period cuts it short."""
    seconds = week.end - week.start
    return rough_time(seconds) if seconds < 6.9 * 86400 else None


def sections(report: SiteReport, top: int) -> list[Section]:
    if not report.total.runs:
        return []
    weeks = [(week_name(w) + ("*" if week_days(w) else ""), w.totals) for w in report.weeks]
    by_week = "By week (* not a whole week)" if any(map(week_days, report.weeks)) else "By week"
    if report.is_baseline:
        return [
            baseline.hours_and_waits(report, top),
            Section("weeks", by_week, tables=[baseline.hours_table(report, "From", weeks)]),
            *capacity_sections(report, top),
            *baseline.estimate(report, top),
        ]
    noun = group_noun(report)
    groups = _totals_table(report, noun[0].upper() + noun[1:], top_groups(report, top))
    return [
        Section("groups", f"GPU-hours by {noun}, most waste first", tables=[groups]),
        Section("weeks", by_week, tables=[_totals_table(report, "From", weeks)]),
        baseline.hours_and_waits(report, top),
        _worst_jobs(report),
        _findings(report),
        *outcome_sections(report, top),
        *capacity_sections(report, top),
        *baseline.estimate(report, top),
        _coverage(report, top),
    ]


def _run_noun(report: SiteReport) -> str:
    return "recorded run" if report.imported.runs else "run"


def _money(report: SiteReport, amount: float) -> str:
    return money_text(amount, report.currency or "")


def _totals_table(
    report: SiteReport, heading: str, named: Sequence[tuple[str, Totals]]
) -> list[Column]:
    figures = by_figure(report, [totals for _, totals in named])
    has_cost = report.total.money is not None
    return [
        word_column(heading, [name for name, _ in named]),
        Column("Runs", [f"{runs:,}" for runs in figures["runs"]], page_only=has_cost),
        hours_column("Allocated", figures["allocated_gpu_hours"]),
        hours_column("Used", figures["used_gpu_hours"]),
        hours_column("Wasted", figures["wasted_gpu_hours"]),
        hours_column("Other idle", figures["other_idle_gpu_hours"], page_only=True),
        hours_column("Unmeasured", figures["unmeasured_gpu_hours"]),
        Column("Use", known_cells(figures["util_pct"], percent)),
        Column("kWh", known_cells(figures["energy_wh"], lambda wh: gpu_hours(wh / 1000))),
        *(
            [hours_column("kg CO2", figures["co2_kg"], page_only=True)]
            if any(figures["co2_kg"])
            else []
        ),
        *money_column(report, "Cost", figures["cost"]),
        *money_column(report, "Wasted", figures["wasted_cost"], page_only=True),
    ]


def _worst_jobs(report: SiteReport) -> Section:
    jobs, heading = report.worst_jobs, "Jobs that wasted most"
    if not jobs:
        return Section("jobs", heading, ["None."])
    figures = by_figure(report, [job.totals for job in jobs])
    # The runs of a workload or an array. They outnumber its jobs if some were requeued.
    ids = [j.job_id + (f" ({j.totals.runs:,} runs)" if j.totals.runs > 1 else "") for j in jobs]
    names = [j.workload_name if j.workload and j.totals.runs > 1 else j.name for j in jobs]
    table = [
        *cluster_column(report, [job.cluster for job in jobs]),
        word_column("Job", [name_cell(job_id, 40) for job_id in ids]),
        word_column("User", [name_cell(job.user, 12) for job in jobs]),
        word_column("Name", [name_cell(name, 16) for name in names]),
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
    figures = by_figure(report, list(report.findings.values()))
    table = [
        word_column("Finding", [code or UNKNOWN for code in report.findings]),
        word_column(
            "Meaning", [meaning(code) if code else "no finding" for code in report.findings]
        ),
        Column("Runs", [f"{runs:,}" for runs in figures["runs"]]),
        hours_column("Allocated", figures["allocated_gpu_hours"], page_only=True),
        hours_column("Wasted", figures["wasted_gpu_hours"]),
        hours_column("Freeable", figures["freeable_gpu_hours"], page_only=True),
    ]
    run = _run_noun(report)
    sentence = f"Each {run} is under one finding. Some, such as a fault, do not count as waste."
    return Section("findings", "Findings", [sentence], [table])


def _coverage(report: SiteReport, top: int) -> Section:
    section, nodes = Section("coverage", "Coverage and faults"), report.nodes[:top]
    if (pct := report.recorded.coverage_pct) is not None:
        whose = "recorded runs'" if report.imported.runs else "allocated"
        section.sentences.append(f"{percent(pct)} of the {whose} GPU-hours were measured.")
    faults = [item for item in report.unmeasured_by_reason.items() if item[0] != NOT_RECORDED]
    if reasons := faults[:top]:
        why = word_column("Not measured, because", [name_cell(reason, 68) for reason, _ in reasons])
        section.tables.append([why, hours_column("GPU-hours", [hours for _, hours in reasons])])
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
