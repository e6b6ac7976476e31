"""Which of a node's GPUs a recorder watches."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from slurm_hooks.config.recording import Slurm
from slurm_hooks.gpu.identify import AmbiguousError, job_gpus
from slurm_hooks.slurm.conf_files import slurm_conf_path
from slurm_hooks.slurm.gres import NodeGres, read_node_gres
from slurm_hooks.slurm.values import lists_host

if TYPE_CHECKING:  # The recorder never loads the first, and its planning never the second.
    from slurm_hooks.config.settings import Settings
    from slurm_hooks.gpu.library import Nvml
    from slurm_hooks.gpu.nvml import NvmlGpu


@dataclass
class Selection:
    gpus: list[NvmlGpu]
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
    """Slurm sets the Prolog's variables once per GPU type, so they name the last type's alone."""
    types = {gpu_type for gpu_type, _ in gres.counts} | {unit.type for unit in gres.units}
    if not wanted or len(types - {""}) < 2:
        return wanted
    from slurm_hooks.slurm.allocation import allocated_positions

    held = allocated_positions(settings.slurm, job_id_raw, node)
    return held if len(held) > len(wanted) else wanted


def site_gres(settings: Settings, cluster: str, node: str) -> NodeGres:
    try:
        gres = read_node_gres(slurm_conf_path(settings.slurm), cluster, node)
    except OSError:
        return NodeGres()  # UUIDs, a single GPU and the gpu_order setting need no file.
    return replace(gres, release=functools.partial(_release, settings.slurm))


def _release(slurm: Slurm) -> tuple[int, ...] | None:
    from slurm_hooks.slurm.command import SlurmError
    from slurm_hooks.slurm.release import release

    try:
        return release(slurm)
    except SlurmError:
        return None


def configured_order(settings: Settings, node: str) -> list[str]:
    orders = settings.recorder.gpu_order
    return next((order for hosts, order in orders.items() if lists_host(hosts, node)), [])


def select(nvml: Nvml, wanted: list[str], gres: NodeGres, order: list[str]) -> Selection:
    """With nothing wanted, the job holds the whole node."""
    gpus = nvml.gpus()
    if not gpus:
        raise AmbiguousError("NVML shows no GPU on the node")
    if not wanted:
        return Selection(gpus, [], "every GPU of the node, as whole_node_partitions says")
    chosen, how = job_gpus(gpus, wanted, gres, order)
    if nvml.unreachable and not gres.counts and "AutoDetect" in how:
        raise AmbiguousError("one of the node's GPUs does not answer, so their order is unknown")
    return Selection(chosen, [gpu for gpu in gpus if gpu not in chosen], how, gres.shareable)
