import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from gpueff.inventory.model import Inventory
from gpueff.reports.site.model import Fit, Split
from gpueff.reports.site.splits import plan_splits
from tests.reports.site.stored_site import DAY, gpu, run
from tests.rigs.builders import START

A100 = "A100 80GB"
PROFILES = ("1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb")


def fit(profile, cards, slowdown=1.0):
    """Runs that held so many whole cards, on average, for 100 hours."""
    return Fit(A100, profile, 1, 100 * cards, 100 * cards * slowdown)


@pytest.mark.parametrize(
    ("card", "counts"),
    [
        ("A30", {"1g.6gb": 4, "2g.12gb": 2, "4g.24gb": 1}),
        ("A100 40GB", {"1g.5gb": 7, "1g.10gb": 4, "2g.10gb": 3, "3g.20gb": 2, "4g.20gb": 1}),
        ("A100 80GB", dict(zip(PROFILES, (7, 4, 3, 2, 1), strict=True))),
        ("H100 80GB", dict(zip(PROFILES, (7, 4, 3, 2, 1), strict=True))),
        ("H100 94GB", {"1g.12gb": 7, "1g.24gb": 4, "2g.24gb": 3, "3g.47gb": 2}),
        ("H200", {"1g.18gb": 7, "1g.35gb": 4, "2g.35gb": 3, "3g.71gb": 2}),
        ("B200", {"1g.23gb": 7, "1g.45gb": 4, "2g.45gb": 3}),
        ("RTX PRO 6000", {"1g.24gb": 4}),
    ],
)
def test_slices_per_card_are_those_that_nvidia_smi_lists(card, counts):
    for profile, count in counts.items():
        # Only a slowdown below 1 frees a card where a card holds one slice.
        (split,) = plan_splits([Fit(card, profile, 1, 10_000, 5000)], 100)
        assert split.slices_per_card == count


def test_the_plan_allows_for_the_slowdown():
    assert plan_splits([fit("1g.10gb", 14, 1.5)], 100) == [Split(A100, 3, "1g.10gb", 7, 11)]


def test_small_demand_joins_a_larger_slice():
    plan = plan_splits([fit("2g.20gb", 1), fit("1g.10gb", 1)], 100)
    assert plan == [Split(A100, 1, "2g.20gb", 3, 1)]


def test_a_card_that_is_partly_filled_may_still_be_worth_splitting():
    assert plan_splits([fit("1g.10gb", 10)], 100) == [Split(A100, 2, "1g.10gb", 7, 8)]


def test_no_plan_that_frees_nothing_or_rests_on_hours():
    assert plan_splits([fit("1g.10gb", 1), fit("4g.40gb", 9, 1.2)], 100) == []
    assert plan_splits([fit("3g.40gb", 4, 2.0)], 100) == []
    assert plan_splits([fit("1g.10gb", 14)], 5) == []


@given(st.dictionaries(st.sampled_from(PROFILES), st.tuples(st.floats(0, 500), st.floats(1, 2))))
def test_a_plan_never_promises_more_cards_than_were_held(demand):
    plan = plan_splits([fit(profile, *each) for profile, each in demand.items()], 100)
    held = sum(cards for cards, _ in demand.values())
    assert sum(split.cards + split.cards_freed for split in plan) <= held + 1e-6


def test_a_site_without_slices_learns_what_to_split(site):
    site.publish(Inventory("lab"))
    small = [run(gpu(10, 240, mem_mib=4096)) for _ in range(9)]
    site.store(*small, run(gpu(10, 240)), run(gpu(95, 240, mem_mib=4096)))
    report = site.report("-E", START + 10 * DAY + 1)
    assert report["smaller_types"] == []
    (slices,), (split,) = report["slices"], report["splits"]
    assert (slices["fits"], slices["runs"], slices["gpu_hours"]) == ("1g.10gb", 9, 2160)
    # Busy a tenth of the time, on 14 of the card's 108 SMs.
    assert slices["slice_hours"] == approx(2160 * (0.9 + 0.1 * 108 / 14), rel=0.01)
    assert (split["cards"], split["profile"], split["slices_per_card"]) == (2, "1g.10gb", 7)


def test_hours_that_fit_a_type_of_this_site(site):
    site.store(run(gpu(10, mem_mib=4096)), run(gpu(10)))
    expected = {"gpu": A100, "fits": "A100 80GB 1g.10gb slice", "runs": 1, "gpu_hours": 10}
    assert site.report()["smaller_types"] == [expected]


def test_a_new_cluster_is_planned_for_over_its_own_time(site):
    site.publish(Inventory("lab"), Inventory("old"))
    site.store(run(cluster="old", start=START - 19 * DAY))
    site.store(*(run(gpu(10, 240, mem_mib=4096)) for _ in range(9)))
    (split,) = site.report("-M", "lab", "-E", START + 10 * DAY + 1)["splits"]
    assert split["cards"] == 2


def test_hours_of_records_are_not_taken_for_too_little_demand(site):
    site.store(*(run(gpu(10, mem_mib=4096)) for _ in range(20)))
    assert "It takes a day of records" in site.text("-E", START + DAY // 2)
