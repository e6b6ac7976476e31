"""The site report's words on occupancy, and its plan."""

from gpueff.base.units import counted, gpu_hours, local_time, percent, rough_time
from gpueff.inventory.catalog import slice_of, slices_per_card
from gpueff.reports.site.capacity_model import Occupancy, PlanStep
from gpueff.reports.site.model import SiteReport
from gpueff.reports.site.tables import (
    UNKNOWN,
    Column,
    Section,
    cluster_column,
    fit_table,
    known_cells,
    name_cell,
    word_column,
)

_NOTICEABLE_S = 86400  # By which the known time must fall short of the period, to be named.


def capacity_sections(report: SiteReport, top: int) -> list[Section]:
    if not report.occupancy:
        return []
    return [_occupancy(report), *_plan(report, top)]


def _occupancy(report: SiteReport) -> Section:
    rows = report.occupancy
    earlier = {(row.cluster, row.gpu): row for row in _previous(report)}
    before = [earlier.get((row.cluster, row.gpu), Occupancy("")) for row in rows]
    table = [
        *cluster_column(report, [row.cluster for row in rows]),
        word_column("GPU type", [name_cell(row.gpu) for row in rows]),
        Column("Installed", known_cells([row.installed for row in rows], _amount)),
    ]
    for title, cell in (
        ("Allocated", _allocated),
        ("Busy", lambda row: known_cells([row.used_pct], percent)[0]),
        ("Median wait", lambda row: known_cells([row.wait_s], _short_time)[0]),
        ("Long wait", lambda row: known_cells([row.wait_p90_s], _short_time)[0]),
    ):
        cells = [cell(row) for row in rows]
        if earlier:
            cells = [f"{now} ({cell(old)})" for now, old in zip(cells, before, strict=True)]
        table.append(Column(title, cells))
    return Section("occupancy", "Occupancy", _occupancy_notes(report), [table])


def _previous(report: SiteReport) -> list[Occupancy]:
    return report.previous.occupancy if report.previous else []


def _occupancy_notes(report: SiteReport) -> list[str]:
    rows = report.occupancy
    whose = "" if report.scope.is_whole_site else " Only these ended runs count."
    before = " The period before is in brackets." if _previous(report) else ""
    notes = [
        f"Shares are of the time of all installed GPUs.{whose} 1 job in 10 had the long wait,"
        f" or more.{before}"
    ]
    if (since := min(row.start for row in rows)) - report.start >= _NOTICEABLE_S:
        notes.append(f"The figures start at {local_time(since)}. Earlier runs are not known.")
    if any(row.installed is None for row in rows):
        notes.append("Where it is not known how many GPUs were installed, there are no shares.")
    if any(row.allocated_pct and not row.is_complete for row in rows):
        notes.append("+ means at least: some jobs on these GPUs could not be counted.")
    return notes + [
        f"{name_cell(row.gpu)}: {_amount(row.installed)} is the mean. There are"
        f" {row.installed_now} now."
        for row in rows
        if row.installed and row.installed_now not in (None, row.installed)
    ]


def _allocated(row: Occupancy) -> str:
    if row.allocated_pct is None:
        return UNKNOWN
    return percent(row.allocated_pct) + ("+" if row.allocated_pct and not row.is_complete else "")


def _amount(gpus: float) -> str:
    return f"{gpus:,.1f}".removesuffix(".0")


def _short_time(seconds: float) -> str:
    number, unit = rough_time(seconds).split()
    return f"{number} {'min' if unit.startswith('m') else unit[0]}"


def _plan(report: SiteReport, top: int) -> list[Section]:
    if not report.scope.is_whole_site:  # What is full, and so the plan, takes all the site's runs.
        fits = sorted(report.smaller_types + report.slices, key=lambda fit: -fit.gpu_hours)[:top]
        table = fit_table(fits, "Would fit")
        return [Section("capacity", "Runs that fit a smaller GPU", [], [table])] if fits else []
    rows = {(row.cluster, row.gpu): row for row in report.occupancy}
    remedies = [step for step in report.plan if step.cards_freed]
    sentences = []
    for step in [step for step in report.plan if not step.cards_freed] + remedies[:top]:
        where = f"{name_cell(step.cluster)}: " if len(report.clusters) > 1 else ""
        if step.hours_needed:
            needed = "a day" if step.hours_needed == 24 else rough_time(3600 * step.hours_needed)
            sentences.append(f"{where}It takes {needed} of records to make a plan.")
        elif step.cards_freed:
            sentences.append(where + _remedy(step, step.cards_freed))
        else:
            has_remedy = any((e.cluster, e.gpu) == (step.cluster, step.gpu) for e in remedies[:top])
            sentences.append(where + _cause(step, rows[step.cluster, step.gpu or ""], has_remedy))
    if len(sentences) > 1:
        sentences = [f"{number}. {text}" for number, text in enumerate(sentences, 1)]
    if len(remedies) > 1:
        sentences.append("No run is in two steps. Cards freed are averages over the period.")
    if not sentences and report.is_baseline:
        return []
    if not sentences and any(row.long_waits and row.installed is None for row in rows.values()):
        sentences = ["Some jobs waited long. To tell why, the number of GPUs must be known."]
    return [Section("capacity", "Plan", sentences or ["The runs show nothing to split or to buy."])]


def _remedy(step: PlanStep, freed: float) -> str:
    gpu, to = name_cell(step.gpu), name_cell(step.to, 32)
    gain = f"This frees about {counted(round(freed, 1), 'card')}."
    if step.action == "split" and step.cards:
        slices = step.cards * slices_per_card(slice_of(step.gpu or "", step.to or ""))
        cards = counted(step.cards, f"{gpu} card")
        return f"Split {cards} into {slices:,} slices of {to}, for small jobs. {gain}"
    hours = f"{gpu_hours(step.gpu_hours or 0)} GPU-hours"
    if step.action == "move":
        return f"Move small jobs from {gpu} to spare {to} ({hours}). {gain}"
    return f"Ask users to fix the jobs that leave {gpu} idle ({hours}). {gain}"


def _cause(step: PlanStep, row: Occupancy, has_remedy: bool) -> str:
    gpu = name_cell(row.gpu)
    waits = f"1 job in 10 waited {rough_time(row.wait_p90_s or 0)} or more"
    if step.action == "not-full":
        return (
            f"More {gpu} would not cure its waits: {waits}, mostly while some were free."
            " Check limits, partitions, reservations and drained nodes."
        )
    if step.action == "full":
        return (
            f"{gpu} was full, and {waits}. Too little of its use was measured to tell whether"
            " more GPUs are the cure."
        )
    if step.action == "badly-used":
        todo = "Take the steps below first." if has_remedy else "Find out why its jobs are idle."
        return f"{gpu} was full but poorly used, and {waits}. Do not buy more yet. {todo}"
    return f"{gpu} is short: it was full and well used, and {waits}. More would shorten the waits."
