"""The site report and voids on a real Slurm, with the database on the admin's host only."""

import json

import pytest

from tests.rigs.lab import Site
from tests.rigs.lab.helpers import collected, load

pytestmark = pytest.mark.lab


def test_report_void_and_metrics_across_hosts(make_lab):
    settings = {"advice": {"min_elapsed_s": 3}, "metrics": {"file": "/var/lib/gpueff/db/m.prom"}}
    lab = make_lab(Site(several_hosts=True, settings=settings))
    idle = lab.sbatch("sleep 12", "--gres=gpu:2", user="alice")
    busy = lab.sbatch(load(util=90, seconds=12), "--gres=gpu:1", user="bob")
    lab.wait(idle, busy)
    collected(lab, idle)
    collected(lab, busy)

    def by_user(user="root"):
        output = lab.run(["gpueff", "report", "--json"], user=user, host="admin").stdout
        return {group["name"]: group for group in json.loads(output)["groups"]}

    groups = by_user()
    elapsed_s = int(lab.sacct(idle, "ElapsedRaw")[0]["ElapsedRaw"])
    assert groups["alice"]["allocated_gpu_hours"] == pytest.approx(2 * elapsed_s / 3600, abs=1e-6)
    assert groups["alice"]["wasted_gpu_hours"] > 0 == groups["bob"]["wasted_gpu_hours"]
    assert "gpueff_window_seconds" in lab.path("/var/lib/gpueff/db/m.prom", "admin").read_text()

    # Root gives up its rights to read the database, but may still name a file of its own.
    lab.run("mkdir -m 700 /run/own && gpueff report --html /run/own/page.html", host="admin")
    assert "alice" in lab.path("/run/own/page.html", "admin").read_text()

    void = ["gpueff", "void", idle, "--reason", "the-disk-hung"]
    assert lab.run(void, user="alice", host="admin", check=False).returncode == 1
    lab.run(void, host="admin")
    assert "the-disk-hung" in lab.gpueff(idle, user="alice").stdout

    # The void made the verdict due, and this reader cannot save the new one.
    lab.run("chmod -R a+rX /var/lib/gpueff/db", host="admin")
    assert by_user("bob")["alice"]["wasted_gpu_hours"] == 0
    assert by_user("bob") == by_user()


def test_voids_on_one_machine_where_the_database_is_a_link(lab):
    lab.gpueff("collect", user="root")
    made = lab.gpueff("void", "--node", "n9", "-S", "yesterday", "--reason", "trial", user="root")
    lab.gpueff("void", "--undo", made.stdout.split()[-1], user="root")
    assert "n9" not in lab.gpueff("void", user="root").stdout
