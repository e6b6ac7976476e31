"""Descriptions of GPUs and MIG slices, and ready models."""

import uuid
from dataclasses import dataclass, replace
from functools import partial

# A profile's MiB and SMs on the 80 GB cards, by major compute capability: A100, H100.
PROFILES = {
    "1g.10gb": {8: (9728, 14), 9: (9984, 16)},
    "1g.20gb": {8: (19968, 14), 9: (20096, 26)},
    "2g.20gb": {8: (19968, 28), 9: (20096, 32)},
    "3g.40gb": {8: (40192, 42), 9: (40320, 60)},
    "4g.40gb": {8: (40192, 56), 9: (40448, 64)},
    "7g.80gb": {8: (80896, 98), 9: (81152, 132)},
}
SPARSE_SLOTS = (0, 2, 3, 5, 6, 1, 4)


@dataclass(frozen=True)
class Slice:
    """A MIG device. Machine fills in what is left as None."""

    profile: str
    mem_total_mib: int | None = None
    sm_count: int | None = None
    slot: int | None = None
    gpu_instance_id: int | None = None
    compute_instance_id: int = 0
    uuid: str | None = None
    name: str | None = None


@dataclass(frozen=True)
class Gpu:
    """A card, in MIG mode if it has slices (each a Slice or a profile's name) or `mig_mode`.

    `module_w` is the draw of the CPU and RAM that share the card's module.
    """

    name: str = "NVIDIA A100-SXM4-80GB"
    minor: int | None = None
    mem_total_mib: int = 81920
    mem_reserved_mib: int = 560
    power_limit_w: int = 400
    idle_w: int = 58
    compute_capability: tuple[int, int] = (8, 0)
    sm_count: int = 108
    has_fan: bool = False
    accounting: bool = False
    slices: tuple = ()
    uuid: str | None = None
    mig_mode: bool = False
    numa_node: int | None = None
    is_integrated: bool = False
    module_w: int = 0
    counts_module_energy: bool = False


def _model(*values, **more):
    names = "name mem_total_mib mem_reserved_mib power_limit_w idle_w compute_capability sm_count"
    return partial(Gpu, **dict(zip(names.split(), values, strict=True)), **more)


A100 = Gpu
A100_PCIE = _model("NVIDIA A100 80GB PCIe", 81920, 560, 300, 50, (8, 0), 108)
H100 = _model("NVIDIA H100 80GB HBM3", 81559, 480, 700, 69, (9, 0), 132)
K80 = _model("Tesla K80", 11441, 0, 149, 30, (3, 7), 13)
T4 = _model("Tesla T4", 15360, 430, 70, 11, (7, 5), 40)
V100 = _model("Tesla V100-SXM2-32GB", 32768, 270, 300, 35, (7, 0), 80)
RTX_3090 = partial(_model("NVIDIA GeForce RTX 3090", 24576, 320, 350, 15, (8, 6), 82), has_fan=True)
GRACE = {"numa_node": 1, "module_w": 180}
GH200 = _model(
    "NVIDIA GH200 480GB", 97871, 560, 900, 80, (9, 0), 132, **GRACE, counts_module_energy=True
)
GB200 = _model("NVIDIA GB200", 189471, 700, 1200, 140, (10, 0), 152, **GRACE)
GB300 = _model("NVIDIA GB300", 284208, 900, 1400, 170, (10, 3), 152, **GRACE)
GB10 = _model("NVIDIA GB10", 122880, 0, 100, 4, (12, 1), 48, is_integrated=True)

# What some drivers give as a card's name.
NOT_UTF8_NAME = b"\xf8\x95\xa0\x81\x8e\xf8\x91\x80".decode(errors="surrogateescape")


def complete(gpus, seed):
    """Fill in UUIDs, slices and minors. Free minors go in the reverse of NVML's order."""
    free = sorted(set(range(len(gpus))) - {gpu.minor for gpu in gpus})
    for index, gpu in enumerate(gpus):
        gpu = _fill(gpu, uuid=_uuid("GPU", f"{seed}/{index}"))
        if gpu.minor is None:
            gpu = replace(gpu, minor=free.pop())
        slices = (_complete_slice(gpu, *numbered) for numbered in enumerate(gpu.slices))
        yield replace(gpu, slices=tuple(slices))


def _complete_slice(gpu, index, part):
    part = Slice(part) if isinstance(part, str) else part
    if part.mem_total_mib is None or part.sm_count is None:
        mib, sm_count = PROFILES[part.profile][gpu.compute_capability[0]]
        part = _fill(part, mem_total_mib=mib, sm_count=sm_count)
    return _fill(
        part,
        slot=sorted(SPARSE_SLOTS[: len(gpu.slices)])[index],
        gpu_instance_id=7 + index,
        uuid=_uuid("MIG", f"{gpu.uuid}/{index}"),
        name=f"{gpu.name} MIG {part.profile}",
    )


def _fill(device, **defaults):
    return replace(device, **{k: v for k, v in defaults.items() if getattr(device, k) is None})


def _uuid(prefix, seed):
    return f"{prefix}-{uuid.uuid5(uuid.NAMESPACE_URL, seed)}"
