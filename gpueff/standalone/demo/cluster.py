"""A made-up cluster: whole A100s in one partition, and slices of them in another."""

from gpueff.inventory.catalog import recognise_device
from gpueff.inventory.model import GpuType, Inventory, Offer
from gpueff.model.limits import Partition
from gpueff.model.record import Device

CLUSTER = "demo"
NODE = "gpu01"
_A100 = "NVIDIA A100-SXM4-80GB"
_A100_MIB = 81920
SLICE_NODE = "mig01"
SLICE = "1g.10gb"
_SLICE_MIB = 9728
WAIT_S = {"gpu": 7 * 3600, "mig": 240}


def a100(index: int) -> Device:
    uuid = f"GPU-00000000-0000-0000-0000-{index:012}"
    return Device(uuid, _A100, _A100_MIB, 400.0, "8.0", index, index)


def a100_slice(index: int) -> Device:
    uuid = f"MIG-00000000-0000-0000-0000-{index:012}"
    name = f"{_A100} MIG {SLICE}"
    return Device(uuid, name, _SLICE_MIB, None, "8.0", 0, 0, SLICE, card_share=1 / 7)


def inventory() -> Inventory:
    types = [
        _type(SLICE, f"{_A100} MIG {SLICE}", _SLICE_MIB, SLICE_NODE, "mig", 28),
        _type("a100", _A100, _A100_MIB, NODE, "gpu", 4),
    ]
    partitions = {"gpu": Partition(default=True), "mig": Partition()}
    return Inventory(CLUSTER, types=types, partitions=partitions)


def _type(gres: str, name: str, mem_mib: int, node: str, partition: str, count: int) -> GpuType:
    wait_s = WAIT_S[partition]
    offer = Offer(partition, [], [], count, node_cpus=128, node_ram_mib=1_024_000, wait_s=wait_s)
    hardware = recognise_device(name, mem_mib)
    return GpuType(gres, hardware, node, "x86_64", count=count, offers=[offer])
