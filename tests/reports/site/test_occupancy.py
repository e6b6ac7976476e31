import random
from dataclasses import replace

import pytest
from pytest import approx  # noqa: PT013

from gpueff.inventory.catalog import recognise_device
from gpueff.inventory.installed import count_history
from gpueff.inventory.model import EarlierCounts, GpuType, Inventory, Offer
from gpueff.model.codec import encode
from gpueff.model.limits import Partition
from gpueff.reports.site.load import Load
from gpueff.spool.shared import SharedDirectory
from gpueff.standalone.demo import cluster as demo
from tests.reports.site.stored_site import HOUR, SLICE, gpu, inventory, run, task, unrecorded
from tests.rigs.builders import START

A100, A100_SLICE = "A100 80GB", "A100 80GB 1g.10gb slice"
L4 = {"name": "NVIDIA L4", "mem_total_mib": 23034, "power_limit_w": 72.0}
PERIOD = ("-S", START, "-E", START + 100 * HOUR)


def occupancy(site, *words, name=A100):
    rows = site.report(*PERIOD, *words)["occupancy"]
    return next(row for row in rows if row["gpu"] == name)


def plan(site, *words):
    return [(step["action"], step["gpu"]) for step in site.report(*PERIOD, *words)["plan"]]


def prose(site, *words):
    return " ".join(site.text(*PERIOD, *words).split())


def waited(hours, *gpus, at=0, **job):
    start = START + round(at * HOUR)
    return run(*gpus, start=start, eligible=start - round(hours * HOUR), **job)


def back_to_back(cards, *gpus, wait=5, **job):
    """Runs of ten hours that keep so many cards allocated for the whole period."""
    return [waited(wait, *gpus, at=at, **job) for at in range(0, 100, 10) for _ in range(cards)]


def store(site, *runs):
    """Stores the runs a second early, so that the last ones end within the period."""
    for each in runs:
        each.job.end -= each.job.end == START + 100 * HOUR
    site.store(*runs)


def two_types(a100s, l4s):
    def gpu_type(gres, name, mem_mib, node, count):
        offer = Offer(gres if gres == "l4" else "gpu", [], [], 4, 128, 1_024_000)
        hardware = recognise_device(name, mem_mib)
        return GpuType(gres, hardware, node, "x86_64", count=count, offers=[offer])

    types = [
        gpu_type("l4", L4["name"], L4["mem_total_mib"], "l4-01", l4s),
        gpu_type("a100", demo.a100(0).name, demo.a100(0).mem_total_mib, demo.NODE, a100s),
    ]
    return Inventory("lab", types=types, partitions={"gpu": Partition(), "l4": Partition()})


@pytest.mark.parametrize("seed", range(5))
def test_a_load_keeps_the_area_that_lies_in_its_period(seed):
    chance, load, area = random.Random(seed), Load(100, 777), 0
    for _ in range(200):
        start, end = sorted(chance.randrange(1000) for _ in range(2))
        level = chance.uniform(0, 8)
        load.add(start, end, level)
        area += level * max(0, min(end, 777) - max(start, 100))
    assert sum(load.means()) / len(load.means()) == approx(area / 677)


def test_only_the_part_of_a_run_inside_the_period_counts(site):
    before, after = waited(0, gpu(50, 40), at=-30), waited(0, gpu(50, 40), at=80)
    site.store(before, after, waited(0, gpu(50), gpu(50), at=20))
    for _ in range(2):  # The second time, the later run has its cached hours.
        row = occupancy(site)
        assert (row["installed"], row["allocated_pct"]) == (4, approx(100 * 50 / 400))
        assert row["used_pct"] == approx(100 * 25 / 400)
        site.report()


def test_a_period_in_which_no_run_ended_has_its_occupancy(site):
    site.store(waited(0, gpu(80, 300), at=-100))
    assert occupancy(site)["allocated_pct"] == approx(25)


