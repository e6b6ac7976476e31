import json
import os
import subprocess
import sys
from datetime import datetime

import pytest

from gpueff.model.codec import encode
from gpueff.model.job import run_key
from gpueff.model.void import Void
from gpueff.spool.mail_copies import SentMail
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import open_database, transaction
from gpueff.store.runs import save_run
from tests.reports.job.samples import SLICE_OPTION, queued, task, words
from tests.rigs.builders import START, make_run


def ids(done):
    return [run["job_id"] for run in json.loads(done.stdout)["runs"]]


@pytest.mark.parametrize("name", ["41", "slurm-41.out", "41,41"])
def test_a_job_is_reported_once_with_the_sites_slice(host, name):
    host.add(make_run())
    done = host.gpueff(name)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count(f"#SBATCH {SLICE_OPTION}") == 1
    assert "▂▂▂" in done.stdout


def test_the_plain_report_loads_no_heavy_library(host):
    host.add(make_run())
    done = host.gpueff("41", python_options=["-X", "importtime"])
    loaded = {line.split("|")[-1].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "GPU Efficiency" in done.stdout
    assert "gpueff" in loaded
    heavy = {"rich", "jinja2", "structlog", "pynvml", "matplotlib"}
    assert loaded & heavy == set()


@pytest.mark.parametrize("env", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "ascii"}])
def test_an_ascii_locale_gets_ascii(host, env):
    host.add(make_run(name="größe"))
    done = host.gpueff("41", **env)
    assert done.stdout.isascii()
    assert "10.0%                   ......" in done.stdout
    assert host.gpueff("41", "--csv", **env).returncode == 0


@pytest.mark.parametrize("bad", ["99", "nonsense"])
def test_one_bad_id_does_not_hide_the_others(host, bad):
    host.add(make_run(), make_run(job_id_raw=42))
    done = host.gpueff("41", bad, "42", "--json")
    assert (done.returncode, ids(done)) == (1, ["41", "42"])
    assert bad in done.stderr
    assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["99"], 1, "no job 99"),
        (["99", "--json"], 1, "no job 99"),
        (["12x\x1b[2J"], 2, "job id"),
        ([""], 2, "job id"),
        ([","], 2, "job id"),
        (["41", "-u", "bob"], 2, "give them or a job id"),
        (["--json", "gpus"], 2, "put the command before its options: gpueff gpus"),
        (["--explain"], 2, "need a job id"),
        (["41", "--json", "--csv"], 2, "not allowed with"),
        (["-S", "whenever"], 2, "is not a time"),
        (["41", "--config", "/nonexistent"], 1, "configuration"),
    ],
)
def test_bad_input_gets_one_line_and_its_exit_code(host, arguments, code, cause):
    done = host.gpueff(*arguments)
    assert (done.returncode, done.stdout) == (code, "")
    assert cause in done.stderr
    assert done.stderr.removesuffix("\n").isprintable()


def test_stored_runs_cost_one_call_of_sacct_for_all_ids(host):
    pruned = make_run(job_id_raw=42)
    host.add(make_run())
    host.add(pruned, archived=False)
    with open_database(host.settings.paths.database, write=True) as db, transaction(db):
        save_run(db, pruned)
    runs = json.loads(host.gpueff("42", "41", "--json").stdout)["runs"]
    assert [(run["job_id"], run["util_pct"]) for run in runs] == [("42", 10), ("41", 10)]
    assert [call[-1] for call in host.sacct_calls()] == ["42,41"]


def test_the_other_jobs_share_a_second_call(host):
    host.add(make_run())
    host.add(make_run(job_id_raw=42), make_run(job_id_raw=43, end=None), archived=False)
    assert ids(host.gpueff("41,42,43,99", "--json")) == ["41", "42", "43"]
    assert [call[-1] for call in host.sacct_calls()] == ["41,42,43,99", "42,43"]


def test_more_ids_than_one_call_takes_are_all_asked_for(host):
    host.add(make_run(), make_run(job_id_raw=2050))
    done = host.gpueff(*["41"] * 2, *map(str, range(51, 2051)), "--json")
    assert ids(done) == ["41", "2050"]
    assert [call[-1].count(",") + 1 for call in host.sacct_calls()] == [2000, 1]


