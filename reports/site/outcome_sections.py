"""The site report's words on what came of the advice."""

from gpueff.base.units import counted, gpu_hours, local_time, percent
from gpueff.reports.site.model import AdviceOutcome, Outcomes, SiteReport
from gpueff.reports.site.tables import (
    Column,
    Link,
    Section,
    cluster_column,
    known_cells,
    name_cell,
    word_column,
)

_TITLE = "Outcomes of the advice"


def outcome_sections(report: SiteReport, top: int) -> list[Section]:
    outcomes = report.outcomes
    if outcomes is None:
        return [Section("outcomes", _TITLE, ["Only admins can see them on this site."])]
    tried = [advice for advice in outcomes.advice if advice.status in ("followed", "withdrawn")]
    # A loss or a withdrawal tells an admin as much as a saving does.
    tried.sort(key=lambda advice: (not advice.harm, -abs(advice.given_back_gpu_hours or 0)))
    tables = [_tried_table(report, tried[:top])] if tried else []
    sentences = outcome_sentences(outcomes)
    if report.previous and (old := report.previous.outcomes) and old.advice:
        sentences.insert(1, f"Before: {_counts(old)}.")
    return [
        Section("outcomes", _TITLE, sentences, tables),
        _not_acting(outcomes, top),
    ]


def _counts(outcomes: Outcomes) -> str:
    return (
        f"{outcomes.given:,} given, {outcomes.followed:,} followed,"
        f" {outcomes.ignored:,} ignored, {outcomes.withdrawn:,} withdrawn"
    )


def outcome_sentences(outcomes: Outcomes) -> list[str]:
    sentences = [f"Advice to change a request: {_counts(outcomes)}."]
    hours = outcomes.given_back_gpu_hours
    if hours is None:
        sentences.append("No run shows a saving yet.")
    elif hours < 0:
        sentences.append(f"Runs that followed it held {gpu_hours(-hours)} GPU-hours more.")
    else:
        sentences.append(f"Runs that followed it gave back {gpu_hours(hours)} GPU-hours.")
    if outcomes.real_slowdown is not None:
        sentences.append(
            f"On the smaller GPU, they typically ran {outcomes.real_slowdown:.2f} times as long."
            f" The estimate was up to {outcomes.estimated_slowdown:.2f}."
        )
    if runs := outcomes.foretold_runs:
        share = percent(100 * outcomes.fitting_runs / runs)
        sentences.append(
            f"Backtest: for {counted(runs, 'run')}, earlier runs foretold a fit in a smaller"
            f" GPU's memory. That was right for {outcomes.fitting_runs:,} ({share})."
        )
    return sentences


def _signed_hours(hours: float) -> str:
    return f"-{gpu_hours(-hours)}" if hours < 0 else gpu_hours(hours)


def _slowdown_column(title: str, values: list[float | None]) -> Column:
    return Column(title, known_cells(values, "{:.2f}x".format))


def _tried_table(report: SiteReport, tried: list[AdviceOutcome]) -> list[Column]:
    workloads = word_column("Workload", [name_cell(advice.name, 16) for advice in tried])
    workloads.links = [Link("workload", advice.workload, advice.user) for advice in tried]
    return [
        *cluster_column(report, [advice.cluster for advice in tried]),
        word_column("User", [name_cell(advice.user, 12) for advice in tried]),
        workloads,
        word_column("Advice", [name_cell(" ".join(a.sbatch), 80) for a in tried], page_only=True),
        word_column("Status", [advice.status for advice in tried]),
        word_column("Harm", [name_cell(advice.harm) for advice in tried], page_only=True),
        Column("Runs", [f"{advice.following_runs:,}" for advice in tried]),
        Column("Given back", known_cells([a.given_back_gpu_hours for a in tried], _signed_hours)),
        _slowdown_column("Estimate", [advice.estimated_slowdown for advice in tried]),
        _slowdown_column("Real", [advice.real_slowdown for advice in tried]),
    ]


def _not_acting(outcomes: Outcomes, top: int) -> Section:
    section = Section("ignoring", "Who ignores advice, and who is snoozed")
    count = counted(len(outcomes.ignoring), "user") if outcomes.ignoring else "No user"
    section.sentences.append(f"{count} kept the old request after advice.")
    if users := outcomes.ignoring[:top]:
        section.tables.append(
            [
                word_column("Ignores advice", [name_cell(each.user) for each in users]),
                Column("Runs", [f"{each.runs:,}" for each in users]),
                word_column("Workloads", [name_cell(", ".join(each.names), 40) for each in users]),
            ]
        )
    if outcomes.snoozed is None:
        section.sentences.append("Only admins can see who is snoozed.")
        return section
    count = counted(len(outcomes.snoozed), "user") if outcomes.snoozed else "No user"
    section.sentences.append(f"{count} {'are' if len(outcomes.snoozed) > 1 else 'is'} snoozed now.")
    if snoozed := outcomes.snoozed[:top]:
        section.tables.append(
            [
                word_column("Snoozed", [name_cell(each.user or str(each.uid)) for each in snoozed]),
                word_column("Until", [local_time(each.until) for each in snoozed]),
            ]
        )
    return section
