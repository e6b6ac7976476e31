"""The period before, each group's trend, and figures that add up as they are shown."""

import csv
import io
import json
import random
from datetime import datetime

import pytest

from gpueff.reports.site.hours import allocated_text, hours_columns, shown_parts
from gpueff.reports.site.model import SiteReport, Totals
from gpueff.reports.site.previous import previous_start
from tests.reports.site.stored_site import DAY, HOUR, gpu, run, unrecorded
from tests.rigs.builders import START, make_gpu


def words(site, *options):
    return " ".join(site.text(*options).split())


@pytest.mark.parametrize(
    ("before", "start", "end"),
    [
        ("2026-02-01", "2026-03-01", "2026-04-01"),
        ("2025-10-01", "2026-01-01", "2026-04-01"),
        ("2026-03-23", "2026-03-30", "2026-04-06"),
        ("2026-02-28T21:00", "2026-03-01", "2026-03-01T03:00"),
    ],
)
def test_the_period_before(before, start, end):
    before, start, end = (int(datetime.fromisoformat(t).timestamp()) for t in (before, start, end))
    assert previous_start(start, end) == before


def test_figures_stand_beside_the_earlier_ones(site):
    site.store(run(start=START - 50 * DAY), run(start=START - 9 * DAY))
    site.store(run(gpu(0, 5)), run(gpu(100, 15), user="bob", start=START + 14 * DAY))
    report = site.report()
    assert report["previous"]["complete"]
    assert report["previous"]["total"]["wasted_gpu_hours"] == 10
    assert [row["previous_wasted_gpu_hours"] for row in report["groups"]] == [10, 0]
    trend = [row["wasted_gpu_hours"] for row in report["trends"] if row["name"] == "alice"]
    assert trend == [5, 0, 0, 0]
    assert "Waste fell from 100% to 25% of the hours." in words(site)
    assert "Wasted 5.0 (25%) 10.0 (100%)" in words(site)
    rows = csv.DictReader(io.StringIO(site.text("--csv")))
    assert [row["previous_runs"] for row in rows] == ["1", "0"]
    assert site.report("-u", "bob")["previous"]["total"]["runs"] == 0


def test_those_who_no_longer_run_are_among_the_others(site):
    site.store(run(start=START - 50 * DAY), run(start=START - 9 * DAY, user="bob"), run())
    assert "1 other 0 0 0 0 0 0 10.0" in words(site)


def test_what_was_not_yet_recorded_is_unknown(site):
    site.store(run(user="bob"))
    report = site.report()
    assert report["previous"] is report["groups"][0]["previous_runs"] is None
    assert "Nothing is known of the period before." in words(site)
    site.store(run(start=START - 9 * DAY))
    report = site.report()
    assert (report["previous"]["complete"], report["groups"][0]["previous_runs"]) == (False, None)
    assert "Only a part of it is known" in words(site)


def test_lost_records_are_not_taken_for_less_waste(site):
    site.store(run(start=START - 9 * DAY), run(), unrecorded())
    assert "Waste cannot be compared" in words(site)


def test_a_long_period_has_few_steps(site):
    site.store(run(), run(start=START - 300 * DAY))
    report = site.report("-S", START - 365 * DAY)
    assert [row["runs"] for row in report["trends"]] == [1, 0, 0, 0, 0, 1]


def test_a_few_hours_at_the_periods_ends_make_no_trend(site):
    monday = int(datetime(2026, 9, 21).timestamp())
    idle_first = run(gpu(0, 1), start=monday - 2 * HOUR)
    busy_last = run(gpu(100, 1), start=monday + 14 * DAY)
    site.store(idle_first, busy_last)
    site.store(run(gpu(0, 4), start=monday), run(gpu(100, 5), start=monday))
    site.store(run(gpu(0, 5), start=monday + 7 * DAY), run(gpu(100, 4), start=monday + 7 * DAY))
    period = ("-S", monday - 3 * HOUR, "-E", monday + 14 * DAY + 3 * HOUR)
    assert "Wasted, week by week: 50%, 50%." in words(site, *period)
    report = site.report(*period)
    assert [row["runs"] for row in report["trends"]] == [3, 3]
    assert [row["runs"] for row in report["weeks"]] == [1, 2, 2, 1]


def test_a_run_has_one_leading_finding(site):
    growing = [(HOUR // 2, 10, 8000 + 3500 * step) for step in range(20)]
    site.store(run(make_gpu(*growing), job_id_raw=7, time_limit_s=2 * DAY))
    assert site.gpueff(7, "--json") == 0, site.err
    first, second, *_ = json.loads(site.out)["runs"][0]["findings"]
    assert (first["code"], second["code"]) == ("memory-growing", "low-use")
    report = site.report()
    assert report["findings"][0]["code"] == report["worst_jobs"][0]["finding"] == first["code"]
    assert site.rows("SELECT finding FROM runs") == [(first["code"],)]


def shown(cell):
    return 0 if cell[0] == "<" else float(cell.replace(",", ""))


@pytest.mark.parametrize("scale", [0.001, 0.3, 4, 60, 1e5])
def test_rows_and_columns_add_up_as_shown(scale):
    dice = random.Random(scale)
    for _ in range(40):
        rows = []
        for _ in range(dice.randint(1, 12)):
            used = scale * dice.random()
            wasted, other, unmeasured = (scale * max(0, dice.uniform(-1, 1)) for _ in range(3))
            hours = {"used": used, "wasted": wasted, "idle": wasted + other}
            allocated = used + wasted + other + unmeasured
            rows.append(Totals(1, judged_runs=1, allocated=allocated, **hours))
        report = SiteReport(0, 1, "user", [], total=Totals.of(rows))
        table = {n: [*map(shown, c.cells)] for n, c in hours_columns(report, rows).items()}
        totals = [allocated_text(report), *(hours for hours, _ in shown_parts(report).values())]
        assert [*map(sum, table.values())] == pytest.approx([*map(shown, totals)])
        unit = 10.0 ** -len(totals[0].partition(".")[2])
        for row, (allocated, *parts) in zip(rows, zip(*table.values(), strict=True), strict=True):
            assert allocated == pytest.approx(sum(parts))
            assert abs(allocated - row.allocated) < 1.5 * unit
            assert abs(parts[1] - row.wasted) < unit
