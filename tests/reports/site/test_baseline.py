"""The site report on imported runs, alone and beside recorded ones."""

import csv
import io
import math
import random
import shutil
import statistics
from dataclasses import replace

import pytest

from gpueff.inventory.hours import gpu_hours, held_card
from gpueff.inventory.model import Inventory
from gpueff.model.js1 import js1_comment, read_js1_comment
from gpueff.model.peaks import Peaks
from gpueff.model.source import Source
from gpueff.reports.site.gather import site_sums
from gpueff.store.database import transaction
from gpueff.store.imported import imported_row, note_window, save_imported
from gpueff.store.totals import copy_period
from tests.reports.site.stored_site import DAY, gpu, inventory, run, unrecorded
from tests.rigs.builders import START

SMALLER = "A100 80GB 1g.10gb slice"


def row(made, fits=None):
    return imported_row(made, gpu_hours(made, inventory()), held_card(made, inventory()), fits)


def from_slurm(peaks=None, fits=None, wait_s=60, **job):
    """Ten hours of an A100 that only sacct tells of."""
    made = unrecorded(**job)
    made.job.peaks, made.job.eligible = peaks, made.job.start - wait_s
    return row(replace(made, source=Source.SLURM), fits)


def light(**job):
    return from_slurm(Peaks(12, 3000, 3000, 1200), SMALLER, **job)


def heavy(**job):
    return from_slurm(Peaks(100, 70_000, 70_000, 1200), **job)


def from_jobstats(util_pct, **job):
    made = run(gpu(util_pct), cpus=4, cpu_time_s=10, ram_mib=1000, ram_used_mib=10, **job)
    return row(read_js1_comment(made.job, js1_comment(made)))


def bring_in(site, *rows, read=(0, 2**32)):
    with site.open() as db, transaction(db):
        save_imported(db, rows)
        note_window(db, "lab", *read)


def words(text):
    return " ".join(text.split())


def test_a_baseline_has_hours_and_real_use_and_keeps_its_estimate_apart(site):
    bring_in(site, light(user="ann"), heavy(user="ann"), from_slurm(user="bob"))
    bring_in(site, from_jobstats(40, user="cy"))
    report = site.report()
    total, groups = report["total"], {each["name"]: each for each in report["groups"]}
    assert (total["runs"], total["imported_runs"], total["allocated_gpu_hours"]) == (4, 4, 40)
    assert (total["used_gpu_hours"], total["other_idle_gpu_hours"], total["util_pct"]) == (4, 6, 40)
    assert total["wasted_gpu_hours"] is None
    assert total["freeable_gpu_hours"] is None
    estimates = {name: each["probably_fit_gpu_hours"] for name, each in groups.items()}
    assert estimates == {"ann": 10, "bob": None, "cy": None}
    assert groups["ann"]["util_pct"] is None
    assert [(each["fits"], each["gpu_hours"]) for each in report["probable_fits"]] == [
        (SMALLER, 10)
    ]
    for table in ("smaller_types", "slices", "findings", "nodes", "worst_jobs"):
        assert report[table] == []
    text = words(site.text())
    assert "measured 10.0 of these hours, and the GPUs were busy 40% of that time" in text
    assert "Of these hours, 10.0 (50%) would probably fit a smaller GPU" in text
    assert "For 10.0 imported GPU-hours, Slurm has no usable peaks" in text
    assert "Wasted" not in text
    assert "Coverage" not in text
    assert "missing" not in text
    assert site.err == ""


def test_without_peaks_it_says_what_is_unknown_and_how_to_learn_it(site):
    bring_in(site, from_slurm())
    assert site.report()["total"]["probably_fit_gpu_hours"] is None
    text = words(site.text())
    assert "does not tell how busy the GPUs were" in text
    assert "from release 23.02" in text
    assert "`gpueff setup`" in text


def test_a_gap_in_a_comments_readings_asks_for_no_estimate(site):
    bring_in(site, {**from_jobstats(40), "idle_gpu_hours": 5})
    assert site.report()["total"]["unmeasured_gpu_hours"] == 1
    assert "Estimate" not in site.text()


def test_a_model_that_the_catalog_lacks_goes_by_its_gres_type(site):
    bring_in(site, {**from_slurm(), "gpu_label": None, "gpu_type": "z9"})
    assert [each["gpu"] for each in site.report()["gpu_types"]] == ["z9"]