def test_slices_count_against_slices_and_an_unused_type_is_listed(site):
    site.store(waited(0, gpu(50, 70, 4096, **SLICE), partition="mig", nodes=[demo.SLICE_NODE]))
    row = occupancy(site, name=A100_SLICE)
    assert (row["installed"], row["allocated_pct"]) == (28, approx(100 * 70 / 2800))
    assert (occupancy(site)["allocated_pct"], occupancy(site)["wait_s"]) == (0, None)


def test_a_run_on_two_types_counts_under_each(site):
    site.publish(two_types(4, 2))
    site.store(waited(0, gpu(50, 20), gpu(50, 20, 4096, **L4)))
    rows = site.report(*PERIOD)["occupancy"]
    assert {row["gpu"]: row["allocated_pct"] for row in rows} == approx({A100: 5, "L4": 10})


def test_use_that_was_not_measured_is_unknown(site):
    site.store(unrecorded())
    row = occupancy(site)
    assert (row["allocated_pct"], row["used_pct"]) == (approx(2.5), None)


def test_a_running_job_counts_up_to_its_last_record_and_once(site):
    ended, running = waited(0, gpu(50)), waited(0, gpu(100, 30), at=20)
    site.store(ended)
    for each in (ended, running):
        record = replace(each.records[0], ended_by=None)
        SharedDirectory(site.settings).publish_live(record, encode(record))
    row = occupancy(site)
    assert (row["allocated_pct"], row["used_pct"]) == approx((10, 35 / 4))


def test_a_running_job_is_of_its_type_before_the_inventory_knows_the_model(site):
    unnamed = two_types(4, 2)
    unnamed.types[1].hardware = replace(unnamed.types[1].hardware, card="A100", mem_source=None)
    site.publish(unnamed)
    site.store(waited(0, gpu(50), gpu_types={"a100": 1}))
    record = replace(waited(0, gpu(100, 30), at=20).records[0], ended_by=None)
    SharedDirectory(site.settings).publish_live(record, encode(record))
    rows = site.report(*PERIOD)["occupancy"]
    assert [(row["gpu"], row["is_complete"]) for row in rows] == [(A100, True), ("L4", True)]
    assert rows[0]["allocated_pct"] == approx(10)


def test_cards_count_while_they_were_installed(site):
    earlier = [EarlierCounts(START + 50 * HOUR, {A100: 2})]
    site.publish(replace(inventory(), earlier_counts=earlier))
    store(site, *back_to_back(2, gpu(90)))
    row = occupancy(site)
    assert (row["installed"], row["installed_now"]) == (3, 4)
    assert row["allocated_pct"] == approx(200 / 3)
    assert "A100 80GB: 3 is the mean. There are 4 now." in prose(site)
    assert plan(site) == []


def test_more_held_than_installed_gives_no_share_and_no_advice(site):
    store(site, *back_to_back(5, gpu(90)))
    row = occupancy(site)
    assert (row["installed"], row["allocated_pct"], row["wait_s"]) == (None, None, 5 * HOUR)
    assert plan(site) == []


def test_the_history_notes_new_cards_but_not_a_new_name():
    unnamed = two_types(4, 2)
    unnamed.types[1].hardware = replace(unnamed.types[1].hardware, card="A100", mem_source=None)
    assert count_history(unnamed, two_types(4, 2), 7) == []
    for earlier in (two_types(4, 2), unnamed):
        assert count_history(earlier, two_types(8, 2), 7) == [EarlierCounts(7, {"L4": 2, A100: 4})]


def test_an_array_waits_once_with_its_first_task(site):
    tasks = [task(n, gpu(90, 1), start=START + (n + 1) * HOUR, eligible=START) for n in range(30)]
    site.store(*tasks, waited(3, gpu(90)), waited(2, gpu(90)), waited(90, gpu(90), at=-1))
    row = occupancy(site)
    assert (row["jobs_started"], row["wait_s"], row["wait_p90_s"]) == (3, 2 * HOUR, 3 * HOUR)


