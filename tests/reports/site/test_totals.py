"""The report's GPU-hours."""

import os
import tempfile
import time
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from gpueff.store.totals import week_edges
from tests.reports.site.stored_site import (
    DAY,
    HOUR,
    SLICE,
    StoredSite,
    gpu,
    inventory,
    run,
    task,
    unrecorded,
)
from tests.rigs.builders import START, make_gpu

PARTS = ("used", "wasted", "other_idle", "unmeasured")


def hours(row):
    return approx(tuple(row[f"{part}_gpu_hours"] for part in ("allocated", *PARTS)), abs=1e-4)


def on_shards(own_pct, shares=1):
    shared = gpu(100)
    shared.own = gpu(own_pct).usage
    return run(shared, gpu_shares=shares, gpu_count=None, gpu_types={}, gpus_requested=None)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        pytest.param(run(gpu(90)), (10, 9, 0, 1, 0), id="busy"),
        pytest.param(run(), (10, 0, 10, 0, 0), id="unused"),
        pytest.param(run(gpu(90), gpu(0)), (20, 9, 11, 0, 0), id="one of two unused"),
        pytest.param(run(gpu(0, 7, **SLICE)), (1, 0, 1, 0, 0), id="slice"),
        pytest.param(
            run(make_gpu((7 * HOUR, None, 4096), **SLICE)),
            (1, None, None, None, 1),
            id="unmeasured slice",
        ),
        pytest.param(run(gpu(0, 5), elapsed_s=10 * HOUR), (10, 0, 0, 5, 5), id="half covered"),
        pytest.param(run(gpu(80, 11), elapsed_s=10 * HOUR), (10, 8, 0, 2, 0), id="long prolog"),
        pytest.param(unrecorded(gpu_count=4), (40, None, None, None, 40), id="no record"),
        pytest.param(
            unrecorded(gpu_types={"1g.10gb": 1}, nodes=["mig01"], elapsed_s=7 * HOUR),
            (1, None, None, None, 1),
            id="slice without a record",
        ),
        pytest.param(
            run(gpu(50), gpu_count=None, nodes=["gpu01", "gpu02"]),
            (20, 5, 0, 5, 10),
            id="silent node, GPUs not in accounting",
        ),
        pytest.param(on_shards(0), (2.5, 0, 2.5, 0, 0), id="idle shard of a busy GPU"),
        pytest.param(on_shards(40, shares=2), (5, 2, 0, 3, 0), id="two shards"),
        pytest.param(on_shards(0, shares=0), (None,) * 5, id="shards not in accounting"),
        pytest.param(
            unrecorded(gpu_shares=1), (2.5, None, None, None, 2.5), id="shard without a record"
        ),
    ],
)
def test_hours_of_one_run(site, stored, expected):
    site.store(stored)
    assert expected == hours(site.report()["total"])


def test_a_shard_of_unknown_size_is_left_out_and_named(site):
    without_shards = inventory()
    without_shards.types[-1].shares_per_gpu = None
    site.publish(without_shards)
    site.store(on_shards(0), run(gpu(90)))
    total = site.report()["total"]
    assert (total["runs"], total["uncounted_runs"], total["allocated_gpu_hours"]) == (2, 1, 10)
    assert "share of a card is not known: 1 run" in site.text()


def test_unmeasured_hours_are_not_shown_as_idle(site):
    site.store(unrecorded())
    assert site.report()["total"]["util_pct"] is None
    text = site.text()
    assert "none of which were measured" in text
    assert ["alice", "1", "10.0", "-", "-", "-", "10.0"] in [
        line.split()[:7] for line in text.splitlines()
    ]


def test_every_run_of_a_requeued_job_counts(site):
    minutes = {0: 60, DAY: 70, 2 * DAY: 20}
    site.store(*(run(gpu(90, m / 60), job_id_raw=400, start=START + s) for s, m in minutes.items()))
    total = site.report()["total"]
    assert (total["runs"], total["allocated_gpu_hours"]) == (3, 2.5)


def test_a_run_counts_whole_in_the_period_in_which_it_ended(site):
    site.store(run())
    end = START + 10 * HOUR

    def allocated(first, last):
        return site.report("-S", first, "-E", last)["total"]["allocated_gpu_hours"]

    assert (allocated(START - DAY, end), allocated(end, end + DAY)) == (0, 10)


