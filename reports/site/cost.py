"""Money and CO2, where the site sets prices and a factor."""

from dataclasses import dataclass

from reports.site.hours import gpu_hours
from slurm_hooks.config.reporting import Cost, PartitionPrices
from slurm_hooks.config.settings import Settings
from slurm_hooks.records.run import Run


@dataclass
class RunCost:
    money: float | None  # Of the allocated GPU-hours.
    currency: str
    co2_kg: float | None  # Of the GPUs' measured energy.


def has_prices(cost: Cost) -> bool:
    return cost.gpu_hour is not None or bool(cost.gpu_types or cost.partitions)


def run_cost(run: Run, settings: Settings) -> RunCost:
    cost, job = settings.cost, run.job
    money = None
    if has_prices(cost):
        from reports.inventory.published import load_inventory

        hours = gpu_hours(run, load_inventory(settings, job.cluster))
        gpu_type = next(iter(job.gpu_types)) if len(job.gpu_types) == 1 else None
        price = price_per_gpu_hour(cost, job.partition, gpu_type, hours.label, hours.card_share)
        if price is not None and hours.allocated:
            money = price * hours.allocated
    return RunCost(money, cost.currency, co2_kg(cost, run.figures.energy_wh))


def price_per_gpu_hour(
    cost: Cost,
    partition: str | None,
    gpu_type: str | None,
    gpu_label: str | None,
    card_share: float | None,
) -> float | None:
    """For an hour of a whole card. The partition's prices come first, and a type's before all."""
    own = _lookup(cost.partitions, partition)
    for prices in (own, cost) if isinstance(own, PartitionPrices) else (cost,):
        for name in (gpu_type, gpu_label):
            if isinstance(price := _lookup(prices.gpu_types, name), int | float):
                return price / (card_share or 1)
        if prices.gpu_hour is not None:
            return prices.gpu_hour
    return None


def _lookup(table: dict[str, float] | dict[str, PartitionPrices], name: str | None) -> object:
    wanted = name and name.casefold()
    return next((value for key, value in table.items() if key.casefold() == wanted), None)


def co2_kg(cost: Cost, energy_wh: float | None) -> float | None:
    if energy_wh is None or cost.co2_g_per_kwh is None:
        return None
    return energy_wh * cost.co2_g_per_kwh / 1e6


def money_text(amount: float, currency: str) -> str:
    return f"{amount:,.{2 if amount < 100 else 0}f} {currency}".rstrip()


def co2_text(kg: float) -> str:
    if kg < 1:
        return f"{kg * 1000:.0f} g"
    return f"{kg:,.{1 if kg < 100 else 0}f} kg" if kg < 10_000 else f"{kg / 1000:,.1f} t"
