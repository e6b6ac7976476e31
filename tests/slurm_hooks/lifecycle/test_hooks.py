"""The real hooks and recorder as processes, over the stand-in and without Slurm."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpueff.model.codec import encode, read_record
from gpueff.model.record import NodeRecord
from gpueff.settings.load import PREFIX_MARKER
from gpueff.slurm_hooks.shipper.shipper import cap_outbox
from gpueff.spool.local import CHECKPOINT, RECORDER_LOCK, NodeDirectory
from tests.rigs.lab import wait_for
from tests.rigs.standin import A100

# The steps of labs that run meanwhile show in /proc, and have small ids.
EARLIER, JOB = 900_006, 900_007


@pytest.fixture
def node(tmp_path):
    node = NodeDirectory(str(tmp_path / "local"), "n1")
    node.create()
    return node


@pytest.fixture
def rig(tmp_path, standin, node):
    """The machine, and a function that runs a hook. Records stay in the outbox."""
    machine, env = standin([A100(), A100()])
    config = tmp_path / "gpueff.toml"
    config.write_text(
        "[paths]\nshared_dir = 'absent'\n[shipper]\nretry_s = 0\n[service]\naccount = ''"
    )
    (tmp_path / PREFIX_MARKER).touch()
    env |= {"SLURM_JOB_ID": str(JOB), "SLURM_JOB_UID": str(os.getuid()), "SLURMD_NODENAME": "n1"}
    env |= {"SLURM_CLUSTER_NAME": "lab", "SLURM_CONF": str(tmp_path / "slurm.conf")}
    env |= {"CUDA_VISIBLE_DEVICES": machine.gpus[1].uuid, "SLURM_JOB_GPUS": "0"}

    def hook(name, *launcher, **more):
        command = [sys.executable, "-I", "-m", "gpueff.hook", name, config]
        subprocess.run([*launcher, *command, node.local_dir, "10"], env=env | more, check=True)

    if os.path.isdir("/run/systemd/system") and os.geteuid() == 0:
        pytest.skip("the recorder would become a unit of this machine's own systemd")
    yield machine, hook
    hook("epilog")


def finals(node):
    names = sorted(name for name in os.listdir(node.outbox) if name[0].isdigit())
    return [read_record(NodeRecord, os.path.join(node.outbox, name)) for name in names]


def wait_measured(node, seconds=1):
    def measured():
        record = node.snapshot(JOB)
        return record and record.gpus and record.gpus[0].usage.covered_s >= seconds

    wait_for(measured)


def test_bursts_of_a_twenty_second_job_are_measured_within_a_point(rig, node):
    machine, hook = rig
    machine.load(0, 100, 70000)
    hook("prolog")
    wait_measured(node, 0)
    began = time.monotonic()
    machine.load(1, 100, 4096, burst=(0.5, 4.5), start=began + 1.3)
    wait_measured(node, 20)
    ended = time.monotonic()
    hook("epilog")
    assert not machine.in_use()
    ((gpu,),) = (record.gpus for record in finals(node))
    assert gpu.usage.util_pct == pytest.approx(machine.truth(1, began, ended).util_pct, abs=1)
    assert (gpu.device.uuid, gpu.usage.mem_peak_mib) == (machine.gpus[1].uuid, 4096)


def test_a_run_whose_epilog_never_came_is_ended_by_the_next_prolog(rig, node):
    _, hook = rig
    hook("prolog", SLURM_JOB_RESTART_COUNT="0")
    wait_measured(node)
    hook("prolog", SLURM_JOB_RESTART_COUNT="1")
    wait_measured(node)
    hook("epilog", SLURM_JOB_RESTART_COUNT="2")
    first, second = finals(node)
    assert first.gpus[0].usage.covered_s >= 1 <= second.gpus[0].usage.covered_s
    assert first.start < second.start


def test_a_clock_that_steps_changes_no_figure(rig, node, tmp_path):
    machine, hook = rig
    if not shutil.which("faketime"):
        pytest.skip("faketime is not installed")
    offset = tmp_path / "offset"
    offset.write_text("+0")
    library = subprocess.check_output(["faketime", "now", "printenv", "LD_PRELOAD"], text=True)
    machine.load(1, 40, start=time.monotonic() - 20)
    began = time.monotonic()
    hook(
        "prolog",
        LD_PRELOAD=library.strip(),
        FAKETIME_TIMESTAMP_FILE=str(offset),
        FAKETIME_NO_CACHE="1",
        FAKETIME_DONT_FAKE_MONOTONIC="1",
    )
    for seconds, step in enumerate(("+3600", "-3600"), start=1):
        wait_measured(node, seconds)
        offset.write_text(step)
    wait_measured(node, 4)
    hook("epilog")
    (record,) = finals(node)
    assert record.gpus[0].usage.covered_s <= record.elapsed_s <= time.monotonic() - began
    assert (record.gpus[0].usage.util_pct, record.gpus[0].usage.gaps) == (
        pytest.approx(40, abs=0.1),
        [],
    )


def test_a_checkpoint_emptied_by_a_power_cut_leaves_the_prologs_facts(rig, node):
    _, hook = rig
    os.mkdir(node.job(JOB))
    facts = {"format": 1, "cluster": "lab", "job_id_raw": JOB, "node": "n1", "uid": 1, "start": 5}
    for name, text in (("start.json", json.dumps(facts)), ("checkpoint.json", "")):
        with open(os.path.join(node.job(JOB), name), "w") as stream:
            stream.write(text)
    hook("epilog")
    assert [(record.start, record.gpus) for record in finals(node)] == [(5, [])]


def test_a_job_that_a_reboot_ended_is_sent_while_the_next_one_runs(rig, node):
    _, hook = rig
    os.mkdir(node.job(EARLIER))
    Path(node.job(EARLIER), CHECKPOINT).write_bytes(
        encode(NodeRecord("lab", EARLIER, "n1", 1, 5.0))
    )
    Path(node.job(EARLIER), RECORDER_LOCK).write_text("4242")
    hook("prolog")
    assert [record.job_id_raw for record in wait_for(lambda: finals(node))] == [EARLIER]
    assert os.listdir(node.jobs) == [str(JOB)]


def recorder_pids(node):
    listing = subprocess.check_output(["ps", "-eww", "-o", "pid,args"], text=True).splitlines()
    ours = [line for line in listing if node.local_dir in line]
    return [line.split()[0] for line in ours if "gpueff.hook recorder" in line]


def test_a_recorder_that_hangs_on_slurms_files_is_gone_after_the_epilog(rig, node, tmp_path):
    _, hook = rig
    os.mkfifo(tmp_path / "gres.conf")
    hook("prolog")
    wait_for(lambda: len(recorder_pids(node)) == 2, "the child that reads the configuration")
    hook("epilog")
    wait_for(lambda: not recorder_pids(node), "recorder and child to end")
    assert [record.gpus for record in finals(node)] == [[]]


def test_a_full_outbox_drops_its_oldest_records_but_never_its_lock(node):
    Path(node.outbox_lock).touch()
    os.utime(node.outbox_lock, (1, 1))
    for age in range(5):
        path = os.path.join(node.outbox, f"{age}.json")
        with open(path, "wb") as stream:
            stream.write(b" " * 10_000)
        os.utime(path, (1000 - age,) * 2)
    cap_outbox(node, 30_000)
    assert sorted(os.listdir(node.outbox)) == [".lock", "0.json", "1.json", "2.json"]
