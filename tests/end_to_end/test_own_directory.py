"""A user on a site with no hooks and no gpueff.toml reads what their jobs recorded."""

import json

import pytest

from tests.rigs.lab import Site
from tests.rigs.lab.helpers import codes, load
from tests.rigs.lab.site import SLICE_TYPE, a100_node, mig_node

SITE = Site(
    nodes=[a100_node("n1", gres="gpu:4"), mig_node("m1")],
    partitions={"gpu": "Nodes=n1", "mig": "Nodes=m1"},
    slurm_conf=["PrivateData=jobs"],
    setup=False,
    service_account=False,
)
SCRIPT = f"#!/bin/bash\n#SBATCH --gres=gpu:1\n#SBATCH --mem=1G\ngpueff record\n{load(seconds=6)}\n"


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(SITE) as lab:
        del lab.env["GPUEFF_CONFIG"]
        (lab.home("alice") / "train.sh").write_text(SCRIPT)
        (lab.home("alice") / "short.toml").write_text(
            "[advice]\nmin_elapsed_s = 3\nmin_coverage_pct = 20\n"
        )
        yield lab


@pytest.fixture(scope="module")
def jobs(lab):
    submit = ["sbatch", "--parsable", "train.sh"]
    ids = [lab.run(submit, "alice").stdout.strip() for _ in range(2)]
    ids.append(lab.sbatch("true", "--gres=gpu:1", "--mem=1G"))
    lab.wait(*ids)
    return ids


def test_a_report_has_cpu_ram_and_advice_for_the_sites_gpus(lab, jobs):
    (run,) = lab.runs(jobs[0], "--config", "short.toml")
    assert run["source"] == "records"
    assert run["mem_peak_mib"] == pytest.approx(4096, abs=600)
    assert "too-large" in codes(run)
    assert f"--gres=gpu:{SLICE_TYPE}:1" in json.dumps(run["findings"])
    assert "CPU Efficiency" in lab.gpueff(jobs[0]).stdout


def test_an_untyped_gpu_is_known_by_the_users_own_records(lab, jobs):
    def a100s(user):
        return lab.gpueff("gpus", user=user).stdout.count("A100")

    assert a100s("alice") > a100s("bob")


def test_the_other_readers_find_the_runs(lab, jobs):
    def gpueff(*words):
        return lab.gpueff(*words, "--config", "short.toml").stdout

    assert json.loads(gpueff("workloads", "--json"))["workloads"][0]["job_ids"] == jobs[:2]
    assert f"+#SBATCH --gres=gpu:{SLICE_TYPE}:1" in gpueff("fix", "train.sh")
    assert [run["status"] for run in lab.runs()] == ["recorded", "recorded", "not-recorded"]


def test_a_job_that_nobody_recorded_names_the_command(lab, jobs):
    for words in ([jobs[2]], []):
        assert " ".join(lab.gpueff(*words).stdout.split()).count("`gpueff record`") == 1


def test_fix_names_the_command_for_a_script_that_nobody_recorded(lab, jobs):
    (lab.home("alice") / "plain.sh").write_text("#!/bin/bash\n#SBATCH --gres=gpu:1\ntrue\n")
    assert "`gpueff record`" in lab.gpueff("fix", "plain.sh", check=False).stderr


def test_watch_shows_a_recorded_job_from_its_start(lab, jobs):
    job = lab.sbatch(f"gpueff record\n{load(seconds=0)}", "--gres=gpu:1", "--mem=1G")
    lab.wait_for(lambda: lab.runs(job)[0]["util_pct"], "the first figures")
    screen = lab.gpueff("watch", job, "--once").stdout
    lab.run(["scancel", job])
    assert "held at most 4.0 GiB" in screen
    assert "Since the watch began" not in screen
