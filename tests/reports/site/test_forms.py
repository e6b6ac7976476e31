"""The report as text, CSV, a page, SQL views and metrics."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gpueff.base.errors import GpueffError
from gpueff.cli.main import main
from gpueff.collector.verdicts import refresh_briefly
from gpueff.reports.job.guidance import meaning
from gpueff.reports.site.data import TABLES
from gpueff.reports.site.metrics import METRICS, write_metrics_if_due
from gpueff.reports.site.model import Group, SiteReport, Totals
from gpueff.reports.site.page import site_page
from tests.reports.site.stored_site import DAY, HOUR, gpu, run, unrecorded
from tests.rigs.browser import chromium
from tests.rigs.builders import START

MANUAL = Path(__file__).parents[3] / "docs" / "site-report.md"
NASTY = '=1+1<img src=x>"\x1b[2J\n\\'
CUT_OFF = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length"
WITH_METRICS = '[metrics]\nfile = "gpueff.prom"\n[cost]\ngpu_hour = 2\nco2_g_per_kwh = 100'


def nasty_run(**job):
    return run(name=NASTY, user=NASTY, account=NASTY, partition=NASTY, **job)


def test_names_stay_text_in_a_terminal(site):
    site.store(nasty_run(), unrecorded(nodes=[NASTY]))
    assert site.text().replace("\n", "").isprintable()


@pytest.mark.parametrize("table", ["groups", "worst-jobs", "nodes"])
def test_a_name_never_becomes_a_formula(site, table):
    site.store(nasty_run(), unrecorded(nodes=[NASTY]))
    cells = [cell for row in csv.reader(io.StringIO(site.text("--csv", table))) for cell in row]
    named = [cell for cell in cells if "1+1" in cell]
    assert named
    assert all(cell.startswith("'=") for cell in named)


def test_csv_has_all_groups_and_the_terminal_sums_the_rest(site):
    site.store(*(run(gpu(0, hours), user=f"u{hours}") for hours in range(1, 14)))
    rows = list(csv.DictReader(io.StringIO(site.text("--csv"))))
    assert [float(row["wasted_gpu_hours"]) for row in rows] == list(range(13, 0, -1))
    assert rows[0]["cost"] == ""
    assert re.search(r"3 others +3 +6\.0 +0 +6\.0", site.text())


def test_an_empty_period(site):
    assert "No GPU run ended in this period." in site.text("--html", site.root / "page.html")
    assert site.report()["total"]["runs"] == 0
    for table in TABLES:
        assert len(site.text("--csv", table).splitlines()) == 1


@pytest.mark.parametrize(
    ("words", "exit_code", "message"),
    [
        (["--by", "colour"], 2, "invalid choice"),
        (["--top", "0"], 2, "--top must be"),
        (["--json", "--csv"], 2, "not allowed with"),
        (["-S", "soon"], 2, "is not a time"),
        (["--html", "no-such-folder/page.html"], 1, "No such file"),
    ],
)
def test_mistakes_get_one_line(site, words, exit_code, message):
    assert site.gpueff("report", *words) == exit_code
    assert message in site.err
    assert (site.err.count("\n"), site.out) == (1, "")


def test_a_failed_report_leaves_the_old_page_and_no_empty_one(site):
    old, new = site.root / "old.html", site.root / "new.html"
    old.write_text("last month")
    for page in (old, new):
        assert site.gpueff("report", "-M", "gamma", "--html", page) == 1
    assert (old.read_text(), new.exists()) == ("last month", False)
    site.text("--html", old)
    assert old.read_text().lstrip().startswith("<!DOCTYPE html>")


def test_a_host_without_the_database_is_told_where_to_go(site):
    os.remove(site.settings.paths.database)
    assert site.gpueff("report") == 1
    assert "run this where `gpueff collect` runs" in site.err
    assert not os.path.exists(site.settings.paths.database)


def test_the_simulated_month_fits_a_terminal_and_shows_every_part(capsys):
    assert main(["demo", "--site-report"]) == 0
    text = capsys.readouterr().out
    assert "simulated" in text
    assert max(map(len, text.splitlines())) <= 80
    assert main(["demo", "--site-report", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [table for table in TABLES if not report[table]] == ["probable_fits", "not_imported"]
    assert all(meaning(row["code"]) for row in report["findings"] if row["code"])


def test_the_page_in_a_browser(site):
    site.configure(WITH_METRICS)
    site.store(nasty_run(), run(gpu(60)), unrecorded(start=START + 9 * DAY))
    file = site.root / "page.html"
    site.text("--html", file)
    with chromium() as browser:
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(file.as_uri())
        assert (requests, errors) == ([file.as_uri()], [])
        assert page.locator("img, script").count() == 0
        assert "=1+1<img src=x>" in page.inner_text("#jobs")
        assert "10.0 GPU-hours (33%) were wasted" in page.inner_text(".headline")
        widths = [each.bounding_box()["width"] for each in page.locator("#whole rect").all()]
        assert [30 * width / sum(widths) for width in widths] == pytest.approx([6, 10, 4, 10], 0.01)
        assert page.locator("#groups rect").count() == page.locator("#weeks rect").count() == 4
        assert page.locator(".scroll").evaluate_all(CUT_OFF) == 0
        page.set_viewport_size({"width": 360, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_large_sites_figures_fit_the_page():
    hours = {"allocated": 9e6, "used": 3e6, "idle": 4e6, "wasted": 2e6}
    total = Totals(900_000, **hours, energy_wh=3e9, money=2e7, wasted_money=4e6)
    report = SiteReport(0, 1, "user", [], "USD", 400, total=total, groups=[Group("a" * 12, total)])
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1000, "height": 800})
        page.set_content(site_page(report, 10))
        assert page.locator(".scroll").evaluate_all(CUT_OFF) == 0


def test_the_views_agree_with_a_jobs_json(site):
    site.store(run(gpu(40), gpu(0, uuid="GPU-1"), job_id_raw=7))
    assert site.gpueff(7, "--json") == 0, site.err
    (shown,) = json.loads(site.out)["runs"]
    columns = "cluster job_id job_id_raw user state start end util_pct coverage_pct energy_wh"
    of_gpus = "node uuid name util_pct mem_peak_mib mem_total_mib"
    for view, names, rows in (("runs", columns, [shown]), ("run_gpus", of_gpus, shown["gpus"])):
        query = f"SELECT {names.replace(' ', ',')} FROM {view} WHERE job_id_raw = 7"
        assert site.rows(query) == [tuple(row[name] for name in names.split()) for row in rows]


def test_the_manual_names_every_column_and_metric_and_its_queries_run(site):
    manual = MANUAL.read_text()
    site.store(run(start=int(time.time()) - DAY), unrecorded(start=int(time.time()) - DAY))
    names = {*TABLES, *site.report("-E", "now")["total"], *(f"gpueff_recent_{m}" for m in METRICS)}
    for view in ("runs", "run_gpus", "missing_records"):
        names |= {view, *(column[1] for column in site.rows(f"PRAGMA table_info({view})"))}
    assert {name for name in names if f"`{name}`" not in manual} == set()
    queries = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    assert queries
    assert all(map(site.rows, queries))


def metrics_of(site):
    with site.open() as db:
        refresh_briefly(db, site.settings, 60, time.time())
        write_metrics_if_due(db, site.settings, time.time())
    return (site.root / "gpueff.prom").read_text()


def samples(text):
    return {
        (sample.name.removeprefix("gpueff_recent_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_cover_the_last_day(site):
    site.configure(WITH_METRICS)
    start = int(time.time()) - 11 * HOUR
    site.store(run(start=start), run(start=start - DAY), unrecorded(start=start, partition="p"))
    found = samples(metrics_of(site))
    assert found["wasted_gpu_seconds", "lab", "gpu"] == 10 * HOUR
    assert found["wasted_cost", "lab", "gpu"] == 20
    assert found["finding_runs", "lab", "unused"] == 1
    assert found["node_runs_without_record", "lab", "gpu01"] == 1
    assert ("energy_joules", "lab", "p") not in found
    assert (site.root / "gpueff.prom").stat().st_mode & 0o777 == 0o644


def test_metrics_do_not_count_verdicts_that_are_out_of_date(site):
    site.store(run())
    site.report()
    site.configure(f"{WITH_METRICS}\n[advice]\nmin_elapsed_s = 100000")
    with site.open() as db:
        refresh_briefly(db, site.settings, 0, START + DAY)  # It has no time to judge.
        write_metrics_if_due(db, site.settings, now=START + DAY)
    found = samples((site.root / "gpueff.prom").read_text())
    assert ("wasted_gpu_seconds", "lab", "gpu") not in found
    assert found["unjudged_runs", "lab"] == 1


def test_metrics_are_written_only_when_due(site):
    site.configure(WITH_METRICS)
    first = metrics_of(site)
    site.store(run())
    assert metrics_of(site) == first
    os.utime(site.root / "gpueff.prom", (0, time.time() - 901))
    assert metrics_of(site) != first


def test_a_metrics_file_that_cannot_be_written_is_named(site):
    site.configure('[metrics]\nfile = "nowhere/gpueff.prom"')
    with pytest.raises(GpueffError, match=r"metrics file .*nowhere/gpueff\.prom: No such file"):
        metrics_of(site)


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
@pytest.mark.parametrize("runs", [0, 3])
def test_promtool_accepts_the_metrics(site, runs):
    site.configure(WITH_METRICS)
    start = int(time.time()) - 11 * HOUR
    silent = unrecorded(start=start, nodes=[NASTY])
    site.store(*[nasty_run(start=start), silent, run(gpu(50), start=start, nodes=[NASTY])][:runs])
    text = metrics_of(site)
    assert not runs or {key[0] for key in samples(text)} >= METRICS.keys()
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert (check.returncode, check.stderr) == (0, "")
