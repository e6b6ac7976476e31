"""A job's own summary knows its script's earlier runs, on a site with private jobs."""

import pytest

from tests.rigs.lab import SLICE_TYPE, Site, a100_node, mig_node
from tests.rigs.lab.helpers import collected, load, local_dir, wait_measured
from tests.rigs.lab.sandbox import wait_for

pytestmark = pytest.mark.lab

PRIVATE = ["PrivateData=jobs"]
SITE = Site(
    nodes=[a100_node("n1"), mig_node("m1")],
    partitions={"gpu": "Nodes=n1 Default=YES", "mig": "Nodes=m1"},
    slurm_conf=PRIVATE,
    slurmdbd_conf=PRIVATE,
    settings={"advice": {"min_elapsed_s": 2}, "recorder": {"interval_s": 1}},
)
# Both scripts have one job name and one directory. A run can wait for the test.
SCRIPT = f"""#!/bin/bash
#SBATCH -J train
{load(seconds=6)}
while [ -e "$1" ]; do sleep 0.1; done
"""


def test_the_summary_finds_its_scripts_history_and_no_other(make_lab):
    lab = make_lab(SITE)
    lab.run("tee train.sh copy.sh hold", "alice", input=SCRIPT)

    def submit(words):
        return lab.run(f"sbatch --parsable {words}", "alice").stdout.strip()

    first = submit("--gres=gpu:1 train.sh")
    wait_for(lambda: list((lab.prefix / "shared/workloads").glob("*/own/*.json")), "a history")
    moved = submit(f"-J other -p mig --gres=gpu:{SLICE_TYPE}:1 train.sh hold")
    stranger = submit("--gres=gpu:1 copy.sh")
    task = submit("--array=0 --gres=gpu:1 train.sh hold")
    copy = local_dir(lab, "m1") / "histories" / f"{moved}.json"
    wait_for(copy.exists, "the node's copy")
    read = f"cat {lab.prefix}/local/m1/histories/{moved}.json"
    assert "train.sh" in lab.run(read, "alice", "m1").stdout
    assert "denied" in lab.run(read, "bob", "m1", check=False).stderr
    wait_measured(lab, task, 4)
    # A task's summary has no advice, so Slurm is not asked for its script.
    assert not (local_dir(lab, "n1") / "histories" / f"{task}.json").exists()
    lab.run("rm hold", "alice")
    lab.wait(moved, stranger, task)
    output = " ".join(lab.output(moved).split())
    assert "This run of train.sh had" in output
    assert f"gpueff compare {first} {moved}" in output
    assert "GPU Efficiency" in lab.output(stranger)
    assert "train.sh" not in lab.output(stranger)
    wait_for(lambda: not copy.exists(), "the Epilog")
    collected(lab, moved)
    everyones = lab.gpueff("workloads", "-a", user="bob")
    assert everyones.stdout.startswith("No workloads of bob")
    assert "private" in everyones.stderr
    assert "Card-hours" in lab.gpueff("compare", first, moved).stdout
    assert lab.gpueff("compare", first, moved, user="bob", check=False).returncode == 1
