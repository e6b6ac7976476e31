"""A made-up cluster: whole A100s in one partition, and slices of them in another."""

from gpueff.inventory.catalog import recognise_device
from gpueff.inventory.model import GpuType, Inventory, Offer
from gpueff.model.limits import Partition
from gpueff.model.record import Device

CLUSTER = "demo"
NODE = "gpu01"
_A100 = "NVIDIA A100-SXM4-80GB"
_A100_MIB = 81920


def a100(index: int) -> Device:
    uuid = f"GPU-00000000-0000-0000-0000-{index:012}"
    return Device(uuid, _A100, _A100_MIB, 400.0, "8.0", index, index)


def inventory() -> Inventory:
    types = [
        _type("1g.10gb", f"{_A100} MIG 1g.10gb", 9728, "mig01", "mig", 28, wait_s=240),
        _type("a100", _A100, _A100_MIB, NODE, "gpu", 4, wait_s=7 * 3600),
    ]
    partitions = {"gpu": Partition(default=True), "mig": Partition()}
    return Inventory(CLUSTER, types=types, partitions=partitions)


def _type(
    gres: str, name: str, mem_mib: int, node: str, partition: str, count: int, wait_s: float
) -> GpuType:
    offer = Offer(partition, [], [], count, node_cpus=64, node_ram_mib=512_000, wait_s=wait_s)
    hardware = recognise_device(name, mem_mib)
    return GpuType(gres, hardware, node, "x86_64", count=count, offers=[offer])
