"""Dead cards, AMD nodes, open cards, and Slurm's own host lists."""

import json
import random

import pytest

from gpueff.slurm.values import expand_hosts
from tests.rigs.lab import Node, Site
from tests.rigs.lab.helpers import codes, finished, held_job, release, wait_measured
from tests.rigs.standin import A100

NODES = [
    Node("g100", "gpu:a100:4", gpus=[A100()] * 4),
    Node("dead", "gpu:a100:2", gpus=[A100()] * 2),
    Node("amd", "gpu:mi250:2"),
]
SITE = Site(
    nodes=NODES,
    partitions={"gpu": "Nodes=g100,dead,amd"},
    settings={"advice": {"min_elapsed_s": 1}, "recorder": {"interval_s": 1}},
)


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(SITE) as lab:
        yield lab


def doctor(lab, host):
    return " ".join(lab.gpueff("doctor", user="root", host=host, check=False).stdout.split())


def random_list(rng):
    def bracket():
        firsts = [rng.choice([0, 7, 9, 98]) for _ in range(rng.randint(1, 2))]
        ranges = (f"{n:0{rng.randint(1, 3)}}-{n + rng.randint(0, 2)}" for n in firsts)
        return f"[{','.join(ranges)}]"

    names = (
        "".join(rng.choice(["g", "r-", "n1x"]) + bracket() for _ in range(rng.randint(1, 4)))
        for _ in range(rng.randint(1, 3))
    )
    return rng.choice(", ").join(names)


def test_host_lists_expand_as_slurms_do(lab):
    rng = random.Random(1)
    for text in ["gpu[01-120]", "r[9,2,5]", "b,a,b", *(random_list(rng) for _ in range(15))]:
        assert expand_hosts(text) == lab.run(["scontrol", "show", "hostnames", text]).stdout.split()


def test_a_recorder_holds_only_its_jobs_card(lab):
    conf = lab.conf_path("gres.conf")
    conf.write_text(conf.read_text().replace("NodeName=g100", "NodeName=g[01-120]"))
    job = held_job(lab, "--gres=gpu:1", "-w", "g100")
    wait_measured(lab, job, node="g100")
    machine = lab.machine("g100")
    own = machine.gpus.index(machine.positions[0])
    lab.wait_for(lambda: machine.open_cards() == [own], "the other cards to be closed")
    release(lab, job)
    assert finished(lab, job)[0]["gpus"][0]["uuid"] == machine.positions[0].uuid


def test_a_card_that_is_dead_before_the_job_is_a_lost_gpu(lab):
    machine = lab.machine("dead")
    machine.lose(machine.positions[0])
    both = held_job(lab, "--gres=gpu:2", "-w", "dead")
    wait_measured(lab, both, node="dead")
    release(lab, both)
    (run,) = finished(lab, both)
    assert [gpu["not_measured"] for gpu in run["gpus"]] == [None, "the GPU was lost"]
    # Half of the GPU time has readings, which is too little unless the run was very short.
    assert codes(run) in (["gpu-fault"], ["too-little-data"])
    assert "A GPU was lost during the run" in run["findings"][0]["text"]
    (run,) = finished(lab, lab.sbatch("sleep 3", "--gres=gpu:1", "-w", "dead"))
    assert (run["util_pct"], run["not_measured"]) == (None, "the GPU was lost")
    said = doctor(lab, "dead")
    assert "NVML has lost 1 GPU" in said
    assert "gpu_order" not in said


def test_amd_gpus_are_named_and_are_no_fault(lab):
    job = lab.sbatch("sleep 6", "--gres=gpu:2", "-w", "amd")
    (run,) = finished(lab, job)
    assert (run["gpu_count"], run["not_measured"]) == (2, "AMD GPUs are not measured")
    assert "AMD GPUs are not measured" in " ".join(lab.output(job).split())
    said = doctor(lab, "amd")
    assert "AMD GPUs are not measured" in said
    assert "FAULT" not in said
    assert "MI250" in [
        each["label"] for each in json.loads(lab.gpueff("gpus", "--json").stdout)["types"]
    ]
