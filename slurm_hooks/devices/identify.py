"""Finds the devices that Slurm means. Its numbers are positions in the node's GRES list."""

import itertools
import os
import re
import stat
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from gpueff.base.errors import GpueffError
from gpueff.model.record import Device
from gpueff.slurm.gres import GresUnit, NodeGres
from gpueff.slurm.release import SLICES_COME_LAST

_NVIDIA_MAJOR = 195
# The driver numbers MIG's capability files from 3: 15 instances a card, 9 files an instance.
_FIRST_CAP, _CAPS_PER_CARD, _CAPS_PER_INSTANCE = 3, 135, 9


class Listed(Protocol):
    device: Device
    instance_ids: tuple[int, int] | None


@dataclass
class LostCard:
    """A card that NVML cannot reach. At most its index is known, but it keeps its position."""

    device: Device
    instance_ids: tuple[int, int] | None = None


G = TypeVar("G", bound=Listed)


class AmbiguousError(GpueffError):
    """The job's GPUs cannot be told for certain."""


def job_gpus(
    gpus: Sequence[G], wanted: Sequence[str], gres: NodeGres, order: Sequence[str] = ()
) -> tuple[list[G], str]:
    """The devices for the Prolog's UUIDs or positions, and what they were found by."""
    by_position = any(entry.isdigit() for entry in wanted)
    table, how = _positions(gpus, gres, order) if by_position else ([], "the UUIDs that Slurm gave")
    # What Slurm names and NVML does not show is among the lost cards, if there are any.
    lost = itertools.cycle(gpu for gpu in gpus if isinstance(gpu, LostCard))
    found = []
    for entry in wanted:
        if not entry.isdigit():
            gpu = _find(gpus, [entry]) or next(lost, None)
            complaint = f"NVML shows no device {entry}"
        else:
            gpu = (table[int(entry)] or next(lost, None)) if int(entry) < len(table) else None
            complaint = f"Slurm's GPU {entry} matches no device, going by {how}"
        if gpu is None:
            raise AmbiguousError(complaint)
        found.append(gpu)
    uuids = [gpu.device.uuid for gpu in found if gpu.device.uuid]
    if len(set(uuids)) < len(uuids):
        raise AmbiguousError(f"two of Slurm's GPUs are one device, going by {how}")
    return found, how


def follows_autodetect(gres: NodeGres, order: Sequence[str]) -> bool:
    """Whether Slurm's positions are taken from the order in which slurmd detects the GPUs."""
    return not _is_complete(order, gres) and gres.autodetect in ("nvml", "nvidia", "full")


def _is_complete(order: Sequence[str], gres: NodeGres) -> bool:
    """Whether gpu_order names every GPU. With one left out, the rest may have moved up."""
    return bool(order) and len(order) >= gres.gpu_count


def _positions(
    gpus: Sequence[G], gres: NodeGres, order: Sequence[str] = ()
) -> tuple[Sequence[G | None], str]:
    """The device at each of Slurm's positions; None where NVML shows no such device."""
    if _is_complete(order, gres):
        return [_find(gpus, name.split(",")) for name in order], "the gpu_order setting"
    if follows_autodetect(gres, order):
        return _detected(gpus, gres), f"the order of AutoDetect={gres.autodetect}"
    if gres.units:
        return [_find(gpus, unit.files) for unit in ordered_units(gres)], "the files in gres.conf"
    if len(gpus) == 1 and sum(count for _, count in gres.counts) <= 1:
        return gpus, "the node having one GPU"
    raise AmbiguousError("gres.conf names neither device files nor AutoDetect for this node")


def ordered_units(gres: NodeGres) -> list[GresUnit]:
    """gres.conf's units as slurmd takes them: type by type, in slurm.conf's order and numbers."""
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
    """The GPUs as slurmd sorts them: by device file and then, with NVML, by their rank."""
    expected = gres.gpu_count
    if expected != len(gpus):  # Nothing says that Slurm counts a lost card.
        gpus = [gpu for gpu in gpus if not isinstance(gpu, LostCard)]
    if expected > len(gpus):
        raise AmbiguousError(f"Slurm counts {expected} GPUs on the node and NVML {len(gpus)}")
    chosen = _by_file(gpus)
    if 0 < expected < len(gpus):
        uuids = _configured_uuids(chosen, gres)
        chosen = [gpu for gpu in chosen if gpu.device.uuid in uuids]
        if len(chosen) != expected:
            raise AmbiguousError("it is not clear which of the node's GPUs Slurm was given")
    if gres.autodetect != "nvidia":  # "full" tries NVML first.
        ranks = _slice_ranks(gpus, gres)
        chosen.sort(key=lambda gpu: ranks.get(gpu.device.uuid, gpu.device.index or 0))
    return chosen


def _by_file(gpus: Sequence[G]) -> list[G]:
    """The GPUs by device file. Lost cards have the minor numbers that the others leave out."""
    taken = {gpu.device.minor for gpu in gpus}
    spare = (minor for minor in itertools.count() if minor not in taken)

    def place(gpu: G) -> tuple[int, tuple[int, ...]]:
        minor = gpu.device.minor
        return next(spare) if minor is None else minor, gpu.instance_ids or ()

    return sorted(gpus, key=place)


def _slice_ranks(gpus: Sequence[G], gres: NodeGres) -> dict[str | None, int]:
    """Each slice's rank among cards' indices: last, or in old releases its place on its card."""
    ranks: dict[str | None, int] = {}
    slices = [gpu.device for gpu in gpus if gpu.instance_ids]
    if not slices:
        return ranks
    release = gres.release()
    if release is None:
        raise AmbiguousError("the order of slices depends on Slurm's release, which is unknown")
    come_last = SLICES_COME_LAST.applies_to(release)
    placed: Counter[int | None] = Counter()
    for device in slices:
        ranks[device.uuid] = len(gpus) if come_last else placed[device.index]
        placed[device.index] += 1
    return ranks


def _configured_uuids(gpus: Sequence[G], gres: NodeGres) -> set[str | None]:
    if gres.units:
        return {gpu.device.uuid for unit in ordered_units(gres) if (gpu := _find(gpus, unit.files))}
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


def _find(gpus: Sequence[G], names: Sequence[str]) -> G | None:
    """The one GPU that a UUID names, or a card's device file with any capability files."""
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
    """The GPUs of CUDA_VISIBLE_DEVICES in bus order, up to the first entry that names nothing."""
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
