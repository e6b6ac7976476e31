"""What the site report opens with: what it covers, and what became of the hours."""

from gpueff.base.units import counted, energy, gpu_hours, local_time
from gpueff.inventory.prices import co2_kg, co2_text, money_text
from gpueff.reports.site import baseline
from gpueff.reports.site.hours import allocated_text, shown_parts
from gpueff.reports.site.model import SiteReport


def title(report: SiteReport) -> str:
    where = f" on {', '.join(report.clusters)}" if report.clusters else ""
    return f"GPU use{where}{_chosen(report)}{' (simulated)' if report.simulated else ''}"


def _chosen(report: SiteReport) -> str:
    scope = report.scope
    chosen = {"account": scope.accounts, "user": scope.users, "partition": scope.partitions}
    words = [
        f"{noun}{'s' if len(names) > 1 else ''} {', '.join(names)}"
        for noun, names in chosen.items()
        if names
    ]
    return f" for {' and '.join(words)}" if words else ""


def period(report: SiteReport) -> str:
    return f"Runs that ended from {local_time(report.start)} to {local_time(report.end)}"


def headline(report: SiteReport) -> str:
    return f"{_outline(report)} {baseline.missing(report)}".rstrip()


def _outline(report: SiteReport) -> str:
    total = report.total
    if not total.runs:
        if report.not_imported:
            return f"No GPU run is stored for this period{_chosen(report)}."
        return f"No GPU run ended in this period{_chosen(report)}."
    if not total.hours_are_known:
        return f"{counted(total.runs, 'run')} held GPUs, for GPU-hours that are not known."
    held = f"{counted(total.runs, 'run')} held {allocated_text(report)} GPU-hours"
    if report.is_baseline:
        return f"{held}. {baseline.real_use(report.imported)}"
    if report.imported.runs:
        return f"{_use_and_waste(report, held)} {baseline.imported_share(report.imported)}"
    return _use_and_waste(report, held)


def _use_and_waste(report: SiteReport, held: str) -> str:
    """Every share in it is of the allocated hours."""
    total = report.total
    shown = {name: "{} GPU-hours ({})".format(*part) for name, part in shown_parts(report).items()}
    if total.measured:
        sentences = [f"{held}. Of these, {shown['Used']} were used."]
    elif total.wasted:
        sentences = [f"{held}, whose use was not measured."]
    else:
        return f"{held}, none of which were measured."
    if total.wasted:
        worth = f", worth {_money(report, total.wasted_money)}" if total.wasted_money else ""
        sentences.append(f"{shown['Wasted']} were wasted{worth}.")
    elif not report.lacks_waste:
        sentences.append("None count as wasted.")
    if total.measured and total.unmeasured >= 0.05 * total.allocated:
        sentences.append(f"{shown['Unmeasured']} were not measured.")
    if total.freeable:
        sentences.append(f"Following the advice would free {gpu_hours(total.freeable)} GPU-hours.")
    return " ".join(sentences)


def costs(report: SiteReport) -> dict[str, str]:
    total = report.total
    kg = co2_kg(report.co2_g_per_kwh, total.energy_wh)
    return {
        "GPU energy": "not measured" if total.energy_wh is None else energy(total.energy_wh),
        **({} if kg is None else {"CO2": co2_text(kg)}),
        **({} if total.money is None else {"Cost": _money(report, total.money)}),
    }


def _money(report: SiteReport, amount: float) -> str:
    return money_text(amount, report.currency or "")
