"""A run's energy, cost and CO2 as labelled lines."""

from gpueff.base import units
from gpueff.inventory.prices import RunCost, co2_text, money_text
from gpueff.model.run import Run
from gpueff.reports.job.measures import labelled, mean, not_measured, why_unmeasured


def energy_lines(run: Run, cost: RunCost) -> list[str]:
    if run.figures.energy_wh is None:
        shared = "the GPU is shared" if any(gpu.shared for gpu in run.gpus) else None
        text = not_measured(why_unmeasured(run, "power") or shared)
    else:
        text = units.energy(run.figures.energy_wh)
        if (power_w := mean(gpu.usage.power_mean_w for gpu in run.gpus)) is not None:
            limit_w = mean(gpu.device.power_limit_w for gpu in run.gpus)
            limit = f" of {limit_w:.0f} W" if limit_w else ""
            each = " a GPU" if len(run.gpus) > 1 else ""
            text += f", at a mean {power_w:.0f} W{limit}{each}"
    return labelled("GPU Energy", text) + cost_lines(cost)


def cost_lines(cost: RunCost) -> list[str]:
    co2 = None if cost.co2_kg is None else co2_text(cost.co2_kg)
    if cost.money is None:
        return labelled("CO2", co2) if co2 else []
    money = money_text(cost.money, cost.currency)
    return labelled("Cost", f"{money}, and {co2} of CO2" if co2 else money)
