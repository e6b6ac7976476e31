"""Finds the devices that Slurm means. Its numbers are positions in the node's GRES list."""

import os
import re
import stat
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Protocol, TypeVar

from slurm_hooks.errors import GpueffError
from slurm_hooks.records.node import Device
from slurm_hooks.slurm.gres import GresUnit, NodeGres

_NVIDIA_MAJOR = 195
# The driver numbers MIG's capability files from 3: 15 instances a card, 9 files an instance.
_FIRST_CAP, _CAPS_PER_CARD, _CAPS_PER_INSTANCE = 3, 135, 9


class Listed(Protocol):
    device: Device
    instance_ids: tuple[int, int] | None


G = TypeVar("G", bound=Listed)


class AmbiguousError(GpueffError):
    """The job's GPUs cannot be told for certain."""


def job_gpus(
    gpus: Sequence[G], wanted: Sequence[str], gres: NodeGres, order: Sequence[str] = ()
) -> tuple[list[G], str]:
    """The devices for the Prolog's UUIDs or positions, and how they were found."""
    if not any(entry.isdigit() for entry in wanted):
        return [_by_name(gpus, entry) for entry in wanted], "the UUIDs that Slurm gave"
    table, how = positions(gpus, gres, order)
    found = []
    for entry in wanted:
        if not entry.isdigit():
            found.append(_by_name(gpus, entry))
        elif int(entry) < len(table) and (gpu := table[int(entry)]):
            found.append(gpu)
        else:
            raise AmbiguousError(f"Slurm's GPU {entry} matches no device, going by {how}")
    if len({gpu.device.uuid for gpu in found}) < len(found):
        raise AmbiguousError(f"two of Slurm's GPUs are one device, going by {how}")
    return found, f"Slurm's GPU {', '.join(wanted)}, by {how}"


def positions(
    gpus: Sequence[G], gres: NodeGres, order: Sequence[str] = ()
) -> tuple[Sequence[G | None], str]:
    """The device at each of Slurm's positions; None where NVML shows no such device."""
    if order:
        return [_find(gpus, name.split(",")) for name in order], "the gpu_order setting"
    if gres.autodetect in ("nvml", "nvidia", "full"):
        return _detected(gpus, gres), f"the order of AutoDetect={gres.autodetect}"
    if gres.units:
        return [_find(gpus, unit.files) for unit in _by_type(gres)], "the files in gres.conf"
    if len(gpus) == 1 and sum(count for _, count in gres.counts) <= 1:
        return gpus, "the node having one GPU"
    raise AmbiguousError("gres.conf names neither device files nor AutoDetect for this node")


def _by_type(gres: NodeGres) -> list[GresUnit]:
    """slurmd takes gres.conf's units type by type, in the order and numbers of slurm.conf."""
    if not gres.counts:
        if len({unit.type for unit in gres.units}) > 1:
            raise AmbiguousError("slurm.conf does not give the order of this node's GPU types")
        return gres.units
    left, taken = list(gres.units), []
    for gpu_type, count in gres.counts:
        for unit in [unit for unit in left if gpu_type in ("", unit.type)][:count]:
            left.remove(unit)
            taken.append(unit)
    return taken


def _detected(gpus: Sequence[G], gres: NodeGres) -> list[G]:
    """slurmd sorts by device file and then, with NVML, by the rank that it gives each device."""
    expected = sum(count for _, count in gres.counts) or len(gres.units)
    if expected > len(gpus):
        raise AmbiguousError(f"Slurm counts {expected} GPUs on the node and NVML {len(gpus)}")
    chosen = sorted(gpus, key=lambda gpu: (gpu.device.minor or 0, gpu.instance_ids or ()))
    if 0 < expected < len(gpus):
        uuids = _configured_uuids(chosen, gres)
        chosen = [gpu for gpu in chosen if gpu.device.uuid in uuids]
        if len(chosen) != expected:
            raise AmbiguousError("it is not clear which of the node's GPUs Slurm was given")
    if gres.autodetect != "nvidia":  # "full" tries NVML first.
        ranks = _ranks(gpus, gres)
        chosen.sort(key=lambda gpu: ranks[gpu.device.uuid])
    return chosen


