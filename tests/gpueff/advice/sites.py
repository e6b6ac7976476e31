"""Sites as slurm.conf describes them, read by the real parsers."""

import functools
import tempfile
from pathlib import Path

from gpueff.advice.judge import judge
from gpueff.inventory.build import build_inventory
from gpueff.reports.job.guidance import worded
from gpueff.settings.load import settings_from
from gpueff.slurm.cluster import read_cluster

SLICE = "nvidia_a100_80gb_pcie_1g.10gb"
V100 = {"name": "Tesla V100-SXM2-32GB", "mem_total_mib": 32768, "power_limit_w": 300.0}
T4 = {"name": "Tesla T4", "mem_total_mib": 15360, "power_limit_w": 70.0}
H100 = {"name": "NVIDIA H100 80GB HBM3", "mem_total_mib": 81559, "power_limit_w": 700.0}
RTX3090 = {"name": "NVIDIA GeForce RTX 3090", "mem_total_mib": 24576, "power_limit_w": 350.0}
GH200 = {"name": "NVIDIA GH200 480GB", "mem_total_mib": 97871, "power_limit_w": 900.0}

A100_NODE = "NodeName=n[1-2] Gres=gpu:a100:4,shard:a100:32 Features=80gb\n"
A100S = A100_NODE + "PartitionName=gpu Nodes=n[1-2] Default=YES\n"
SLICES = f"""{A100S}
NodeName=m1 Gres=gpu:{SLICE}:7,gpu:nvidia_a100_80gb_pcie_3g.40gb:2
NodeName=c[1-9]
PartitionName=mig Nodes=m1
PartitionName=cpu Nodes=c[1-9]
"""
TYPED = """
NodeName=n1 Gres=gpu:a100:4
NodeName=v1 Gres=gpu:tesla_v100:4
NodeName=t1 Gres=gpu:tesla_t4:4
NodeName=g1 Gres=gpu:gtx_1080_ti:8
NodeName=l1 Gres=gpu:l40s:4
PartitionName=gpu Nodes=ALL Default=YES
"""
UNTYPED = """
NodeName=n1 Gres=gpu:4 Features=a100,ib
NodeName=s1 Gres=gpu:4 Features=a100_40g,ib
NodeName=f1 Gres=gpu:4 Features=a40
PartitionName=gpu Nodes=ALL Default=YES
"""
LIMITED = """
NodeName=n1 Gres=gpu:a100:4 CPUs=128 RealMemory=512000
NodeName=r1 Gres=gpu:rtx3090:8 CPUs=64 RealMemory=512000
PartitionName=gpu Nodes=n1 DefCpuPerGPU=20 DefMemPerGPU=81920 Default=YES
PartitionName=rtx Nodes=r1 DefCpuPerGPU=4 DefMemPerGPU=61440
"""
WHOLE_NODES = """
NodeName=n[1-2] Features=a100,80gb
PartitionName=gpu Nodes=ALL OverSubscribe=EXCLUSIVE Default=YES
"""


def with_t4(partition_options="", node_options="", more=""):
    """A100s in `gpu`, and T4s in `small`."""
    node = f"NodeName=t1 Gres=gpu:t4:4 {node_options}"
    return f"{A100S}{node}\nPartitionName=small Nodes=t1 {partition_options}\n{more}\n"


def cluster_of(conf):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "slurm.conf")
        path.write_text(f"ClusterName=lab\nNodeName=DEFAULT CPUs=32 RealMemory=256000\n{conf}")
        return read_cluster(str(path))


def inventory_of(conf, seen=None, **sections):
    return build_inventory(cluster_of(conf), seen or {}, settings_from(sections))


site = functools.cache(inventory_of)


def verdict_at(conf, run, **sections):
    inventory = inventory_of(conf, **sections) if sections else site(conf)
    return judge(run, inventory, settings_from(sections))


def codes(verdict):
    return [finding.code for finding in verdict.findings]


def options(verdict):
    return [option for finding in worded(verdict) for option in finding.sbatch]
