"""How many GPUs are worth splitting by MIG, and into what."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpueff.inventory.catalog import slice_of, slices_per_card
from gpueff.reports.site.model import Fit, Split

_MIN_CARDS_FREED = 0.5


def plan_splits(slices: Sequence[Fit], period_hours: float, min_hours: float = 24) -> list[Split]:
    """Splits for the mean demand. Each card gets equal slices, which MIG can always place."""
    if period_hours < min_hours:
        return []
    by_card: dict[str, list[Fit]] = defaultdict(list)
    for fit in slices:
        by_card[fit.gpu_label or ""].append(fit)
    plans = [split for card, fits in by_card.items() for split in _plan(card, fits, period_hours)]
    return sorted(plans, key=lambda split: -split.cards_freed)


def _plan(card: str, fits: list[Fit], period_hours: float) -> Iterator[Split]:
    """One card's splits. Demand that is not worth a card moves up to the next larger slice."""
    slices = whole_cards = 0.0  # Both are means over the period.
    parts = [(slice_of(card, fit.smaller), fit) for fit in fits]
    for part, fit in sorted(parts, key=lambda pair: (pair[0].card_share, pair[0].mem_mib or 0)):
        slices += fit.slice_hours / period_hours
        whole_cards += fit.gpu_hours / period_hours
        per_card = slices_per_card(part)
        if not slices:
            continue
        fewer = int(slices / per_card)
        served = {cards: min(1.0, cards * per_card / slices) for cards in (fewer, fewer + 1)}
        freed, cards = max((share * whole_cards - cards, cards) for cards, share in served.items())
        if freed >= _MIN_CARDS_FREED:
            yield Split(card, cards, fit.smaller, per_card, freed)
            slices, whole_cards = slices * (1 - served[cards]), whole_cards * (1 - served[cards])
