"""Slices, shards, old drivers and gres.conf's orders, on a configless cluster."""

import pytest

from tests.rigs.lab import Node, Site, mig_gres_line
from tests.rigs.lab.helpers import (
    codes,
    finished,
    held_job,
    load,
    release,
    util_floor,
    wait_measured,
)
from tests.rigs.standin import A100, A100_PCIE, DRIVER_470_LACKS, H100, K80, RTX_3090, T4, Slice


def split(model, minor):
    return model(minor=minor, slices=tuple(Slice("3g.40gb", gpu_instance_id=gi) for gi in (1, 2)))


def split_node(name, model):
    """One card is split and one whole. Listed after the slices, Slurm 22.05 hands out no card."""
    lines = ["Name=gpu Type=card File=/dev/nvidia0"]
    lines += [mig_gres_line("3g.40gb", 1, gi) for gi in (1, 2)]
    return Node(name, "gpu:card:1,gpu:3g.40gb:2", lines, [split(model, 1), model(minor=0)])


NODES = [
    split_node("hopper", H100),
    split_node("ampere", A100_PCIE),
    Node("shards", "gpu:a100:1,shard:4", gpus=[A100()]),
    Node("mps", "gpu:a100:1,mps:100", gpus=[A100()]),
    Node("old", "gpu:k80:2", gpus=[K80()] * 2, driver="470.256.02", nvml_without=DRIVER_470_LACKS),
    Node(
        "mixed",
        "gpu:rtx3090:1,gpu:t4:1",
        ["Name=gpu Type=t4 File=/dev/nvidia0", "Name=gpu Type=rtx3090 File=/dev/nvidia1"],
        [T4(minor=0), RTX_3090(minor=1)],
        positions=[1, 0],
    ),
    Node(
        "upper",
        "gpu:a100:2",
        ["Name=gpu Type=a100 File=/dev/nvidia[2-3] Flags=no_gpu_env"],
        [A100()] * 4,
        positions=[1, 0],
    ),
]
SITE = Site(
    nodes=NODES,
    partitions={"gpu": f"Nodes={','.join(node.name for node in NODES)}"},
    configless=True,
    settings={"advice": {"min_elapsed_s": 2}, "recorder": {"interval_s": 1}},
)


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(SITE) as lab:
        yield lab


def results(lab, *jobs):
    lab.wait(*jobs)
    return [finished(lab, job)[0] for job in jobs]


def on_slices_and_card(lab, node):
    asks = (("3g.40gb", 20, 1000), ("3g.40gb", 80, 2000), ("card", 50, 3000))
    jobs = [
        lab.sbatch(load(util, mem_mib, 6), f"--gres=gpu:{kind}:1", "-w", node)
        for kind, util, mem_mib in asks
    ]
    runs = results(lab, *jobs)
    gpus = [run["gpus"][0] for run in runs]
    assert [gpu["mem_peak_mib"] for gpu in gpus] == [1000, 2000, 3000]
    assert [gpu["mem_total_mib"] // 10000 for gpu in gpus] == [4, 4, 8]
    assert [gpu["energy_wh"] is None for gpu in gpus] == [True, True, False]
    return runs, gpus


def test_hopper_slices_are_measured_through_gpm(lab):
    _, gpus = on_slices_and_card(lab, "hopper")
    assert [gpu["method"] for gpu in gpus] == ["gpm", "gpm", "ring"]
    for gpu, util in zip(gpus, (20, 80, 50), strict=True):
        assert 0.6 * util < gpu["util_pct"] <= util
        assert gpu["sm_pct"] == pytest.approx(0.8 * gpu["util_pct"], rel=0.1)


def test_ampere_slices_have_memory_but_no_utilization(lab):
    runs, _ = on_slices_and_card(lab, "ampere")
    assert [run["util_pct"] is None for run in runs] == [True, True, False]
    assert codes(runs[0]) == ["too-little-data"]
    assert "not measured" in lab.gpueff(runs[0]["job_id"]).stdout


@pytest.mark.parametrize(("node", "ask"), [("shards", "shard:1"), ("mps", "mps:25")])
def test_a_share_gets_no_credit_or_blame_for_its_neighbour(lab, node, ask):
    where = (f"--gres={ask}", "-w", node)
    busy = held_job(lab, *where, util=70, user="bob")
    wait_measured(lab, busy, 1, node)
    light, idle = results(lab, lab.sbatch(load(20, 1000, 6), *where), lab.sbatch("sleep 5", *where))
    release(lab, busy, "bob")
    assert util_floor(light, 20, 6, usual=12) < light["util_pct"] <= 21
    assert (light["gpus"][0]["mem_peak_mib"], light["energy_wh"]) == (1000, None)
    assert (idle["util_pct"], idle["gpus"][0]["mem_peak_mib"]) == (0, 0)


def test_an_old_driver(lab):
    (run,) = results(lab, lab.sbatch(load(50, 1000, 4), "--gres=gpu:1", "-w", "old"))
    assert (run["gpus"][0]["name"], run["gpus"][0]["mem_peak_mib"]) == ("Tesla K80", 1000)
    assert util_floor(run, 50, 4, usual=25) < run["util_pct"] <= 50
    assert run["energy_wh"] > 0


def test_positions_follow_slurm_confs_order_of_types(lab):
    small = lab.sbatch(load(50, 1000, 3), "--gres=gpu:t4:1", "-w", "mixed")
    large = lab.sbatch(load(50, 2000, 3), "--gres=gpu:rtx3090:1", "-w", "mixed")
    both = lab.sbatch(load(50, 3000, 3), "--gres=gpu:2", "-w", "mixed")
    named = lab.sbatch(load(50, 4000, 3), "--gres=gpu:rtx3090:1,gpu:t4:1", "-w", "mixed")
    found = [
        sorted((gpu["mem_total_mib"], gpu["mem_peak_mib"]) for gpu in run["gpus"])
        for run in results(lab, small, large, both, named)
    ]
    assert found[:2] == [[(15360, 1000)], [(24576, 2000)]]
    assert found[2:] == [[(15360, mem_mib), (24576, mem_mib)] for mem_mib in (3000, 4000)]


def test_position_0_is_the_first_file_also_without_cuda_variables(lab):
    script = f"CUDA_VISIBLE_DEVICES=$SLURM_JOB_GPUS {load(50, 1000, 3)}"
    (run,) = results(lab, lab.sbatch(script, "--gres=gpu:1", "-w", "upper"))
    assert lab.machine("upper").device(run["gpus"][0]["uuid"]).minor == 2
    assert run["gpus"][0]["mem_peak_mib"] == 1000


def test_a_wrong_mapping_is_not_measured_and_an_admin_can_mend_it(lab):
    job = (f"CUDA_VISIBLE_DEVICES=1 {load(50, 1000, 4)}", "--gres=gpu:1", "-w", "upper")
    (run,) = results(lab, lab.sbatch(*job))
    assert (run["util_pct"], codes(run)) == (None, ["too-little-data"])
    assert "did not name" in run["not_measured"]
    lab.configure(recorder={"gpu_order": {"upper": ["/dev/nvidia3", "/dev/nvidia2"]}})
    (run,) = results(lab, lab.sbatch(*job))
    assert run["gpus"][0]["mem_peak_mib"] == 1000