def test_a_full_and_busy_type_is_short(site):
    store(site, *back_to_back(4, gpu(90)))
    assert plan(site) == [("short", A100)]
    assert "A100 80GB is short" in prose(site)


def test_a_full_type_without_waits_is_not_short(site):
    store(site, *back_to_back(4, gpu(90), wait=0))
    assert plan(site) == []


def test_a_type_that_was_full_only_while_jobs_waited_is_short(site):
    site.store(*(waited(at, gpu(90), at=at) for at in (0, 10, 20) for _ in range(4)))
    assert occupancy(site)["allocated_pct"] == approx(30)
    assert plan(site) == [("short", A100)]


def test_a_type_that_is_full_of_idle_jobs_is_not_short(site):
    store(site, *back_to_back(2, gpu(90)), *back_to_back(2, gpu(0)))
    assert plan(site) == [("badly-used", A100), ("fix", A100)]
    assert "Do not buy more yet" in prose(site)


def test_waits_beside_free_cards_are_not_cured_by_more(site):
    store(site, *back_to_back(1, gpu(90)))
    assert plan(site) == [("not-full", A100)]
    site.configure('[recorder]\npartitions = ["mig"]')
    assert plan(site) == []


def test_a_full_type_of_unknown_use_is_not_called_short(site):
    store(site, *(replace(each, records=[]) for each in back_to_back(4, gpu(90))))
    assert plan(site) == [("full", A100)]


@pytest.mark.parametrize(
    ("l4s", "l4_wait", "remedy"), [(20, 0, "move"), (20, 5, "split"), (3, 0, "split")]
)
def test_a_run_moves_only_to_a_type_with_room_and_else_to_a_slice(site, l4s, l4_wait, remedy):
    site.publish(two_types(8, l4s))
    busy = gpu(90, 10, 20_000, **L4)
    on_l4 = back_to_back(1, busy, wait=l4_wait, partition="l4", nodes=["l4-01"])
    store(site, *back_to_back(4, gpu(10, mem_mib=4096), wait=0), *on_l4)
    report = site.report(*PERIOD)
    (step,) = (step for step in report["plan"] if step["gpu"] == A100)
    assert step["action"] == remedy
    assert sum(fit["gpu_hours"] for fit in report["smaller_types"] + report["slices"]) == 400
    assert bool(report["splits"]) == (remedy == "split")


def test_a_part_of_the_site_has_its_own_share_and_no_plan(site):
    store(site, *back_to_back(3, gpu(90), account="ours"), *back_to_back(1, gpu(90), account="x"))
    assert occupancy(site, "-A", "ours")["allocated_pct"] == approx(75, abs=0.01)
    assert plan(site, "-A", "ours") == []


def test_nothing_moves_to_a_type_that_held_more_than_it_has(site):
    site.publish(two_types(8, 1))
    on_l4 = back_to_back(2, gpu(90, 10, 20_000, **L4), wait=0, partition="l4", nodes=["l4-01"])
    store(site, *back_to_back(4, gpu(10, mem_mib=4096), wait=0), *on_l4)
    assert plan(site) == [("split", A100)]


def test_a_run_without_a_record_in_a_partition_that_is_gone_keeps_its_nodes_type(site):
    site.store(run(), unrecorded(partition="retired"))
    report = site.report(*PERIOD)
    assert [row["gpu"] for row in report["gpu_types"]] == [A100]
    assert {row["gpu"] for row in report["occupancy"]} == {A100, A100_SLICE}
    row = occupancy(site)
    assert (row["allocated_pct"], row["is_complete"]) == (approx(5), True)


def test_long_waits_for_an_unknown_number_of_gpus_are_no_reason_not_to_buy(site):
    site.publish(two_types(2, 4))
    store(site, *back_to_back(4, gpu(95)))
    text = prose(site)
    assert "Some jobs waited long." in text
    assert "nothing to split or to buy" not in text
