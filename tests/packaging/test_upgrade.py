"""An upgrade by pip from 0.1.1, whose modules had other names, with a job running across it."""

import json
import subprocess

import pytest

from tests.rigs.lab import Site, a100_node
from tests.rigs.lab.helpers import collected, finished, held_job, release, stored, wait_measured
from tests.rigs.lab.install import CHECKOUT, copy_source, pip_install, site_packages

RELEASE_0_1_1 = "a49143d"
FIGURES = ("job_id", "user", "state", "start", "elapsed_s", "util_pct", "coverage_pct", "energy_wh")


@pytest.fixture(scope="module")
def old_source():
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", RELEASE_0_1_1], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history")
    return archive.stdout


@pytest.fixture
def lab(old_source, make_lab):
    def install_old(lab):
        (lab.root / "old").mkdir()
        subprocess.run(["tar", "-xC", lab.root / "old"], input=old_source, check=True)
        pip_install(lab, lab.root / "old")

    settings = {"recorder": {"interval_s": 1, "job_check_s": 2}}
    nodes = [a100_node("n1")]
    return make_lab(Site(nodes, {"gpu": "Nodes=n1"}, settings=settings, installer=install_old))


def measured_job(lab):
    """A job whose Epilog came on time. Only 0.1.1 counts the time before a late one."""
    while True:
        wait_measured(lab, job := held_job(lab, "--gres=gpu:1"))
        release(lab, job)
        lab.comment(job)
        (path,) = lab.prefix.glob(f"shared/archive/*/*/{job}-*.json")
        run = json.loads(path.read_text())
        (record,) = run["records"]
        if record["start"] + record["elapsed_s"] <= run["job"]["end"] + 1:
            return job


def figures(lab, job):
    """What the report, the database and sacct hold of it."""
    (run,), (row,) = finished(lab, job), stored(lab, job)
    gpus = [(gpu["uuid"], gpu["util_pct"], gpu["mem_peak_mib"]) for gpu in run["gpus"]]
    return {key: run[key] for key in FIGURES}, gpus, row["util_pct"], lab.comment(job)


def rewrite_stubs(lab):
    lab.gpueff("setup", "--prefix", lab.prefix, user="root")


@pytest.mark.parametrize("stubs", ["at once", "late"])
def test_nothing_is_lost_and_no_node_drained(lab, stubs):
    earlier = measured_job(lab)
    before = figures(lab, earlier)
    lab.settle()
    wait_measured(lab, running := held_job(lab, "--gres=gpu:1"))

    pip_install(lab, copy_source(lab.root / "new"))
    assert not {"reports", "slurm_hooks"} & {p.name for p in site_packages(lab.root).iterdir()}
    if stubs == "at once":
        rewrite_stubs(lab)
    covered_s = wait_measured(lab, running, wait_measured(lab, running) + 2)
    release(lab, running)
    if stubs == "late":
        lab.wait(unrecorded := lab.sbatch("true", "--gres=gpu:1"))
        assert lab.sacct(unrecorded, "State") == [{"State": "COMPLETED"}]
        said = " ".join(lab.gpueff("doctor", user="root", check=False).stdout.split())
        assert "prolog is from gpueff 0.1.1 and starts slurm_hooks.node.hook" in said
        assert "task-epilog is from gpueff 0.1.1 and starts reports.summary" in said
        rewrite_stubs(lab)
        collected(lab, running)  # No Epilog has sent its record.

    (run,) = finished(lab, running)
    assert run["gpus"][0]["mem_peak_mib"] == 4096
    assert 25 < run["util_pct"] <= 50.5  # It idled until gpu-load was up.
    assert run["coverage_pct"] / 100 * run["elapsed_s"] >= covered_s - 2
    assert figures(lab, earlier) == before
    assert "GPU Efficiency" in lab.output(measured_job(lab))
    assert lab.drained_nodes() == {}
