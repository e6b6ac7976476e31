import pytest

from gpueff.inventory.catalog import common_cards, recognise, slice_of, slices_of, slices_per_card
from gpueff.inventory.prices import price_per_device_hour
from gpueff.settings.cost import Cost


@pytest.mark.parametrize(
    ("gres", "price"),
    [
        ("a100_80gb", 7),
        ("a100_80gb_2g.20gb", 2),
        ("a100_40gb", 1),  # A model's price is not that of a card with a size.
        ("h100mig", 9),
    ],
)
def test_a_slice_pays_its_share_of_its_cards_price(gres, price):
    cost = Cost(gpu_hour=1, gpu_types={"A100 80GB": 7, "A100": 5, "H100": 9})
    assert price_per_device_hour(cost, None, gres, recognise(gres)) == pytest.approx(price)


def test_a_slice_is_found_by_its_cards_label_and_its_profile():
    parts = [part for card in common_cards() for part in slices_of(card)]
    assert parts
    for part in parts:
        found = slice_of(part.whole_card, part.profile)
        assert (found.label, slices_per_card(found)) == (part.label, slices_per_card(part))
