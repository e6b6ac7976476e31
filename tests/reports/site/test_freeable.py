"""Freeable hours in the site report, and busy runs in the plan for MIG."""

from dataclasses import replace

import pytest

from gpueff.advice.rules import RULE_FILES
from gpueff.collector.verdicts import judged_period
from gpueff.reports.site.gather import site_report
from gpueff.reports.site.model import Totals
from gpueff.reports.site.text import site_text
from tests.reports.site.stored_site import HOUR, gpu, inventory, run, task, unrecorded
from tests.rigs.builders import make_gpu


def light(hours=10):
    return make_gpu((hours * HOUR, 99, 4096, 75))


def test_every_form_has_the_freeable_hours(site):
    site.store(run(light()), run(gpu(95), user="bob"), unrecorded(user="carol"))
    report = site.report()
    freeable = report["total"]["freeable_gpu_hours"]
    (fit,) = report["smaller_types"]
    assert 3 <= freeable <= 10 * 6 / 7
    assert (fit["runs"], report["total"]["wasted_gpu_hours"]) == (1, pytest.approx(0, abs=0.2))
    by_user = {group["name"]: group["freeable_gpu_hours"] for group in report["groups"]}
    assert by_user == {"alice": freeable, "bob": 0, "carol": None}
    assert dict(site.rows("SELECT user, freeable_gpu_hours FROM runs")) == pytest.approx(by_user)
    assert ",worst_job_name,freeable_gpu_hours," in site.text("--csv").splitlines()[0]
    page = site.root / "page.html"
    for text in (" ".join(site.text("--html", page).split()), page.read_text()):
        assert f"would free {freeable:.1f} GPU-hours" in text


def test_a_voided_run_frees_nothing(site):
    site.store(run(light(), job_id_raw=7))
    assert site.gpueff("void", "7", "--reason", "a benchmark") == 0
    assert site.report()["total"]["freeable_gpu_hours"] == 0


def test_an_arrays_tasks_count_no_hour_twice(site):
    site.store(task(0, gpu(2, mem_mib=4096)), task(1, gpu(8, mem_mib=4096)))
    total = site.report()["total"]
    larger = max(total["wasted_gpu_hours"], total["freeable_gpu_hours"])
    query = "SELECT sum(max(wasted_gpu_hours, freeable_gpu_hours)) FROM runs"
    assert total["freeable_gpu_hours"] > 0
    assert site.rows(query) == [(pytest.approx(larger),)]


@pytest.mark.parametrize(("util_pct", "runs"), [(35, 1), (45, 1), (95, 0)])
def test_a_half_busy_run_counts_for_mig_at_a_site_without_slices(site, util_pct, runs):
    whole = inventory()
    site.publish(
        replace(
            whole,
            types=[
                t for t in whole.types if t.hardware.card == "A100 80GB" and not t.hardware.profile
            ],
        )
    )
    site.store(run(gpu(util_pct, mem_mib=4096)))
    report = site.report()
    assert (report["smaller_types"], len(report["slices"])) == ([], runs)


def test_a_hang_is_listed_without_waste_or_a_slice(site):
    phases = (HOUR, 95, 60000, 350), (4 * HOUR, 100, 60000, 90)
    site.store(run(make_gpu(*phases), make_gpu(*phases, uuid="GPU-1"), state="TIMEOUT"))
    report = site.report()
    (row,) = report["findings"]
    assert (row["code"], row["wasted_gpu_hours"], report["slices"]) == ("waiting", 0, [])


def test_every_findings_line_fits_a_terminal(site):
    site.store(run())
    with site.open() as db:
        report = site_report(db, site.settings, judged_period(db, site.settings, 0, 2**32))
    report.findings = {file.RULE.code: Totals(runs=1) for file in RULE_FILES}
    assert max(map(len, site_text(report, 10).splitlines())) <= 80