def test_imported_runs_change_no_waste_coverage_or_plan_of_the_recorded(site):
    late = START + 20 * DAY
    site.publish(Inventory("lab"))  # It has no spare slices to move to.
    site.store(run(start=late), *(run(gpu(5, 48, 3000), start=late) for _ in range(40)))
    before = site.report()
    bring_in(site, light(), from_slurm(), from_jobstats(0))
    after = site.report()
    assert before["splits"]
    for table in ("plan", "splits", "slices", "smaller_types", "findings", "worst_jobs", "nodes"):
        assert after[table] == before[table]
    for figure, more in (("wasted", 0), ("freeable", 0), ("allocated", 30), ("unmeasured", 20)):
        name = f"{figure}_gpu_hours"
        assert after["total"][name] == pytest.approx(before["total"][name] + more)
    assert sum(week["runs"] for week in after["weeks"]) == 44
    text = words(site.text())
    assert "100% of the recorded runs' GPU-hours were measured" in text
    assert "Waste is not known for 3 imported runs (30.0 GPU-hours)" in text
    assert "Not measured, because" not in text


def test_waste_is_not_shown_as_0_where_only_imported_runs_were_measured(site):
    site.store(unrecorded())
    bring_in(site, from_jobstats(40))
    text = words(site.text())
    assert "Used: 4.0 Idle: 6.0 Unmeasured: 10.0" in text
    assert "None count as wasted" not in text


def test_metrics_leave_imported_runs_out(site):
    site.store(run())
    bring_in(site, light())
    with site.open() as db:
        assert (
            site_sums(db, site.settings, copy_period(db, 0, 2**32, "user", "lab")).total.runs == 1
        )


@pytest.mark.parametrize("by", ["user", "account", "partition", "gpu-type"])
def test_waits_are_the_median_and_the_ninth_decile(site, by):
    rng = random.Random(by)
    waits = {name: [rng.randrange(9000) for _ in range(n)] for name, n in (("a", 1), ("b", 30))}
    rows = [
        {**from_slurm(wait_s=wait_s, user=name, account=name, partition=name), "gpu_label": name}
        for name in waits
        for wait_s in waits[name]
    ]
    unknown = dict.fromkeys(("user", "account", "partition", "gpu_type", "gpu_label", "wait_s"))
    bring_in(site, *rows, from_slurm() | unknown)
    expected = {
        name: (statistics.median(own), sorted(own)[math.ceil(0.9 * len(own)) - 1])
        for name, own in waits.items()
    } | {None: (None, None)}
    report = site.report("--by", by)
    for table, key in (("groups", "name"), ("gpu_types", "gpu")):
        assert {
            each[key]: (each["wait_s"], each["wait_p90_s"]) for each in report[table]
        } == expected


def test_a_stopped_import_is_not_taken_for_a_quiet_time(site):
    bring_in(site, light(), read=(0, START + 10 * DAY))
    (gap,) = site.report()["not_imported"]
    assert (gap["cluster"], gap["start"]) == ("lab", START + 10 * DAY)
    assert "are missing. `gpueff import` adds them." in words(site.text())
    site.store(run(start=START + 10 * DAY))
    assert site.report()["not_imported"] == []


def test_the_page_and_csv_show_the_estimate_and_prices(site):
    site.configure("[cost]\ngpu_hour = 2\n")
    bring_in(site, light(user="<b>"), from_jobstats(40))
    page = site.root / "page.html"
    (fit,) = csv.DictReader(io.StringIO(site.text("--csv", "probable_fits", "--html", page)))
    assert (fit["fits"], float(fit["gpu_hours"])) == (SMALLER, 10)
    html = page.read_text()
    assert "Estimate: " in html
    assert "Median wait" in html
    assert "&lt;b&gt;" in html
    assert "GPU-hours wasted" not in html
    assert "<b>" not in html
    assert site.report()["total"]["cost"] == 40
    assert max(map(len, site.text().splitlines())) <= 80


def test_a_directory_of_ones_own_is_read_and_an_empty_one_stays_empty(site):
    own = site.root / "own"
    own.mkdir()
    assert site.gpueff("report", "--dir", own) == 1
    assert "gpueff import" in site.err
    assert not list(own.iterdir())
    bring_in(site, light())
    shutil.copy(site.settings.paths.database, own / "gpueff.db")
    site.store(run())
    assert site.report("--dir", own, "-M", "lab")["total"]["runs"] == 1
    assert site.err == ""


def test_a_week_that_no_import_has_read_is_not_shown_as_empty(site):
    rows = light(), light(start=START + 21 * DAY)
    bring_in(site, *rows, read=(0, START + DAY))
    assert [week["runs"] for week in site.report()["weeks"]] == [1, 1]
    bring_in(site)
    assert [week["runs"] for week in site.report()["weeks"]][:4] == [1, 0, 0, 1]


def test_the_cluster_is_named_in_any_case_as_for_the_import(site):
    bring_in(site, light())
    assert site.report("-M", "LAB")["total"]["runs"] == 1
