"""The courier on a closed cluster whose collector has an account of its own."""

import shutil
import sys

import pytest

from gpueff.model.record import NodeRecord
from gpueff.slurm_hooks.lifecycle.detach import courier_command
from gpueff.slurm_hooks.recorder.plan import Launch, make_plan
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
    log = local_dir(lab, "n1") / "gpueff.log"
    job = held_job(lab, "--gres=gpu:1")
    live = lab.shared / f"live/lab+{job}+n1.json"
    lab.wait_for(live.exists)

    def is_copied_without_the_shipper():
        log.unlink(missing_ok=True)  # A shipper would make a new one.
        live.unlink()
        lab.wait_for(live.exists)
        return not log.exists()

    lab.wait_for(is_copied_without_the_shipper)
    assert lab.run(["stat", "-c", "%U", live]).stdout == "gpueff\n"
    for reader in ("alice", "bob"):
        lab.run(["cat", live], reader)
    stranger = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
    assert "Permission denied" in lab.run([*stranger, "cat", live], check=False).stderr
    release(lab, job)
    lab.settle()


@pytest.mark.skipif(not shutil.which("faketime"), reason="faketime is not installed")
def test_a_hanging_mount_ends_the_courier_and_then_the_shipper_within_minutes(lab):
    """They hold the outbox's lock, and no final record leaves the node meanwhile."""
    record = NodeRecord("lab", 7, "n1", 1234, 1000.0)
    plan = make_plan(str(lab.config), record, Launch(0, "", "0", "0"))
    node = NodeDirectory(faults.LOCAL_DIR, "n1")
    command = courier_command(plan.config, node, plan.errand(record))
    command[command.index(sys.executable)] = lab.python
    lab.run(["touch", node.live_path(7)], host="n1")
    shell = command.index("/bin/sh")
    command[shell:shell] = ["faketime", "-f", "+0 x100"]  # Not for `timeout`, the last resort.
    with faults.shared_hanging(lab, "n1"):
        process = lab.popen(command, host="n1", stdin=None, stdout=None, stderr=None)
        lab.wait_for(lambda: process.poll() is not None, "courier and shipper to give up")
        assert lab.gpueff_processes("n1") == []
        lab.run(["flock", "--nonblock", node.outbox_lock, "true"], host="n1")
    assert (local_dir(lab, "n1") / "outbox/live.7.json").exists()
