"""The site report's words on what accounting alone can tell: hours and an estimate."""

from gpueff.base.units import counted, gpu_hours, local_time, percent
from gpueff.reports.site.model import SiteReport, Totals
from gpueff.reports.site.tables import (
    Column,
    Section,
    fit_table,
    group_name,
    group_noun,
    hours_column,
    name_cell,
    word_column,
)

HOW_TO_MEASURE = "Waste is known only for jobs that gpueff records. `gpueff setup` starts that."
_WHAT_IS_ESTIMATED = "The estimate skips short runs, runs on several GPUs, and unknown GPU models."
_HOW_TO_GET_PEAKS = (
    "Slurm keeps peaks from release 23.02, with AutoDetect=nvml in gres.conf and gres/gpu in"
    " AccountingStorageTRES."
)


def real_use(imported: Totals) -> str:
    """The headline's end, where all runs were imported."""
    origin = "All come from Slurm's accounting"
    if imported.util_pct is None:
        return f"{origin}, which does not tell how busy the GPUs were."
    return (
        f"{origin}. Jobstats or gpueff measured {gpu_hours(imported.measured)} of these hours,"
        f" and the GPUs were busy {percent(imported.util_pct)} of that time."
    )


def imported_share(imported: Totals) -> str:
    """The headline's end, where other runs were recorded."""
    runs, hours = counted(imported.runs, "imported run"), gpu_hours(imported.allocated)
    held = f" ({hours} GPU-hours)" if imported.hours_are_known else ""
    return f"Waste is not known for {runs}{held}."


def missing(report: SiteReport) -> str:
    """A sentence on the time that no import has read; empty if there is none."""
    if not report.not_imported:
        return ""
    gap, *others = report.not_imported
    where = f" on {name_cell(gap.cluster)}" if len(report.clusters) > 1 else ""
    more = f", and in {counted(len(others), 'other gap')}" if others else ""
    return (
        f"Jobs{where} that ended from {local_time(gap.start)} to {local_time(gap.end)}{more}"
        f"{',' if others else ''} are missing. `gpueff import` adds them."
    )


def estimate(report: SiteReport, top: int) -> list[Section]:
    """What imported runs without readings probably fit. No section if there are none."""
    imported = report.imported
    if not (imported.with_peaks or imported.without_peaks):
        return []
    section = Section("estimate", "Estimate: what would probably fit a smaller GPU")
    if imported.with_peaks:
        section.sentences += [_probable(imported), _WHAT_IS_ESTIMATED]
    if imported.without_peaks:
        section.sentences.append(
            f"For {gpu_hours(imported.without_peaks)} imported GPU-hours, Slurm has no usable"
            " peaks, so nothing can be estimated."
            + ("" if imported.with_peaks else f" {_HOW_TO_GET_PEAKS}")
        )
    if report.probable_fits:
        fits = fit_table(report.probable_fits[:top], "Probably fits")
        section.tables = [fits, _probable_by_group(report, top)]
    return [section]


def _probable(imported: Totals) -> str:
    known = (
        f"For {gpu_hours(imported.with_peaks)} imported GPU-hours, Slurm kept only the peaks of"
        " memory and utilization."
    )
    if not imported.probably_fit:
        return f"{known} They point to no smaller GPU."
    share = percent(100 * imported.probably_fit / imported.with_peaks)
    return (
        f"{known} Of these hours, {gpu_hours(imported.probably_fit)} ({share}) would probably fit"
        " a smaller GPU. Slurm can miss a short peak, so they do not count as wasted or freeable."
    )


def _probable_by_group(report: SiteReport, top: int) -> list[Column]:
    groups = [group for group in report.groups if group.totals.probably_fit]
    groups = sorted(groups, key=lambda group: -group.totals.probably_fit)[:top]
    return [
        word_column(f"Most such hours, by {group_noun(report)}", list(map(group_name, groups))),
        hours_column("Allocated", [group.totals.allocated for group in groups]),
        hours_column("Probably fit", [group.totals.probably_fit for group in groups]),
    ]
