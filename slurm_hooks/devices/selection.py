"""Which of a node's GPUs a recorder watches."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gpueff.base.errors import GpueffError
from gpueff.model.record import UNSUPPORTED, Device, GpuRecord
from gpueff.slurm.allocation import allocated_positions
from gpueff.slurm.conf_files import slurm_conf_path
from gpueff.slurm.gres import NodeGres, read_node_gres
from gpueff.slurm.release import COUNTS_EMPTY_MIG_CARDS, known_release
from gpueff.slurm.values import lists_host
from gpueff.slurm_hooks.devices.identify import (
    AmbiguousError,
    LostCard,
    follows_autodetect,
    job_gpus,
    ordered_units,
)

if TYPE_CHECKING:  # The recorder never loads the first, and its planning never the second.
    from gpueff.settings.load import Settings
    from gpueff.slurm_hooks.devices.library import Nvml
    from gpueff.slurm_hooks.devices.nvml import NvmlGpu

_LOST_AND_UNORDERED = "one of the node's GPUs does not answer, so their order is unknown"


@dataclass
class Selection:
    gpus: list[NvmlGpu]
    lost: list[GpuRecord]  # The job's cards that were dead from the start.
    others: list[NvmlGpu]
    how: str
    shareable: bool = False


def requested_gpus(visible_devices: str, job_gpus: str) -> list[str]:
    """UUIDs or positions from the Prolog's two variables. An empty list never means all."""
    visible = [entry for entry in visible_devices.split(",") if entry]
    if visible and all(entry.isdigit() or entry.startswith(("GPU-", "MIG-")) for entry in visible):
        return visible
    return [entry for entry in job_gpus.split(",") if entry.isdigit()]


def with_other_types(
    wanted: list[str], settings: Settings, gres: NodeGres, job_id_raw: int, node: str
) -> list[str]:
    """All of the job's GPUs. The Prolog's variables name only those of its last GPU type."""
    types = {gpu_type for gpu_type, _ in gres.counts} | {unit.type for unit in gres.units}
    if not wanted or len(types - {""}) < 2:
        return wanted
    held = allocated_positions(settings.slurm, job_id_raw, node)
    return held if len(held) > len(wanted) else wanted


def node_gres(settings: Settings, cluster: str, node: str) -> NodeGres:
    """What Slurm's configuration says of the node's GPUs."""
    try:
        gres = read_node_gres(slurm_conf_path(settings.slurm), cluster, node)
    except OSError:
        return NodeGres()  # UUIDs, a single GPU and the gpu_order setting need no file.
    return replace(gres, release=functools.partial(known_release, settings.slurm))


def configured_order(settings: Settings, node: str) -> list[str]:
    orders = settings.recorder.gpu_order
    return next((order for hosts, order in orders.items() if lists_host(hosts, node)), [])


def measurable(wanted: list[str], gres: NodeGres) -> list[str]:
    """The NVIDIA GPUs among `wanted`. Raises GpueffError, with the vendor, if there are none."""
    vendor, kept = gres.vendor, wanted
    if not vendor and any(unit.vendor for unit in gres.units):
        vendors = {str(number): unit.vendor for number, unit in enumerate(ordered_units(gres))}
        kept = [entry for entry in wanted if not vendors.get(entry)]
        vendor = vendors[wanted[0]] if wanted and not kept else None
    if vendor:
        raise GpueffError(UNSUPPORTED[vendor])
    return kept


def select(nvml: Nvml, wanted: list[str], gres: NodeGres, order: list[str]) -> Selection:
    """The job's GPUs; with nothing wanted, the whole node's. It leaves every card open."""
    gpus = nvml.gpus()
    chosen, how = match(nvml, gpus, wanted, gres, order)
    if any(entry.isdigit() for entry in wanted):
        how = f"Slurm's GPU {', '.join(wanted)}, by {how}"
    return Selection(
        gpus=[gpu for gpu in chosen if not isinstance(gpu, LostCard)],
        lost=[_lost_record(gpu.device) for gpu in chosen if isinstance(gpu, LostCard)],
        others=[gpu for gpu in gpus if gpu not in chosen],
        how=how,
        shareable=bool(wanted) and gres.shareable,
    )


