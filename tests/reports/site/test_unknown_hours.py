"""Hours that nobody measured are unknown in every form, and one formula counts the others."""

import csv
import io
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpueff.advice.judge import judge
from gpueff.inventory.hours import gpu_hours
from gpueff.model.comment import read_text_comment, text_comment
from gpueff.reports.site.metrics import write_metrics_if_due
from tests.reports.site.stored_site import DAY, HOUR, SLICE, gpu, inventory, run, unrecorded
from tests.reports.site.test_forms import WITH_METRICS, samples
from tests.rigs.builders import START, make_gpu

UNKNOWN = ("used_gpu_hours", "wasted_gpu_hours", "other_idle_gpu_hours", "wasted_cost")


@pytest.fixture
def dark_site(site):
    """Nothing was measured in the partition "dark"."""
    site.configure(WITH_METRICS)
    site.store(run(gpu(90)), unrecorded(partition="dark"), run(gpu(None), partition="dark"))
    return site


def test_json_and_csv(dark_site):
    groups = {row["name"]: row for row in dark_site.report("--by", "partition")["groups"]}
    assert [groups["dark"][key] for key in UNKNOWN] == [None] * 4
    assert [groups["gpu"][key] for key in UNKNOWN] == [9, 0, 1, 0]
    rows = csv.DictReader(io.StringIO(dark_site.text("--by", "partition", "--csv")))
    dark = next(row for row in rows if row["name"] == "dark")
    assert [dark[key] for key in (*UNKNOWN, "unmeasured_gpu_hours")] == [""] * 4 + ["20.0"]


def test_the_view(dark_site):
    dark_site.report()
    query = """SELECT sum(allocated_gpu_hours), sum(used_gpu_hours), sum(idle_gpu_hours),
        sum(wasted_gpu_hours), sum(unmeasured_gpu_hours)
        FROM runs GROUP BY partition ORDER BY partition"""
    assert dark_site.rows(query) == [(20, None, None, None, 20), pytest.approx((10, 9, 1, 0, 0))]


def test_metrics(dark_site):
    dark_site.report()
    with dark_site.open() as db:
        write_metrics_if_due(db, dark_site.settings, now=START + DAY)
    found = samples((dark_site.root / "gpueff.prom").read_text())
    dark = {key[0] for key in found if key[-1] == "dark"}
    assert dark == {"runs", "allocated_gpu_seconds", "unmeasured_gpu_seconds", "cost"}
    assert found["wasted_gpu_seconds", "lab", "gpu"] == 0


@settings(max_examples=40)
@given(
    st.lists(st.none() | st.integers(0, 100), min_size=1, max_size=20),
    st.sampled_from([{}, SLICE]),
    st.integers(10, 20),
)
def test_a_comment_gives_the_hours_of_the_record(utils, device, held_hours):
    whole = run(*(gpu(util, mem_mib=4096, **device) for util in utils), elapsed_s=held_hours * HOUR)
    stated = read_text_comment(whole.job, text_comment(whole))
    expected = gpu_hours(whole, inventory())
    # The comment rounds coverage to a whole percent.
    close = pytest.approx(asdict(expected), abs=0.006 * expected.allocated)
    assert asdict(gpu_hours(stated, inventory())) == close


def test_a_slice_without_utilization_wastes_its_time_without_a_process(site):
    left = make_gpu((HOUR, None, 4096), (6 * HOUR, None, 0), **SLICE)
    left.attached_s = left.own_attached_s = HOUR
    site.store(run(left))
    total = site.report()["total"]
    wasted = total["wasted_gpu_hours"]
    assert (wasted, total["used_gpu_hours"]) == (pytest.approx(6 / 7, abs=0.02), None)
    assert total["unmeasured_gpu_hours"] == pytest.approx(1 - wasted)
    query = "SELECT used_gpu_hours, wasted_gpu_hours, unmeasured_gpu_hours FROM runs"
    assert site.rows(query) == [pytest.approx((None, wasted, 1 - wasted))]
    assert "GPU-hours (8" in " ".join(site.text().split())


@pytest.mark.parametrize("from_comment", [False, True])
@pytest.mark.parametrize("count", [1, 2, 16])
def test_a_jobs_own_waste_is_the_site_reports(site, count, from_comment):
    whole = run(*(gpu(10, mem_mib=4096) for _ in range(count)), elapsed_s=11 * HOUR)
    site.store(whole)
    own = read_text_comment(whole.job, text_comment(whole)) if from_comment else whole
    wasted = judge(own, inventory(), site.settings).wasted_gpu_hours
    assert wasted == pytest.approx(9 * count, rel=0.005)
    assert site.report()["total"]["wasted_gpu_hours"] == pytest.approx(9 * count)