def test_sacct_is_started_before_the_rules_and_views_are_loaded():
    code = "import sys, gpueff.cli.jobs; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gpueff.query.lookup" in loaded
    assert {"gpueff.model.record", "gpueff.slurm.submit_line"}.isdisjoint(loaded)
    assert [
        name for name in loaded if name.startswith(("gpueff.advice", "gpueff.reports.job"))
    ] == []


def test_a_queued_task_goes_by_its_own_id(host):
    host.add(task(1, (600, 50, 99)))
    host.add(queued("200_[1-6%1]"), archived=False)
    assert "Job 200_3 is pending" in host.gpueff("200_3").stdout
    assert ids(host.gpueff("200_1", "200_3", "200_4", "--json")) == ["200_1", "200_3", "200_4"]
    assert host.gpueff("200_7").returncode == 1


def test_a_failing_sacct_is_named_once_for_many_ids(host):
    (host.root / "sacct").write_text("#!/bin/sh\necho 'sacct: error: no slurmdbd' >&2; exit 1\n")
    done = host.gpueff("7", "8", "9")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "no slurmdbd" in done.stderr


@pytest.mark.parametrize("form", [[], ["--json"], ["--csv"]])
def test_a_closed_pipe_is_quiet_and_the_page_is_still_written(host, form):
    host.add(make_run())
    reader, writer = os.pipe()
    os.close(reader)
    page = host.root / "job.html"
    done = host.gpueff("41", *form, "--html", str(page), stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, f"gpueff: wrote {page}\n")
    assert "GPU Efficiency" in page.read_text(encoding="utf-8")


def test_a_whole_array_is_a_summary_and_named_tasks_are_reports(host):
    host.add(*(task(number, (3600, 10, 99)) for number in range(3)))
    assert host.gpueff("200").stdout.count("GPU Efficiency") == 1
    assert host.gpueff("200_0", "200_2").stdout.count("GPU Efficiency") == 2
    assert ids(host.gpueff("200", "--json")) == ["200_0", "200_1", "200_2"]


def test_a_void_shows_in_the_report_the_json_and_the_list(host):
    host.add(make_run())
    SharedDirectory(host.settings).publish_voids(
        [Void("bad fan", "root", START, nodes=["n1"])], None
    )
    assert "Voided" in host.gpueff("41").stdout
    (run,) = json.loads(host.gpueff("41", "--json").stdout)["runs"]
    assert (run["voided"], run["wasted_gpu_hours"]) == ("bad fan", 0)
    assert host.gpueff().stdout.splitlines()[1].endswith("voided")


def test_explain_shows_the_mail_that_named_the_run(host):
    uid = os.geteuid()
    host.add(make_run(uid=uid), make_run(job_id_raw=42, uid=uid))
    sent = SentMail(START, "Idle GPUs", "Hello alice", run_key("lab", 41, START))
    SharedDirectory(host.settings).publish(f"mail/{uid}/sent/1.json", encode(sent))
    assert host.gpueff("41", "--explain").stdout.endswith("Subject: Idle GPUs\n\nHello alice\n")
    assert host.gpueff("42", "--explain").stdout.endswith("Mail: none on record.\n")


def test_the_list_folds_arrays_and_its_json_does_not(host):
    host.add(make_run(), task(0, (600, 0, 0)), task(1, (600, 0, 0)))
    assert [line.split()[0] for line in host.gpueff().stdout.splitlines()[1:3]] == ["41", "200_*"]
    assert ids(host.gpueff("--json")) == ["41", "200_0", "200_1"]


def test_the_lists_options_reach_sacct(host):
    period = ["-S", "2026-03-01", "-E", "03/02/26-14:00"]
    done = host.gpueff("-u", "bob,eve", "-A", "physics", "-M", "beta", *period)
    assert words(done.stdout) == (
        "No GPU jobs of bob, eve in account physics on beta "
        "between 2026-03-01 00:00 and 2026-03-02 14:00."
    )
    end = f"uts{datetime(2026, 3, 2, 14).timestamp():.0f}"
    asked = {"--user=bob,eve", "--accounts=physics", "--clusters=beta", end}
    assert asked <= set(host.sacct_calls()[0])
    assert "add -S now-30days" in host.gpueff().stdout
    assert ids(host.gpueff("--json")) == []