def test_the_default_period_is_the_30_days_up_to_now(site):
    now = int(time.time())
    site.store(*(run(start=now - 10 * HOUR - days * DAY) for days in (0, 29, 31)))
    assert site.gpueff("report") == 0
    assert "2 runs held 20.0 GPU-hours" in site.out


@pytest.mark.parametrize(
    ("by", "names"),
    [
        ("user", ["bob", "alice"]),
        ("account", ["art", "physics"]),
        ("partition", ["old", "gpu"]),
        ("GPU_type", ["T4", "A100 80GB"]),
    ],
)
def test_groups_come_worst_first(site, by, names):
    t4 = gpu(0, 2, name="Tesla T4", mem_total_mib=15360)
    site.store(run(gpu(90)), run(t4, user="bob", account="art", partition="old", name="oops"))
    groups = site.report("--by", by)["groups"]
    assert [group["name"] for group in groups] == names
    assert [group["worst_job_name"] for group in groups] == ["oops", None]


def test_worst_jobs_fold_an_array_and_leave_out_good_jobs(site):
    tasks = [task(number, gpu(0, 3)) for number in range(5)]
    others = [run(job_id_raw=7, name="a"), run(gpu(0, 20), job_id_raw=8, name="b")]
    others.append(run(gpu(90, 99), name="c"))
    site.store(*tasks, *others)
    jobs = [(j["job_id"], j["runs"], j["wasted_gpu_hours"]) for j in site.report()["worst_jobs"]]
    assert jobs == [("8", 1, 20), ("200", 5, 15), ("7", 1, 10)]
    assert len(site.report("--top", 2)["worst_jobs"]) == 2


def test_an_array_with_a_requeued_task_is_counted_in_runs(site):
    again = task(1, gpu(0, 3), start=START + 4 * HOUR)
    site.store(task(0, gpu(0, 3)), task(1, gpu(0, 3)), again)
    assert "200 (3 runs)" in site.text()


def test_nodes_with_missing_records_or_faults(site):
    lost, hot, warm = gpu(50), gpu(50), gpu(50)
    lost.lost, hot.throttled_s, warm.throttled_s = True, 2 * HOUR, 5
    site.store(
        run(warm),
        run(lost, nodes=["n1"]),
        run(hot, nodes=["n2"]),
        *(unrecorded(nodes=["n3"]) for _ in range(2)),
        unrecorded(nodes=["n4"], start=START - 9 * DAY),
    )
    report = site.report()
    columns = ("node", "runs_with_lost_gpu", "runs_without_record", "throttled_gpu_hours")
    found = [tuple(node[column] for column in columns) for node in report["nodes"]]
    assert found == [("n1", 1, 0, 0), ("n3", 0, 2, None), ("n2", 0, 0, 2)]
    assert report["unmeasured"] == [{"reason": "no node sent a record", "gpu_hours": 20}]


def test_throttling_is_unknown_only_on_a_node_without_any_record(site):
    site.store(unrecorded(nodes=["n1"]), unrecorded(nodes=["n2"]), run(nodes=["n2"]))
    hours = {node["node"]: node["throttled_gpu_hours"] for node in site.report()["nodes"]}
    assert hours == {"n1": None, "n2": 0}
    assert site.text()


def test_a_cards_fault_is_no_missing_record(site):
    haunted = gpu(0, 3)
    haunted.ghost_s = 10 * HOUR
    site.store(run(haunted, gpu(50), nodes=["n1"]), unrecorded(nodes=["n2"]))
    nodes = {node["node"]: node for node in site.report()["nodes"]}
    counts = {n: (x["runs_without_record"], x["runs_with_faulty_gpu"]) for n, x in nodes.items()}
    assert counts == {"n1": (0, 1), "n2": (1, 0)}
    assert "a process that ended before the job" in nodes["n1"]["problem"]
    assert site.rows("SELECT node FROM missing_records") == [("n2",)]


def test_clusters_together_or_alone(site):
    site.store(run(), run(cluster="beta"))
    assert site.report()["total"]["runs"] == 2
    assert site.report("-M", "beta")["total"]["runs"] == 1
    assert site.gpueff("report", "-M", "gamma") == 1
    assert site.err == "gpueff: no run of cluster gamma is stored; there are: beta, lab\n"


