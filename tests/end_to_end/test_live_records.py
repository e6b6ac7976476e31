"""Running jobs' records on a closed cluster whose collector has an account of its own."""

import shutil

import pytest

from gpueff.model.codec import encode
from gpueff.model.record import NodeRecord
from gpueff.spool.local import NodeDirectory
from tests.rigs.lab import Site, a100_node, faults
from tests.rigs.lab.helpers import held_job, local_dir, release

SITE = Site(
    [a100_node("n1")],
    {"gpu": "Nodes=n1"},
    several_hosts=True,
    slurmdbd_conf=["PrivateData=jobs"],
    settings={
        "recorder": {"interval_s": 1, "live_interval_s": 1},
        "service": {"collector_account": "bob"},
    },
)


@pytest.fixture(scope="module")
def lab(open_lab):
    """After a first job, whose shipper has made the node ready."""
    with open_lab(SITE) as lab:
        lab.run("usermod -aG gpueff bob")
        lab.gpueff("collect", user="root")
        lab.wait(lab.sbatch("true", "--gres=gpu:1"))
        lab.settle()
        yield lab


def test_a_live_record_is_for_its_user_and_the_collector_alone(lab):
    job = held_job(lab, "--gres=gpu:1")
    live = lab.shared / f"live/lab+{job}+n1.json"
    lab.wait_for(live.exists)
    assert lab.run(["stat", "-c", "%U", live]).stdout == "gpueff\n"
    for reader in ("alice", "bob"):
        lab.run(["cat", live], reader)
    stranger = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
    assert "Permission denied" in lab.run([*stranger, "cat", live], check=False).stderr
    release(lab, job)
    lab.settle()


@pytest.mark.skipif(not shutil.which("faketime"), reason="faketime is not installed")
def test_a_hanging_mount_ends_the_shipper_within_minutes(lab):
    """It holds the outbox's lock, and no final record leaves the node meanwhile."""
    node = NodeDirectory(faults.LOCAL_DIR, "n1")
    lab.path(node.live_path(7), "n1").write_bytes(encode(NodeRecord("lab", 7, "n1", 1234, 1000.0)))
    shipper = [lab.python, "-I", "-m", "gpueff.hook", "shipper", lab.config, node.local_dir, "n1"]
    command = ["faketime", "-f", "+0 x100", *shipper]
    with faults.shared_hanging(lab, "n1"):
        process = lab.popen(command, host="n1", stdin=None, stdout=None, stderr=None)
        lab.wait_for(lambda: process.poll() is not None, "the shipper to give up")
        assert lab.gpueff_processes("n1") == []
        lab.run(["flock", "--nonblock", node.outbox_lock, "true"], host="n1")
    assert (local_dir(lab, "n1") / "outbox/live.7.json").exists()