def _ranks(gpus: Sequence[G], gres: NodeGres) -> dict[str | None, int]:
    """A card has its index. Slices come last, but before 23.02.7 each had its place on its card."""
    ranks = {gpu.device.uuid: gpu.device.index or 0 for gpu in gpus}
    slices = [gpu.device for gpu in gpus if gpu.instance_ids]
    if not slices:
        return ranks
    release = gres.release()
    if release is None:
        raise AmbiguousError("the order of slices depends on Slurm's release, which is unknown")
    seen: Counter[int | None] = Counter()
    for device in slices:
        ranks[device.uuid] = len(gpus) if release >= (23, 2, 7) else seen[device.index]
        seen[device.index] += 1
    return ranks


def _configured_uuids(gpus: Sequence[G], gres: NodeGres) -> set[str | None]:
    if gres.units:
        return {gpu.device.uuid for unit in _by_type(gres) if (gpu := _find(gpus, unit.files))}
    uuids: set[str | None] = set()
    # A type is a part of the model's name; the longest is matched first.
    for gpu_type, count in sorted(gres.counts, key=lambda entry: -len(entry[0])):
        fitting = [
            gpu.device.uuid
            for gpu in gpus
            if gpu.device.uuid not in uuids
            and gpu_type in (gpu.device.name or "").lower().replace(" mig ", " ").replace(" ", "_")
        ]
        uuids.update(fitting[:count])
    return uuids


def _by_name(gpus: Sequence[G], name: str) -> G:
    gpu = _find(gpus, [name])
    if gpu is None:
        raise AmbiguousError(f"NVML shows no device {name}")
    return gpu


def _find(gpus: Sequence[G], names: Sequence[str]) -> G | None:
    """By a UUID, by a card's device file, or by that and a slice's capability files."""
    if names[0].startswith(("GPU-", "MIG-")):
        fitting = [gpu for gpu in gpus if (gpu.device.uuid or "").startswith(names[0])]
    else:
        caps = [int(match[1]) for name in names if (match := re.search(r"-cap(\d+)$", name))]
        minors = {_minor(name) for name in names if "-cap" not in name} - {None}
        ids = None
        if caps:
            card, offset = divmod(max(caps) - _FIRST_CAP, _CAPS_PER_CARD)
            minors &= {card}
            ids = (offset // _CAPS_PER_INSTANCE, offset % _CAPS_PER_INSTANCE - 1)
        fitting = [gpu for gpu in gpus if gpu.device.minor in minors and gpu.instance_ids == ids]
    return fitting[0] if len(fitting) == 1 else None


def _minor(path: str) -> int | None:
    if match := re.search(r"nvidia(\d+)$", path):
        return int(match[1])
    try:
        status = os.stat(path)
    except OSError:
        return None
    is_gpu = stat.S_ISCHR(status.st_mode) and os.major(status.st_rdev) == _NVIDIA_MAJOR
    return os.minor(status.st_rdev) if is_gpu else None


def visible_gpus(gpus: Sequence[G], environ: Mapping[str, str]) -> list[G]:
    """As CUDA reads CUDA_VISIBLE_DEVICES in bus order: up to the first entry that names nothing."""
    if "CUDA_VISIBLE_DEVICES" not in environ:
        return list(gpus)
    cards = list(dict.fromkeys(gpu.device.index for gpu in gpus))
    found: list[G] = []
    for entry in map(str.strip, environ["CUDA_VISIBLE_DEVICES"].split(",")):
        gpu = None
        if entry.isascii() and entry.isdigit() and int(entry) < len(cards):
            gpu = next(gpu for gpu in gpus if gpu.device.index == cards[int(entry)])
        elif entry.startswith(("GPU-", "MIG-")):
            gpu = _find(gpus, [entry])
        if gpu is None or gpu in found:
            break
        found.append(gpu)
    return found