def match(
    nvml: Nvml, gpus: list[NvmlGpu], wanted: list[str], gres: NodeGres, order: list[str]
) -> tuple[list[NvmlGpu | LostCard], str]:
    """The one of `gpus`, or the lost card, for each that is wanted, and what they were found by."""
    listed: list[NvmlGpu | LostCard] = [*gpus, *(LostCard(Device(index=i)) for i in nvml.lost)]
    listed += [LostCard(Device()) for _ in range(_uncounted(nvml, gpus, wanted, gres))]
    if not listed:
        raise AmbiguousError("NVML shows no GPU on the node")
    if not wanted:
        return listed, "every GPU of the node, as whole_node_partitions says"
    if nvml.without_instances:
        usable = [gpu for gpu in listed if gpu.device.index not in nvml.without_instances]
        if _counts_only_usable(gres, len(usable)):
            listed = usable
    try:
        chosen, how = job_gpus(listed, wanted, gres, order)
    except AmbiguousError:
        if nvml.lost:
            raise AmbiguousError(_LOST_AND_UNORDERED) from None
        raise
    is_detected = any(entry.isdigit() for entry in wanted) and follows_autodetect(gres, order)
    if (nvml.lost or nvml.refused) and not gres.gpu_count and is_detected:
        raise AmbiguousError(_LOST_AND_UNORDERED)
    return chosen, how


def _uncounted(nvml: Nvml, gpus: list[NvmlGpu], wanted: list[str], gres: NodeGres) -> int:
    """How many of Slurm's cards the driver has dropped. Only UUIDs and files can tell which."""
    by_uuid = all(entry.startswith("GPU-") for entry in wanted)
    has_slices = nvml.without_instances or any(gpu.is_slice for gpu in gpus)
    if has_slices or nvml.refused or not (by_uuid or gres.names_cards):
        return 0
    return gres.gpu_count - len(gpus) - len(nvml.lost)


def _counts_only_usable(gres: NodeGres, usable: int) -> bool:
    """Whether Slurm leaves out cards in MIG mode that have no instances."""
    if gres.autodetect not in ("nvml", "full") or gres.units or gres.gpu_count > usable:
        return False
    return not COUNTS_EMPTY_MIG_CARDS.applies_to(gres.release())


def _lost_record(device: Device) -> GpuRecord:
    reasons = dict.fromkeys(("utilization", "memory", "power"), "the GPU was lost")
    return GpuRecord(device, unmeasured=reasons, lost=True)


def _names_closed_card(wanted: list[str], gres: NodeGres) -> bool:
    """Whether a cgroup keeps us from one of these positions, which is then not ours.

    Where tasks are constrained to their own GPUs, each is told the positions of the step's first.
    """
    units = (unit for number, unit in enumerate(ordered_units(gres)) if str(number) in wanted)
    files = (path for unit in units for path in unit.files)
    return any(os.path.exists(path) and not os.access(path, os.R_OK) for path in files)


def select_in_step(
    nvml: Nvml, settings: Settings, environ: Mapping[str, str], node: str
) -> Selection:
    """The job's GPUs as seen from inside it, where a cgroup renumbers CUDA_VISIBLE_DEVICES."""
    visible = environ.get("CUDA_VISIBLE_DEVICES", "")
    positions = environ.get("SLURM_STEP_GPUS") or environ.get("SLURM_JOB_GPUS", "")
    has_uuids = "GPU-" in visible or "MIG-" in visible
    wanted = requested_gpus(visible if has_uuids else "", positions)
    if not wanted:
        raise GpueffError("Slurm names no GPU of the job here")
    gres = node_gres(settings, environ.get("SLURM_CLUSTER_NAME", ""), node)
    wanted = measurable(wanted, gres)
    names_some_cards = gres.names_cards and len(wanted) < gres.gpu_count
    is_certain = has_uuids or (names_some_cards and not _names_closed_card(wanted, gres))
    if not is_certain and len(wanted) == len(nvml.gpus()) + len(nvml.lost):
        wanted, gres = [], NodeGres()  # The node has no others, or a cgroup hides them.
    return select(nvml, wanted, gres, configured_order(settings, node))
