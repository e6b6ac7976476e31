"""Bringing gpueff into a cluster that runs, upgrading it, and taking it out again."""

import re
import shutil

import pytest

from tests.rigs.lab import Site, a100_node, install

NODES = [a100_node("n1"), a100_node("n2")]
SITE = Site(
    NODES,
    {"gpu": "Nodes=n1", "other": "Nodes=n2"},
    settings={"recorder": {"interval_s": 1, "job_check_s": 2}},
)


@pytest.fixture(scope="module")
def site(open_lab):
    with open_lab(SITE) as lab:
        yield lab


def short_job(lab, *options):
    return lab.sbatch("gpu-load --util 50 --seconds 3", "--gres=gpu:1", *options)


def held_job(lab):
    """It runs, and is recorded, until the test calls the function that comes with it."""
    job = lab.sbatch(
        "gpu-load --util 50 --seconds 600 &\n"
        "until [ -e go-$SLURM_JOB_ID ]; do sleep 0.2; done; kill $!",
        "--gres=gpu:1",
    )
    snapshot = lab.prefix / f"local/n1/snapshots/{job}.json"
    lab.wait_for(lambda: snapshot.exists() and '"busy_s"' in snapshot.read_text())
    return job, (lab.home("alice") / f"go-{job}").touch


def assert_untouched(lab, job):
    lab.wait(job)
    lab.settle()
    assert lab.sacct(job, "State,AdminComment") == [{"State": "COMPLETED", "AdminComment": ""}]
    assert "gpueff" not in lab.output(job)
    assert "GPU Efficiency" not in lab.output(job)
    assert lab.drained_nodes() == {}


def packages(lab):
    return list(lab.root.glob("lib/*/site-packages/gpueff"))


def test_a_pilot_records_only_its_partitions(site):
    site.configure(recorder={"partitions": ["gpu"]})
    inside, outside = short_job(site), short_job(site, "-p", "other")
    assert site.comment(inside).startswith("gpueff1 ")
    assert "GPU Efficiency" in site.output(inside)
    assert_untouched(site, outside)


def test_with_the_summary_off_jobs_are_recorded_quietly(site):
    site.configure(summary={"enabled": False})
    job = short_job(site)
    assert site.comment(job).startswith("gpueff1 ")
    assert "GPU Efficiency" not in site.output(job)
    assert "GPU Efficiency" in site.gpueff(job).stdout


def test_the_off_file_acts_at_once_and_a_running_recorder_ends_with_its_job(site):
    running, release = held_job(site)
    off = site.prefix / "gpueff.off"
    off.touch()
    later = short_job(site)
    release()
    site.wait(running)
    assert_untouched(site, later)
    off.unlink()
    assert site.comment(short_job(site)).startswith("gpueff1 ")


def test_a_node_that_has_only_the_stubs_runs_jobs(site):
    stubs = site.root / "stubs"
    shutil.copytree(site.prefix / "hooks", stubs)
    with (
        site.remount(site.prefix, "missing", "n2"),
        site.remount(site.python.parent, "missing", "n2"),
    ):
        site.run(["cp", "-r", stubs, site.prefix / "hooks"], host="n2")
        job = site.sbatch("sleep 1", "--gres=gpu:1", "-p", "other")
        site.wait(job)
    assert_untouched(site, job)
    assert site.output(job) == ""


def test_an_upgrade_while_a_job_runs_loses_nothing(site):
    job, release = held_job(site)
    for package in packages(site):
        shutil.rmtree(package)
    meanwhile = site.sbatch("true", "--gres=gpu:1")
    site.wait(meanwhile)
    install.copy_package(site.root, "gpueff")
    with (packages(site)[0] / "etc/hooks/epilog.sh").open("a") as template:
        template.write("# The next release.\n")
    site.gpueff("setup", "--prefix", site.prefix, user="root")
    assert "The next release" in (site.prefix / "hooks/epilog").read_text()
    site.run("sleep 10")  # Slurm's whole seconds alone can be a fifth of a shorter run.
    release()
    site.comment(job)
    (run,) = site.runs(job)
    assert run["coverage_pct"] > 80
    assert run["util_pct"] > 25
    assert "GPU Efficiency" in site.output(job)
    assert_untouched(site, meanwhile)


def test_removal_in_the_documented_order_drains_no_node(make_lab):
    lab = make_lab(SITE)
    job, release = held_job(lab)
    (lab.prefix / "gpueff.off").touch()
    conf = lab.conf_path()
    conf.write_text(re.sub(r"(?m)^(Prolog|Epilog|TaskEpilog)=.*\n", "", conf.read_text()))
    lab.run("scontrol reconfigure")
    for package in packages(lab):
        shutil.rmtree(package)
    release()
    assert_untouched(lab, job)
    shutil.rmtree(lab.prefix)
    assert_untouched(lab, short_job(lab))
