"""My jobs and a workload's page, against the commands on the same site."""

import html
import json
import re
import time

import pytest

from gpueff.advice.history import history_from
from gpueff.cli.main import main
from gpueff.model.workload import script_workload
from gpueff.query.sources import Sources
from gpueff.reports.web.app import create_app
from gpueff.reports.web.source import ClusterSource
from gpueff.spool.workloads import write_history
from gpueff.standalone.demo import cluster
from tests.reports.job.conftest import LoginHost
from tests.reports.job.samples import SLICE_OPTION
from tests.reports.job.test_workloads_command import SMALL, ran
from tests.rigs.builders import make_gpu, make_run

BUSY = (7200, 95, 70000)
TRAIN = script_workload("lab", 2001, "/home/alice/train.sh")
TRAIN_PAGE = f"/workload/{TRAIN.key}"


@pytest.fixture
def host(tmp_path):
    return LoginHost(tmp_path)


@pytest.fixture
def get(host, monkeypatch):
    monkeypatch.setattr(ClusterSource, "uid", 2001)
    client = create_app(ClusterSource(str(host.config))).test_client()

    def page(url, status=200):
        response = client.get(url)
        assert response.status_code == status, text(response.text)
        return response.text

    return page


def text(page):
    body = page.partition("<main")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def job_ids(page):
    return re.findall(r'<td><a href="/job/(\w+)', page)


def store(host, runs):
    write_history(host.settings, history_from(runs, cluster.inventory(), host.settings))


def changed(host, **last):
    """Three runs of two hours on an A100, and then one on a slice."""
    runs = ran(host, [SMALL] * 3, kept="archive")
    gpu, start = make_gpu((9000, 60, 4096)), runs[-1].job.end + 600
    gpu.device = cluster.a100_slice(0)
    job = {"partition": "mig", "gpu_types": {"1g.10gb": 1}, "workload": TRAIN, **last}
    runs.append(make_run(gpu, job_id_raw=103, start=start, **job))
    host.add(runs[-1], JobName="train", SubmitLine="sbatch /home/alice/train.sh", WorkDir="/")
    store(host, runs)


@pytest.mark.parametrize("kept", ["history", "archive", "comment"])
def test_the_advice_comes_first_and_the_figures_are_the_commands(host, get, capsys, kept):
    ran(host, [SMALL] * 3, kept=kept)
    ran(host, [BUSY] * 2, "/home/alice/good.sh", first=110, kept=kept, name="good")
    page = get("/")
    worth, _, rest = text(page).partition("Other workloads")
    assert "gpueff fix train.sh" in worth
    assert f"#SBATCH {SLICE_OPTION}" in worth
    assert "good.sh" not in worth
    assert "good.sh fine" in rest
    assert job_ids(page) == ["111", "110", "102", "101", "100"]
    main(["-a", "-S", "now-30days", "--config", str(host.config)])
    assert capsys.readouterr().out.splitlines()[-1] in worth
    main(["workloads", "-a", "--json", "--config", str(host.config)])
    wasted = json.loads(capsys.readouterr().out)["workloads"][0]["wasted_gpu_hours"]
    said = f"In 3 runs, the GPUs were busy 10% of the time. {wasted:.1f} GPU-hours were wasted."
    assert said in worth
    assert said in text(get(TRAIN_PAGE))


def test_filters_choose_jobs_workloads_and_totals(host, get):
    ran(host, [SMALL] * 3)
    ran(host, [BUSY] * 2, "/home/alice/good.sh", first=110, name="good")
    for query in ("name=OO", "name=g*", "finding=fine"):
        page = get(f"/?{query}")
        assert job_ids(page) == ["111", "110"]
        assert "train" not in text(page)
        assert "Total: 2 jobs, 4.0 GPU-hours" in page
    assert job_ids(get("/?finding=too-large")) == ["102", "101", "100"]
    assert "fits this filter" in get("/?name=good&finding=too-large")


def test_a_short_period_still_gets_advice_that_suits_all_recent_runs(host, get):
    ran(host, [(7200, 10, 70000)], kept="archive")
    ran(host, [SMALL] * 2, first=225, kept="archive")
    page = get("/?days=7")
    assert "In 3 runs" in page
    assert SLICE_OPTION not in page
    starts = [int(call[call.index("-S") + 1][3:]) for call in host.sacct_calls() if "-S" in call]
    assert sorted(round((time.time() - start) / 86400) for start in starts) == [7, 30]


def test_pages_hold_each_job_once_and_keep_the_filter(host, get):
    ran(host, [(60, 95, 70000)] * 55)
    for url in ("/?name=train", TRAIN_PAGE):
        first = get(url)
        older = html.unescape(re.search(r'href="([^"#]*)[^"]*">Older', first)[1])
        assert url.partition("?")[2] in older
        assert job_ids(first) + job_ids(get(older)) == [str(n) for n in range(154, 99, -1)]
    assert "51 to 55 of 55" in get("/?page=999")


