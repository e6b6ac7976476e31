"""GPUs whose signals disagree, from the Prolog to the report."""

import json

import pytest

from gpueff.model.contradictions import MISSED_WORK, STRAY_WORK
from tests.rigs.lab import Node, Site, mig_gres_line
from tests.rigs.lab.helpers import codes, finished, load
from tests.rigs.standin import A100, H100, NOT_UTF8_NAME, Slice

NODES = [
    Node("ghost", "gpu:a100:1", gpus=[A100()]),
    Node("stuck", "gpu:a100:1", gpus=[A100()]),
    Node("hot", "gpu:a100:1", gpus=[A100(name=NOT_UTF8_NAME)]),
    Node("shards", "gpu:h100:1,shard:4", gpus=[H100()]),
    Node(
        "split",
        "gpu:1g.10gb:1",
        [mig_gres_line("1g.10gb", 0, 7)],
        [A100(minor=0, slices=(Slice("1g.10gb", gpu_instance_id=7),))],
    ),
]
SITE = Site(
    nodes=NODES,
    partitions={"gpu": f"Nodes={','.join(node.name for node in NODES)}"},
    settings={
        "advice": {"min_elapsed_s": 2, "min_coverage_pct": 30},
        "recorder": {"interval_s": 1},
    },
)


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(SITE) as lab:
        yield lab


@pytest.fixture(scope="module")
def runs(lab):
    """Each node's job, all run side by side."""
    lab.machine("ghost").ghost(0)
    lab.machine("stuck").quirk("stuck-util", 0)
    lab.machine("hot").throttle(0, 0x21)
    lab.machine("shards").fail("nvmlDeviceGetProcess", 6)
    neighbour = lab.sbatch(load(30, 3000, None), "--gres=shard:1", "-w", "shards", user="bob")
    lab.wait_for(lambda: lab.machine("shards").loads(), "the neighbour's work")
    scripts = {"stuck": load(95, 4096, 8), "shards": load(60, 7000, 8)}
    jobs = {
        node.name: lab.sbatch(
            scripts.get(node.name, "sleep 8"),
            "--gres=shard:1" if node.name == "shards" else "--gres=gpu:1",
            f"--nodelist={node.name}",
        )
        for node in NODES
    }
    found = {name: finished(lab, job)[0] for name, job in jobs.items()}
    lab.run(["scancel", neighbour])
    return found


@pytest.mark.parametrize(
    ("node", "reason"),
    [("ghost", "not the job's"), ("stuck", "reported no work"), ("shards", "cannot be told")],
)
def test_a_contradicted_figure_is_not_measured(runs, node, reason):
    assert (runs[node]["util_pct"], codes(runs[node])) == (None, ["too-little-data"])
    assert reason in runs[node]["not_measured"]


@pytest.mark.parametrize("node", ["hot", "split"])
def test_a_job_that_only_sleeps_is_found(runs, node):
    assert (runs[node]["util_pct"], codes(runs[node])) == (0, ["unused"])


def test_the_admin_hears_of_a_card_with_a_ghost(lab, runs):
    lab.gpueff("collect", user="root")
    nodes = json.loads(lab.gpueff("report", "--json", user="root").stdout)["nodes"]
    problems = {node["node"]: node["problem"] for node in nodes}
    assert problems == {"ghost": f"GPU 0: {STRAY_WORK}", "stuck": f"GPU 0: {MISSED_WORK}"}
    assert STRAY_WORK in lab.gpueff("report", user="root").stdout
