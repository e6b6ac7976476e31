"""GPUs and their shares are counted node by node, and once."""

import pytest

from gpueff.inventory.build import build_inventory
from gpueff.inventory.held import card_share
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.record import Device, GpuRecord, Usage
from gpueff.settings.load import Settings
from gpueff.slurm.cluster import lines_of
from gpueff.slurm.nodes import read_node
from tests.gpueff.advice.sites import cluster_of, inventory_of

PLAIN_AND_SHARDED = """
NodeName=a Gres=gpu:a40:2
NodeName=b Gres=gpu:a40:2,shard:400
"""
UNEVEN = PLAIN_AND_SHARDED + "NodeName=c Gres=gpu:a40:2,gpu:t4:2,shard:a40:800,shard:t4:8\n"
PARTITION = "PartitionName=gpu Nodes=ALL\n"


@pytest.mark.parametrize(
    ("nodes", "node", "share"),
    [(PLAIN_AND_SHARDED, "b", 0.5), (UNEVEN, "b", 0.5), (UNEVEN, "c", 0.25)],
)
def test_a_shard_is_a_share_of_its_own_nodes_gpu(nodes, node, share):
    job = Job("lab", "1", 1, partition="gpu", nodes=[node], gpu_shares=100, gpu_types={"a40": 1})
    gpu = HeldGpu(node, 0, GpuRecord(Device(name="NVIDIA A40")), Usage(), shared=True)
    assert card_share(job, gpu, inventory_of(nodes + PARTITION)) == share


def test_private_nodes_are_not_named_for_their_shards():
    cluster = cluster_of(f"PrivateData=nodes\n{UNEVEN}{PARTITION}")
    assert not any(each.shares_by_node for each in build_inventory(cluster, {}, Settings()).types)


@pytest.mark.parametrize(
    "fields",
    [
        "Gres=gpu:h200:8(S:0-1),shard:h200:1144,gpu:h200:h200:8",
        "Gres=gpu:h200:h200:8,gpu:h200:8",
        "Gres=gpu:h200:8(S:0-1),gpu:h200:8(S:0-1) CfgTRES=cpu=8,gres/gpu=8",
        "Gres=gpu:h200:4(S:0),gpu:h200:4(S:1) CfgTRES=cpu=8,gres/gpu=8,gres/gpu:h200=8",
    ],
)
def test_a_type_that_is_listed_twice(fields):
    assert read_node("n", lines_of(fields)[0]).gpus == {"h200": 8}
