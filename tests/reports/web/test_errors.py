"""The frame around the pages: errors, headers, navigation and the box for a job's id."""

import os
import re
import threading

import pytest

from gpueff.base.errors import GpueffError, UsageError
from gpueff.reports.web.app import create_app
from gpueff.reports.web.source import ClusterSource
from gpueff.slurm.command import SlurmError
from gpueff.spool import reach
from gpueff.store.database import StoreError


@pytest.fixture
def config(tmp_path):
    """A site whose Slurm commands are missing."""
    path = tmp_path / "gpueff.toml"
    paths = {"shared_dir": "nfs", "local_dir": "local", "database": "gpueff.db"}
    lines = [f'{key} = "{tmp_path / name}"' for key, name in paths.items()]
    path.write_text("\n".join(["[paths]", *lines, "[slurm]", f'bin_dir = "{tmp_path}"']))
    return path


@pytest.fixture
def app(config):
    return create_app(ClusterSource(str(config)))


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (GpueffError("there is no job 7"), 404, "There is no job 7."),
        (UsageError("'<b>\u202e' is no period"), 400, r"&lt;b&gt;\u202e"),
        (SlurmError("Slurm's sacct failed: Connection refused"), 503, "Slurm cannot be asked"),
        (StoreError("the database is locked"), 503, "The database is locked."),
        (OSError(5, "Input/output error", "/nfs/a"), 503, "/nfs/a: Input/output error"),
    ],
)
def test_a_failure_is_a_page_with_its_cause_and_a_way_on(app, error, status, words):
    app.get("/fails")(raising(error))
    answer = app.test_client().get("/fails", base_url="http://localhost/pun/sys/gpueff")
    assert answer.status_code == status
    assert words in answer.text
    assert 'href="/pun/sys/gpueff/">Go to my jobs' in answer.text


def test_a_bug_goes_to_the_log_and_not_to_the_page(app, capsys):
    app.get("/fails")(raising(KeyError("inner detail")))
    answer = app.test_client().get("/fails")
    assert answer.status_code == 500
    assert not re.search("Traceback|KeyError|inner detail", answer.text)
    assert "Traceback" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_pages_only_read(app, method):
    answer = app.test_client().open("/", method=method)
    assert (answer.status_code, set(answer.allow)) == (405, {"GET", "HEAD", "OPTIONS"})


@pytest.mark.parametrize(("path", "status"), [("/nothing", 404), ("/job?job=7", 302)])
def test_every_answer_has_the_strict_headers(app, path, status):
    answer = app.test_client().get(path)
    policy = answer.headers["Content-Security-Policy"]
    assert answer.status_code == status
    assert policy.startswith("default-src 'none'")
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert answer.headers["Cache-Control"] == "no-store"


def test_a_broken_configuration_is_named_until_it_is_mended(app, config):
    good = config.read_text()
    config.write_text("[paths")
    answer = app.test_client().get("/")
    assert answer.status_code == 503
    assert f"{config} is broken" in answer.text
    config.write_text(good)
    assert app.test_client().get("/nothing").status_code == 404


def test_a_hanging_directory_holds_one_thread_however_many_ask(app, tmp_path, monkeypatch):
    is_back, real_open, hung = threading.Event(), os.open, []

    def hanging_open(path, *args, **options):
        if path == str(tmp_path / "nfs"):
            hung.append(path)
            is_back.wait()
        return real_open(path, *args, **options)

    monkeypatch.setattr(os, "open", hanging_open)
    with monkeypatch.context() as patch:
        patch.setattr(reach, "PATIENCE_S", 0.05)
        answers = [app.test_client().get("/") for _ in range(4)]
    calls = len(hung)
    is_back.set()
    assert all(each.status_code == 503 and "does not answer" in each.text for each in answers)
    assert calls <= 1
    assert app.test_client().get("/nothing").status_code == 404


def test_navigation_offers_only_what_the_reader_may_see(app, monkeypatch):
    def offered():
        bar = re.search("<nav.*?</nav>", app.test_client().get("/nothing").text, re.S)[0]
        return re.findall(">([^<]+)</a>", bar)

    monkeypatch.setattr(ClusterSource, "may_see_groups", lambda _: True)
    monkeypatch.setattr(ClusterSource, "may_see_site", lambda _: False)
    assert offered() == ["My jobs", "Groups"]
    monkeypatch.setattr(ClusterSource, "may_see_groups", raising(SlurmError("down")))
    assert offered() == ["My jobs"]


@pytest.mark.parametrize(
    ("typed", "job"),
    [(" 123 ", "123"), ("123+1", "123+1"), ("123_4.0", "123_4.0"), ("a/slurm-9_2.out", "9_2")],
)
def test_the_box_takes_what_the_command_takes(app, typed, job):
    assert app.test_client().get("/job", query_string={"job": typed}).location == f"/job/{job}"


@pytest.mark.parametrize("typed", ["", "train", "../site", "9" * 5000])
def test_the_box_says_what_a_job_id_looks_like(app, typed):
    answer = app.test_client().get("/job", query_string={"job": typed})
    assert answer.status_code == 400
    assert "such as 123" in answer.text
