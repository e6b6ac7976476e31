"""How many GPUs are worth splitting by MIG, and into what."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpueff.inventory.catalog import recognise, slices_per_card
from gpueff.reports.site.model import Fit, Split

MIN_PERIOD_HOURS = 24
_MIN_CARDS_FREED = 0.5


def plan_splits(slices: Sequence[Fit], period_hours: float) -> list[Split]:
    """Plans for the mean demand. Each card gets equal slices, which MIG can always place."""
    if period_hours < MIN_PERIOD_HOURS:
        return []
    by_card: dict[str, list[Fit]] = defaultdict(list)
    for fit in slices:
        by_card[fit.gpu_label or ""].append(fit)
    plans = [split for card, fits in by_card.items() for split in _plan(card, fits, period_hours)]
    return sorted(plans, key=lambda split: -split.cards_freed)


def _plan(card: str, fits: list[Fit], period_hours: float) -> Iterator[Split]:
    """Demand that is not worth a card of its own moves up to the next larger slice."""
    slices = whole_cards = 0.0  # Both are means over the period.
    for fit in sorted(fits, key=lambda fit: _size(fit.smaller)):
        slices += fit.slice_hours / period_hours
        whole_cards += fit.gpu_hours / period_hours
        per_card = slices_per_card(recognise(f"{card} {fit.smaller}"))
        if not slices:
            continue
        fewer = int(slices / per_card)
        served = {cards: min(1.0, cards * per_card / slices) for cards in (fewer, fewer + 1)}
        freed, cards = max((share * whole_cards - cards, cards) for cards, share in served.items())
        if freed >= _MIN_CARDS_FREED:
            yield Split(card, cards, fit.smaller, per_card, freed)
            slices, whole_cards = slices * (1 - served[cards]), whole_cards * (1 - served[cards])


def _size(profile: str) -> tuple[int, ...]:
    return tuple(map(int, profile.removesuffix("gb").split("g.")))
