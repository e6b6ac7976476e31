import pytest
from pytest import approx  # noqa: PT013

from gpueff.inventory.prices import co2_text, money_text, price_order, run_cost
from gpueff.settings.load import settings_from
from tests.reports.site.stored_site import SLICE, gpu, inventory, run, unrecorded

PRICES = """
[cost]
currency = "EUR"
gpu_hour = 1
co2_g_per_kwh = 500
[cost.gpu_types]
A100 = 2
"h100 80gb" = 7
"A100 80GB" = 14
"2g.20gb" = 0.5
[cost.partitions.free]
gpu_hour = 0
[cost.partitions.Premium.gpu_types]
a100 = 5
"""
H100 = {"name": "NVIDIA H100 80GB HBM3", "mem_total_mib": 81559}
T4 = {"name": "Tesla T4", "mem_total_mib": 15360}
TWO_UNITS = {**SLICE, "name": "NVIDIA A100-SXM4-80GB MIG 2g.20gb", "card_share": 2 / 7}


@pytest.mark.parametrize(
    ("stored", "money"),
    [
        pytest.param(run(gpu(0), gpu(0)), 40, id="by GRES type"),
        pytest.param(run(gpu(0, **H100), gpu_types={}), 70, id="by model"),
        pytest.param(run(gpu(0, **T4), gpu_types={"t4": 1}), 10, id="default"),
        pytest.param(run(partition="free"), 0, id="partition"),
        pytest.param(run(partition="premium"), 50, id="partition and type"),
        pytest.param(run(gpu(0, **H100), gpu_types={}, partition="premium"), 70, id="falls back"),
        pytest.param(run(gpu(0, **SLICE), gpu_types={"1g.10gb": 1}), 20, id="share of the card"),
        pytest.param(run(gpu(0, **TWO_UNITS), gpu_types={"2g.20gb": 1}), 5, id="slice's own"),
        pytest.param(unrecorded(), 20, id="no record"),
    ],
)
def test_a_job_and_the_site_report_agree_on_the_price(site, stored, money):
    site.configure(PRICES)
    site.store(stored)
    assert run_cost(stored, site.settings).money == approx(money)
    assert site.report()["total"]["cost"] == approx(money)


def test_energy_co2_and_the_cost_of_waste(site):
    site.configure(PRICES)
    site.store(run(), run(gpu(80)))
    total = site.report()["total"]
    assert (total["energy_wh"], total["co2_kg"]) == (3600, 1.8)
    assert (total["cost"], total["wasted_cost"]) == (40, 20)
    assert "GPU energy: 3.60 kWh   CO2: 1.8 kg   Cost: 40.00 EUR" in site.text()
    assert run_cost(run(), site.settings).co2_kg == approx(0.3)


def test_without_prices_nothing_is_made_up(site):
    site.store(run())
    report, cost = site.report(), run_cost(run(), site.settings)
    assert [report["currency"], report["total"]["cost"], report["total"]["co2_kg"]] == [None] * 3
    assert (cost.money, cost.co2_kg) == (None, None)
    assert "USD" not in site.text()


def test_hours_without_a_price_are_named(site):
    site.configure("[cost.gpu_types]\na100 = 2")
    site.store(run(), run(gpu(0, 3, **T4), gpu_types={"t4": 1}))
    assert "for want of a price: 3.0 GPU-hours" in site.text()


def test_amounts_as_text():
    assert [money_text(amount, "EUR") for amount in (0.5, 1234.5)] == ["0.50 EUR", "1,234 EUR"]
    texts = [co2_text(kg) for kg in (0.0001, 0.25, 12.34, 25_000)]
    assert texts == ["<1 g", "250 g", "12.3 kg", "25.0 t"]


def test_only_prices_that_change_places_matter_to_advice():
    def order(**cost):
        return price_order(settings_from({"cost": cost}).cost, inventory())

    before = order(gpu_hour=1, gpu_types={"a100": 1.5})
    assert order(gpu_hour=2, gpu_types={"a100": 1.6}, currency="EUR", co2_g_per_kwh=9) == before
    assert order(gpu_hour=14, gpu_types={"a100": 1.5}) != before
    assert order(gpu_hour=2) == order()
