"""Money and CO2, where the site sets prices and a factor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from gpueff.inventory.hardware import Hardware
from gpueff.inventory.hours import gpu_hours, held_card
from gpueff.inventory.model import Inventory
from gpueff.model.run import Run
from gpueff.settings.cost import Cost
from gpueff.settings.load import Settings

T = TypeVar("T")


@dataclass
class RunCost:
    money: float | None  # Of the allocated GPU-hours.
    currency: str
    co2_kg: float | None  # Of the GPUs' measured energy.


def has_prices(cost: Cost) -> bool:
    return cost.gpu_hour is not None or bool(cost.gpu_types or cost.partitions)


def run_cost(run: Run, settings: Settings, inventory: Inventory | None = None) -> RunCost:
    """What a run cost, and its CO2. Only the inventory tells the size of a shard."""
    cost, job = settings.cost, run.job
    money = None
    if has_prices(cost):
        inventory = inventory or Inventory()
        hours, card = gpu_hours(run, inventory), held_card(run, inventory)
        gpu_type = next(iter(job.gpu_types)) if len(job.gpu_types) == 1 else None
        price = price_per_gpu_hour(
            cost, job.partition, gpu_type, hours.label, hours.card_share, card
        )
        if price is not None and hours.allocated:
            money = price * hours.allocated
    return RunCost(money, cost.currency, co2_kg(cost.co2_g_per_kwh, run.figures.energy_wh))


def price_per_gpu_hour(
    cost: Cost,
    partition: str | None,
    gpu_type: str | None,
    gpu_label: str | None,
    card_share: float | None,
    gpu_card: str | None,
) -> float | None:
    """The price of an hour of a whole card. A partition's come first, and in each, a type's."""
    share = card_share or 1.0
    # A price for a slice is for that slice; without one, it pays its share of its card's.
    names = ((gpu_type, share), (gpu_label, share), (gpu_card, 1.0))
    own = _named(cost.partitions, partition)
    for prices in (own, cost) if own else (cost,):
        for name, cards in names:
            if (price := _named(prices.gpu_types, name)) is not None:
                return price / cards
        if prices.gpu_hour is not None:
            return prices.gpu_hour
    return None


def price_order(cost: Cost, inventory: Inventory) -> list[int]:
    """The rank of each way to get a GPU, by price. That is all that advice asks of prices."""
    if not (cost.gpu_types or cost.partitions):
        return []
    prices = [
        price_per_device_hour(cost, offer.partition, each.gres, each.hardware)
        for each in inventory.types
        for offer in each.offers
    ]
    return list(map(sorted(set(prices)).index, prices))


def price_per_device_hour(
    cost: Cost, partition: str | None, gpu_type: str | None, gpu: Hardware
) -> float:
    """The price of an hour of a card or a slice; 0 without a price."""
    price = price_per_gpu_hour(cost, partition, gpu_type, gpu.label, gpu.card_share, gpu.whole_card)
    return (price or 0) * gpu.card_share


def _named(table: Mapping[str, T], name: str | None) -> T | None:
    wanted = name.casefold() if name else None
    return next((value for key, value in table.items() if key.casefold() == wanted), None)


def co2_kg(g_per_kwh: float | None, energy_wh: float | None) -> float | None:
    return None if energy_wh is None or g_per_kwh is None else energy_wh * g_per_kwh / 1e6


def money_text(amount: float, currency: str) -> str:
    return f"{amount:,.{2 if amount < 100 else 0}f} {currency}".rstrip()


def co2_text(kg: float) -> str:
    if kg < 1:
        return f"{kg * 1000:.0f} g" if kg >= 0.0005 or not kg else "<1 g"
    return f"{kg:,.{1 if kg < 100 else 0}f} kg" if kg < 10_000 else f"{kg / 1000:,.1f} t"
