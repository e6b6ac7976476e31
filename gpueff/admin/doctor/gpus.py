"""Checks NVML, which device each of Slurm's GPUs is, and the site's GPU types."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpueff.admin.doctor.diagnosis import Diagnosis, fault, ok, sentence, warning
from gpueff.admin.doctor.host import Host
from gpueff.base.errors import GpueffError
from gpueff.base.layout import table
from gpueff.base.units import counted
from gpueff.inventory.model import GpuType
from gpueff.inventory.published import published_inventory
from gpueff.model.record import UNSUPPORTED
from gpueff.query.gpu_types import inventory_now
from gpueff.slurm.cluster import read_cluster
from gpueff.slurm.release import PROLOG_GETS_UUIDS
from gpueff.slurm.vendors import type_vendor
from gpueff.slurm_hooks.devices.bindings import check_bindings
from gpueff.slurm_hooks.devices.identify import AmbiguousError, LostCard
from gpueff.slurm_hooks.devices.selection import configured_order, match, measurable

if TYPE_CHECKING:  # It cannot be imported over the wrong bindings.
    from gpueff.slurm_hooks.devices.library import Nvml

_LOST_CURE = "Drain the node, and look at `nvidia-smi` and the kernel's Xid messages."


def check_nvml(host: Host) -> Iterator[Diagnosis]:
    whole = _whole_nodes(host)
    positions = {}
    for node in host.nodes:
        gres = host.gres(node)
        if not (gres.gpu_count or node in whole):
            continue
        try:
            positions[node] = measurable(list(map(str, range(gres.gpu_count))), gres)
        except AmbiguousError as error:
            yield fault(f"Jobs on {node} cannot be matched to GPUs: {error}.", "Mend slurm.conf.")
        except GpueffError as error:
            yield ok(f"{error}, so jobs on {node} get no figures.")
    if positions:
        yield from _check_driver(host, positions)


def _check_driver(host: Host, positions: dict[str, list[str]]) -> Iterator[Diagnosis]:
    try:
        check_bindings()
    except GpueffError as error:
        yield fault(sentence(error), f"Use the pip of {sys.executable}.")
        return
    from gpueff.slurm_hooks.devices.library import Nvml, NvmlError

    try:
        with Nvml() as nvml:
            yield ok(f"NVML shows {counted(len(nvml.gpus()), 'GPU')}, with driver {nvml.driver}.")
            if nvml.lost:
                indices = ", ".join(map(str, nvml.lost))
                yield fault(
                    f"NVML has lost {counted(len(nvml.lost), 'GPU')}, at index {indices}.",
                    _LOST_CURE,
                )
            if nvml.refused:
                cause = f"NVML cannot reach {counted(len(nvml.refused), 'more GPU')}."
                yield warning(cause, "Run doctor outside any job.")
            for node, wanted in positions.items():
                yield from _check_positions(host, nvml, node, wanted)
    except NvmlError as error:
        cure = "No job is measured here until `nvidia-smi` works; mend or reload the driver."
        yield fault(sentence(error), cure)


def _whole_nodes(host: Host) -> set[str]:
    partitions = set(host.settings.recorder.whole_node_partitions)
    with contextlib.suppress(GpueffError):
        nodes = read_cluster(host.slurm_conf.conf_path).nodes if partitions else []
        return {node.name for node in nodes if partitions & set(node.partitions)}
    return set()


def _check_positions(host: Host, nvml: "Nvml", node: str, wanted: list[str]) -> Iterator[Diagnosis]:
    """Matches a node's GPUs to Slurm's as the recorder would, for a job that takes them all."""
    gres, order = host.gres(node), configured_order(host.settings, node)
    if 0 < len(order) < gres.gpu_count:
        cause = f"gpu_order is not used for {node}: it names {len(order)} of {gres.gpu_count} GPUs."
        yield warning(cause, "List them all, or remove it.")
    try:
        gpus, basis = match(nvml, nvml.gpus(), wanted, gres, order)
    except AmbiguousError as error:
        gets_uuids = gres.autodetect == "nvml" and PROLOG_GETS_UUIDS.applies_to(
            host.slurm_conf.release
        )
        cause = f"Jobs on {node} cannot be matched to GPUs: {error}."
        yield (warning if gets_uuids else fault)(cause, *_matching_cure(nvml, node, len(wanted)))
        return
    if not nvml.lost and any(isinstance(gpu, LostCard) for gpu in gpus):
        yield fault(f"A GPU of {node} is lost: Slurm has it, and NVML does not.", _LOST_CURE)
    rows = [
        (position, "lost", "", "")
        if isinstance(gpu, LostCard)
        else (position, f"/dev/nvidia{gpu.minor}", gpu.uuid, gpu.device.name or "")
        for position, gpu in zip(wanted or map(str, range(len(gpus))), gpus, strict=True)
    ]
    yield ok(f"Slurm's GPUs on {node}, going by {basis}:", *table(rows, "><<<"))


def _matching_cure(nvml: "Nvml", node: str, count: int) -> list[str]:
    """The cure and its lines. No list while a GPU is away: it would move the others up."""
    gpus = sorted(nvml.gpus(), key=lambda gpu: gpu.minor or 0)
    if nvml.lost or nvml.refused:
        return ["Run doctor again once NVML reaches every GPU."]
    if len(gpus) < count:
        return [
            f"Slurm counts {count} GPUs here, and NVML {len(gpus)}. See in `nvidia-smi -L` which "
            "card or slice is missing; if none is, Slurm's count is wrong."
        ]
    files = (f'"{gpu.uuid}"' if gpu.is_slice else f'"/dev/nvidia{gpu.minor}"' for gpu in gpus)
    return [
        "Mend gres.conf, or list the devices in [recorder], sorted as `slurmd -G` has them:",
        f'gpu_order = {{ "{node}" = [{", ".join(files)}] }}',
    ]


def check_gpu_types(host: Host) -> Iterator[Diagnosis]:
    if host.slurm_problem or host.is_mere_node:
        return
    try:
        types = inventory_now(host.settings, None).types
    except GpueffError:  # Another check reports that Slurm does not answer.
        inventory = published_inventory(host.settings, None)
        if inventory is None:
            return
        types = inventory.types
    for vendor in sorted(set(filter(None, map(_vendor, types)))):
        yield ok(f"{UNSUPPORTED[vendor]}, and no job is advised to move to one.")
    measured = [each for each in types if not _vendor(each)]
    unknown = [each for each in measured if each.hardware.size is None]
    yield from map(_unrecognised, unknown)
    if not types:
        cure = (
            "If GPU nodes have no GRES, list their partitions in [recorder] whole_node_partitions."
        )
        yield warning("Slurm lists no GPUs.", cure)
    elif measured and not unknown:
        labels = dict.fromkeys(each.hardware.label for each in measured)
        yield ok(f"Every GPU type is recognised: {', '.join(labels)}.")


def _vendor(gpu_type: GpuType) -> str | None:
    return type_vendor(gpu_type.hardware.model or gpu_type.gres or "")


def _unrecognised(gpu_type: GpuType) -> Diagnosis:
    hardware, node = gpu_type.hardware, min(gpu_type.node_names)
    name = gpu_type.gres or next((offer.partition for offer in gpu_type.offers), "PARTITION")
    subject = f"GPU type {gpu_type.gres}" if gpu_type.gres else "untyped GPU"
    if hardware.model and hardware.fp32_tflops and not hardware.mem_mib:
        state, keys = "has an unknown size", ["mem_mib = MIB"]
    else:
        state, keys = "is not recognised", ['model = "MODEL"', "mem_mib = MIB"]
    return warning(
        f"The {subject} on {node} {state}, so no job is advised to move to it.",
        "A job that is recorded there may settle that. Or say it in gpueff.toml:",
        f'[site.gpus."{name}"]',
        *keys,
    )
