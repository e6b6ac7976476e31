"""The whole flow on one machine: two users' jobs side by side on one node."""

import re
from types import SimpleNamespace

import pytest

from tests.rigs.lab import MAIL_SETTINGS, SLICE_TYPE, Site
from tests.rigs.lab.helpers import codes, load, query, stored

SETTINGS = {
    "advice": {"min_elapsed_s": 5},
    "notify": {"min_wasted_gpu_hours": 0},
    "mail": MAIL_SETTINGS,
}


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(Site(settings=SETTINGS, service_account=False)) as lab:
        yield lab


@pytest.fixture(scope="module")
def jobs(lab):
    on_n1 = ("--gres=gpu:1", "--nodelist=n1")
    small = lab.sbatch(f"srun -n2 true; {load(10, 4096, 20)}", *on_n1, "-n2", "-J", "train")
    busy = lab.sbatch(load(95, 60000, 20), *on_n1, user="bob")
    lab.wait(small, busy)
    lab.comment(small)
    lab.comment(busy)
    return SimpleNamespace(small=small, busy=busy)


def test_each_job_has_its_own_gpus_figures(lab, jobs):
    (small,), (busy,) = lab.runs(jobs.small), lab.runs(jobs.busy, user="bob")
    machine = lab.machine("n1")
    for run, mem_mib in ((small, 4096), (busy, 60000)):
        (gpu,) = run["gpus"]
        (used,) = machine.loads(gpu["uuid"])
        assert used.rows[0][1].mem_mib == gpu["mem_peak_mib"] == mem_mib
        assert (gpu["node"], gpu["mem_total_mib"]) == ("n1", 81920)
        assert run["coverage_pct"] > 80
        assert run["energy_wh"] > 0
    assert small["util_pct"] == pytest.approx(10, abs=1.5)
    assert busy["util_pct"] > 80
    assert (small["user"], small["state"], busy["user"]) == ("alice", "COMPLETED", "bob")


def test_sacct_and_sqlite_have_the_figures_without_a_timer(lab, jobs):
    (run,), (row,) = lab.runs(jobs.small), stored(lab, jobs.small)
    line = lab.comment(jobs.small)
    assert re.match(r"gpueff1 util=\d+\.\d mem_mib=4096 of_mib=81920 gpus=1 ", line)
    assert float(line.split()[1].removeprefix("util=")) == pytest.approx(run["util_pct"], abs=0.06)
    assert row["util_pct"] == pytest.approx(run["util_pct"], abs=0.01)
    (gpu,) = query(lab, "SELECT * FROM run_gpus WHERE job_id = ?", jobs.small)
    assert gpu["uuid"] == run["gpus"][0]["uuid"]
    assert query(lab, "PRAGMA user_version") == [{"user_version": 3}]


def test_the_output_ends_with_one_summary_that_names_the_slice(lab, jobs):
    output = lab.output(jobs.small)
    assert output.count("GPU Efficiency") == 1
    assert f"#SBATCH --gres=gpu:{SLICE_TYPE}:1" in output
    assert "#SBATCH" not in lab.output(jobs.busy)


def test_the_report_gives_lines_that_slurm_accepts(lab, jobs):
    (run,) = lab.runs(jobs.small)
    assert codes(run) == ["too-large"]
    options = run["findings"][0]["sbatch"]
    report = lab.gpueff(jobs.small).stdout
    assert all(f"#SBATCH {option}" in report for option in options)
    assert (
        "partition mig"
        in lab.run(["sbatch", "--test-only", *options, "--wrap=true"], "alice").stderr
    )
    assert codes(lab.runs(jobs.busy, user="bob")[0]) == []


def test_plain_gpueff_lists_my_jobs_alone(lab, jobs):
    listed = [run["job_id"] for run in lab.runs()]
    assert jobs.small in listed
    assert jobs.busy not in listed


def test_the_wasteful_user_is_mailed_once(lab, jobs):
    assert SLICE_TYPE in lab.gpueff("notify", user="root").stdout
    assert lab.mails() == []
    for _ in range(2):
        lab.gpueff("notify", "--send", user="root")
    (mail,) = lab.mails()
    assert mail["X-RcptTo"] == "alice@example.org"
    assert f"#SBATCH --gres=gpu:{SLICE_TYPE}:1" in mail.get_body(("plain",)).get_content()


def test_nothing_is_left_behind(lab, jobs):
    lab.settle()
    assert not lab.machine("n1").in_use()
    assert lab.drained_nodes() == {}
    for folder in ("local/n1/jobs", "local/n1/snapshots", "shared/inbox", "shared/live"):
        assert list((lab.prefix / folder).iterdir()) == []
    assert (lab.prefix / "local/n1/gpueff.log").read_text() == ""


@pytest.mark.parametrize(
    ("job_id", "exit_code", "cause"),
    [
        ("999999", 1, "there is no job 999999"),
        ("12x", 2, "'12x' is neither a command nor a job id"),
    ],
)
def test_a_bad_id_gets_one_line(lab, job_id, exit_code, cause):
    result = lab.gpueff(job_id, check=False)
    assert (result.returncode, result.stdout) == (exit_code, "")
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_real_gpus_log_is_reported_with_its_mean_and_peak(lab, shared_data):
    log = lab.home("alice") / "server.csv"
    log.write_bytes((shared_data / "traces/inference-server-100ms.csv").read_bytes())
    job = lab.sbatch("gpu-load --replay server.csv", "--gres=gpu:1", "--nodelist=n2")
    lab.wait_running(job)
    lab.wait_for(lambda: not lab.states(job), "the replay's end", timeout_s=180)
    lab.comment(job)
    (run,) = lab.runs(job)
    assert run["util_pct"] == pytest.approx(8.02, abs=1)
    assert run["gpus"][0]["mem_peak_mib"] == 19691


def test_the_summary_gives_a_wrapped_command_options_and_no_lines_for_a_script(lab):
    submit = ["sbatch", "--parsable", "--gres=gpu:1", "--nodelist=n1", "-J", "quick"]
    job = lab.run([*submit, "--wrap", load(10, 4096, 12)], "alice").stdout.strip()
    lab.wait(job)
    assert f"--gres=gpu:{SLICE_TYPE}:1" in lab.output(job)
    assert "#SBATCH" not in lab.output(job)