@pytest.fixture
def berlin_time():
    before = os.environ.copy()
    os.environ["TZ"] = "CET-1CEST,M3.5.0,M10.5.0/3"
    time.tzset()
    yield
    del os.environ["TZ"]
    os.environ.update(before)
    time.tzset()


@pytest.mark.usefixtures("berlin_time")
def test_weeks_start_on_mondays_when_the_clocks_change():
    start, end = (int(datetime(2026, *day, 12).timestamp()) for day in ((3, 18), (4, 2)))
    days = [f"{datetime.fromtimestamp(edge):%a %d %H}" for edge in week_edges(start, end)]
    assert days == ["Wed 18 12", "Mon 23 00", "Mon 30 00", "Thu 02 12"]


@st.composite
def any_run(draw):
    phase = st.tuples(st.integers(1, 9 * HOUR), st.sampled_from([None, 0, 8, 95]), st.just(4000))
    device = draw(st.sampled_from([{}, SLICE]))
    phases = draw(st.lists(st.lists(phase, min_size=1, max_size=2), min_size=1, max_size=2))
    gpus = [make_gpu(*each, **device) for each in phases]
    job = {
        "user": draw(st.sampled_from(["alice", "bob", None])),
        "partition": draw(st.sampled_from(["gpu", "free"])),
        "start": START + draw(st.integers(0, 27 * DAY)),
        "elapsed_s": draw(st.integers(0, 9 * HOUR)),
        "gpu_count": len(gpus) + draw(st.integers(0, 1)),
    }
    number = draw(st.none() | st.integers(0, 99))
    made = run(*gpus, **job) if number is None else task(number, *gpus, **job)
    if draw(st.integers(0, 5)) == 0:
        made.records, device = [], {}
    return made, job["gpu_count"] * job["elapsed_s"] / HOUR * device.get("card_share", 1)


@settings(max_examples=40)
@given(
    st.lists(any_run(), max_size=8, unique_by=lambda each: each[0].job.job_id_raw),
    st.sampled_from(["user", "partition", "gpu-type"]),
)
def test_the_parts_add_up_to_the_totals(runs, by):
    with tempfile.TemporaryDirectory() as directory:
        site = StoredSite(Path(directory))
        site.configure("[cost]\nco2_g_per_kwh = 300\n[cost.partitions.gpu]\ngpu_hour = 2")
        site.store(*(each for each, _ in runs))
        report = site.report("--by", by)
    total = report["total"]
    assert total["allocated_gpu_hours"] == approx(sum(held for _, held in runs), abs=1e-4)
    for row in (total, *report["groups"], *report["weeks"], *report["findings"]):
        parts = [row[f"{part}_gpu_hours"] for part in PARTS]
        if row["runs"] and row["util_pct"] is None:
            assert parts[:3] == [None] * 3
            parts = parts[3:]
        assert min(parts) >= 0
        assert sum(parts) == approx(row["allocated_gpu_hours"], abs=1e-4)
    for table in ("groups", "weeks", "findings"):
        for name in total.keys() - {"util_pct", "coverage_pct"}:
            summed = sum(row[name] or 0 for row in report[table])
            assert summed == approx(total[name] or 0, abs=1e-4), (table, name)
    for table, column, name in (
        ("unmeasured", "gpu_hours", "unmeasured_gpu_hours"),
        ("worst_jobs", "wasted_gpu_hours", "wasted_gpu_hours"),
    ):
        assert sum(row[column] for row in report[table]) == approx(total[name] or 0, abs=1e-4)


def test_a_job_of_seconds_rounds_to_nothing_nowhere(site):
    site.configure("[cost]\ngpu_hour = 0.01\nco2_g_per_kwh = 1")
    site.store(run(make_gpu((10, 0, 0))))
    total = site.report()["total"]
    assert total["cost"] == approx(0.01 * 10 / HOUR, rel=1e-6)
    assert total["co2_kg"] == approx(60 * 10 / HOUR / 1e6, rel=1e-3)
    assert "1 run held 0.0028 GPU-hours" in site.text()