def test_of_many_workloads_the_wasteful_and_the_latest_are_shown(host, get):
    ran(host, [SMALL] * 3)
    for n in range(22):
        ran(host, [BUSY], f"/home/alice/good{n}.sh", first=110 + n)
    page = text(get("/"))
    assert "gpueff fix train.sh" in page
    assert "good21.sh" in page
    assert "Not shown: 3 more workloads" in page
    assert "good0.sh" in get("/?name=good0")


@pytest.mark.parametrize(
    "query", ["days=0", "days=x", "days=99999", "page=-1", "page=²", "cluster=a%00", "cluster=all"]
)
def test_a_bad_address_is_refused(host, get, query):
    ran(host, [SMALL])
    assert "in the address" in get(f"/?{query}", 400)
    assert "in the address" in get(f"{TRAIN_PAGE}?{query}", 400)


def test_names_stay_text(host, get):
    name = "<img src=x>\u202e\t\x1b"
    ran(host, [SMALL] * 3, "/home/alice/<img>\u202e.sh", name=name)
    page = get("/")
    for each in (page, get(re.search(r"/workload/\w+", page)[0]), get('/?name="><img>')):
        assert not re.search("<img|\u202e|\x1b", each)
    assert "<img src=x>" in text(page)


def test_no_jobs_is_said_with_a_way_on(get):
    page = get("/")
    assert "No GPU jobs of yours in the last 30 days." in text(page)
    assert 'href="/?days=90"' in page


def test_without_hooks_it_says_how_to_record(host, get, monkeypatch):
    settings = host.settings
    settings.file = None
    monkeypatch.setattr(ClusterSource, "settings", settings)
    assert "add the line <code>gpueff record</code>" in get("/")


def test_a_computer_without_slurm_is_told_where_to_go_and_not_to_wait(host, get):
    (host.root / "sacct").unlink()
    for url in ("/", "/job/7"):
        said = text(get(url, 503))
        assert "gpueff web --demo" in said
        assert "Try again in" not in said


def test_a_fine_workload_says_where_its_waste_is_explained(host, get):
    ran(host, [(7200, 20, 70000), *[BUSY] * 4])
    said = text(get(TRAIN_PAGE))
    assert "Nothing to change" in said
    assert "Some runs wasted 1.6 GPU-hours. Their own reports say why." in said


def test_the_time_of_short_runs_together_is_not_called_one_run(host, get):
    ran(host, [(20, 10, 4096)] * 2)
    assert "Together the runs ran for 40 seconds" in text(get(TRAIN_PAGE))


def test_stored_workloads_outlast_sacct(host, get):
    ran(host, [SMALL] * 3)
    (host.root / "sacct").write_text("#!/bin/sh\necho Connection refused >&2\nexit 1\n")
    page = text(get("/", 503))
    assert "Connection refused" in page
    assert "gpueff fix train.sh" in page
    assert "No GPU jobs" not in page
    assert "The latest runs may be missing" in get(TRAIN_PAGE)


def test_a_change_shows_what_it_saved(host, get):
    changed(host)
    page = get(TRAIN_PAGE)
    assert "Since job 103, the runs have had an A100 80GB 1g.10gb slice" in text(page)
    assert f"1 run followed the advice, and saved {2 - 2.5 / 7:.1f} card-hours." in text(page)
    assert "Run time 2 hours 2.5 hours" in text(page)
    assert (page.count('<rect class="before"'), page.count('<rect class="after"')) == (9, 3)


def test_a_change_that_hurt_gives_the_way_back_and_no_saving(host, get):
    changed(host, state="FAILED")
    for page in map(text, (get(TRAIN_PAGE), get("/"))):
        assert "is withdrawn: job 103 failed with it" in page
        assert "#SBATCH --partition=gpu" in page
        assert "saved" not in page


def test_an_old_workload_opens_and_an_unmeasured_run_has_no_bar(host, get):
    start = int(time.time()) - 50 * 86400
    runs = [
        make_run(make_gpu((7200, pct, 4096)), job_id_raw=n, start=start + 9000 * n, workload=TRAIN)
        for n, pct in enumerate((0, None, 50), 1)
    ]
    store(host, runs)
    page = get(TRAIN_PAGE)
    assert job_ids(page) == ["3", "2", "1"]
    busy = page.partition("<svg")[2].partition("</svg>")[0]
    assert re.findall(r'class="after"[^>]*height="([\d.]+)%', busy) == ["1.5", "50.0"]


def test_another_users_workload_opens_only_where_the_site_is_open(host, get, monkeypatch):
    ran(host, [SMALL] * 3, kept="comment")
    ran(host, [SMALL], "/home/alice/kept.sh", first=110)
    monkeypatch.setattr(ClusterSource, "uid", 2002)
    assert "kept.sh" in get(f"/workload/{script_workload('lab', 2001, '/home/alice/kept.sh').key}")
    assert "train.sh" in get(f"{TRAIN_PAGE}?uid=2001")
    monkeypatch.setattr(Sources, "hides_others", True)
    urls = (f"{TRAIN_PAGE}?uid=2001", TRAIN_PAGE, "/workload/0123456789ab?uid=2001", "/workload/x")
    assert len({text(get(url, 404)) for url in urls}) == 1
