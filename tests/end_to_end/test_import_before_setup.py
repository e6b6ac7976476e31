"""`gpueff import` on a real Slurm that has never seen gpueff."""

import json

import pytest

from tests.rigs.lab import Site
from tests.rigs.lab.site import Node, a100_node

SITE = Site(
    nodes=[a100_node("n1"), Node("c1")],
    partitions={"gpu": "Nodes=n1", "cpu": "Nodes=c1"},
    slurmdbd_conf=["MaxQueryTimeRange=00:20:00"],
    setup=False,
)
SINCE = ("-S", "now-2hours")


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(SITE) as lab:
        del lab.env["GPUEFF_CONFIG"]
        array = lab.sbatch("sleep 1", "--gres=gpu:1", "--array=0-2")
        single = lab.sbatch("sleep 2", "--gres=gpu:1", user="bob")
        lab.wait(array, single, lab.sbatch("true", "--partition=cpu"))
        lab.job_ids = [*(f"{array}_{task}" for task in range(3)), single]
        yield lab


def report(lab, *words, **options):
    return json.loads(lab.gpueff("report", *SINCE, "--json", *words, **options).stdout)


def test_any_user_can_import_into_a_directory_of_their_own(lab):
    done = lab.gpueff("import", *SINCE, "--dir", "past")
    assert ("Imported 4 GPU runs" in done.stdout, done.stderr) == (True, "")
    found = report(lab, "--dir", "past")
    assert {group["name"]: group["runs"] for group in found["groups"]} == {"alice": 3, "bob": 1}
    rows = [row for job_id in lab.job_ids for row in lab.sacct(job_id, "ElapsedRaw,AdminComment")]
    hours = sum(int(row["ElapsedRaw"]) for row in rows) / 3600
    assert found["total"]["allocated_gpu_hours"] == pytest.approx(hours)
    assert (found["total"]["used_gpu_hours"], found["nodes"]) == (None, [])
    assert {row["AdminComment"] for row in rows} == {""}


def test_a_later_setup_keeps_the_import_and_the_collector_leaves_it_alone(lab):
    root = {"user": "root", "env": {"XDG_DATA_HOME": lab.root / "roots-data"}}
    lab.gpueff("import", *SINCE, **root)
    assert report(lab, **root)["total"]["runs"] == 4
    assert "Copied 4 imported runs" in lab.gpueff("setup", "--prefix", lab.prefix, **root).stdout
    config = ("--config", lab.config)
    assert "Imported 4 GPU runs" in lab.gpueff("import", *SINCE, *config, **root).stdout
    assert "Stored 0 runs" in lab.gpueff("collect", *config, **root).stdout
    found = report(lab, *config, user="root")
    assert (found["total"]["runs"], found["nodes"]) == (4, [])
    assert lab.sacct(lab.job_ids[-1], "AdminComment") == [{"AdminComment": ""}]
