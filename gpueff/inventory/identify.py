"""Decides what each node's GPUs are: by the configuration, else recorders, else their names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpueff.inventory.catalog import recognise
from gpueff.inventory.hardware import Hardware
from gpueff.settings.advice import SiteGpu
from gpueff.settings.load import Settings
from gpueff.slurm.cluster import Cluster
from gpueff.slurm.nodes import Node

# By node: each device's GRES type, if known, and what it is. The latest sighting comes first.
Observed = dict[str, list[tuple[str | None, Hardware]]]


@dataclass
class Fitted:
    """The GPUs of one GRES type on one node."""

    node: Node
    gres: str | None
    count: int | None
    hardware: Hardware


def identify(cluster: Cluster, observed: Observed, settings: Settings) -> list[Fitted]:
    fitted = [each for node in cluster.nodes for each in _named(node, cluster, observed, settings)]
    recorded = [_recorded(each, observed.get(each.node.name, [])) for each in fitted]
    kinds = [_kind(each) for each in fitted]
    by_kind: dict[object, list[Hardware]] = {}
    for kind, hardware in zip(kinds, recorded, strict=True):
        if kind and hardware:
            by_kind.setdefault(kind, []).append(hardware)
    agreed = {kind: _agreed(found) for kind, found in by_kind.items()}
    for each, kind, hardware in zip(fitted, kinds, recorded, strict=True):
        each.hardware = hardware or agreed.get(kind) or each.hardware
        if configured := _configured(each.node, each.gres, settings):
            each.hardware = _overridden(each.hardware, configured)
    return fitted


def _named(
    node: Node, cluster: Cluster, observed: Observed, settings: Settings
) -> Iterator[Fitted]:
    whole = [gres for gres in node.gpus if not recognise(gres).profile]
    for gres, count in node.gpus.items():
        if gres not in whole:  # A slice's card is likely the model of the node's other GPUs.
            hints = [*node.features, *filter(None, whole)] if len(whole) <= 1 else []
        else:  # On a node with several models, features could describe any of them.
            hints = node.features if len(whole) == 1 else []
        yield Fitted(node, gres, count, recognise(gres, hints))
    if node.gpus:
        return
    hardware, configured = recognise(None, node.features), _configured(node, None, settings)
    in_gpu_queue = any(
        name in settings.recorder.whole_node_partitions
        or (hardware.model and cluster.partitions[name].whole_nodes)
        for name in node.partitions
    )
    per_node = configured.per_node if configured else None
    if in_gpu_queue or per_node:
        yield Fitted(node, None, per_node or len(observed.get(node.name, ())) or None, hardware)


def _recorded(fitted: Fitted, devices: Sequence[tuple[str | None, Hardware]]) -> Hardware | None:
    """What recorders found these GPUs to be; None if they found nothing.

    A device of a job whose type is not tracked belongs here only if nothing else fits it.
    """
    others = [gres for gres in fitted.node.gpus if gres != fitted.gres]
    profile = fitted.hardware.profile
    alone = not any(recognise(gres).profile == profile for gres in others)
    found = [
        hardware
        for gres, hardware in devices
        if (gres.lower() == (fitted.gres or "").lower() if gres else alone)
        and (hardware.profile == profile or not (profile or (others and not gres)))
    ]
    # Devices beyond the node's count have been replaced.
    return (_agreed(found[: fitted.count]) or Hardware()) if found else None


def _kind(fitted: Fitted) -> object:
    """A key that nodes share if their GPUs are likely the same. None if nothing speaks for that."""
    node = fitted.node
    if fitted.gres is None and fitted.hardware.model is None:
        return None
    return fitted.gres, fitted.hardware, node.cpus, node.ram_mib, node.arch


def _agreed(found: list[Hardware]) -> Hardware | None:
    return least(found) if len({each.label for each in found}) == 1 else None


def least(alike: list[Hardware]) -> Hardware:
    """The smallest of one model's GPUs. Boards, drivers and ECC make them differ a little."""
    return min(alike, key=lambda each: (each.mem_mib or 0, each.size or 0))


def _configured(node: Node, gres: str | None, settings: Settings) -> SiteGpu | None:
    others = [*node.features, *node.partitions] if len(node.gpus) <= 1 else []
    return settings.site.gpu(gres, *others)


def _overridden(hardware: Hardware, configured: SiteGpu) -> Hardware:
    size = [f"{round(configured.mem_mib / 1024)}gb"] if configured.mem_mib else []
    if configured.model:
        named = recognise(" ".join(filter(None, (configured.model, hardware.profile))), size)
        if named.model is None:
            hardware = replace(hardware, model=configured.model, card=configured.model)
        elif named.model != hardware.model or (named.mem_mib and named.card != hardware.card):
            hardware = named
    elif size and hardware.model and not hardware.profile and hardware.mem_mib is None:
        hardware = recognise(hardware.model, size)
    if configured.mem_mib:
        hardware = replace(hardware, mem_mib=configured.mem_mib, mem_source="configuration")
    return replace(
        hardware,
        compute_capability=configured.compute_capability or hardware.compute_capability,
        fp32_tflops=configured.fp32_tflops or hardware.fp32_tflops,
        tensor_tflops=configured.tensor_tflops or hardware.tensor_tflops,
        bandwidth_gb_s=configured.bandwidth_gb_s or hardware.bandwidth_gb_s,
    )
