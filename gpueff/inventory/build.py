"""Groups a cluster's GPUs into types, and finds how each is requested. Pure."""

import math
from collections.abc import Iterable
from dataclasses import replace

from gpueff.inventory.catalog import describes_gpu, recognise
from gpueff.inventory.identify import Fitted, Observed, identify, least
from gpueff.inventory.model import GpuType, Inventory, Offer
from gpueff.settings.load import Settings
from gpueff.slurm.cluster import Cluster


def build_inventory(cluster: Cluster, observed: Observed, settings: Settings) -> Inventory:
    fitted = [each for each in identify(cluster, observed, settings) if each.node.partitions]
    usual_arch = _usual_arch(fitted)
    groups: dict[tuple[object, ...], list[Fitted]] = {}
    for each in fitted:
        hardware = each.hardware
        rough_size = round(2 * math.log2(hardware.mem_mib)) if hardware.mem_mib else None
        arch = hardware.cpu or each.node.arch or usual_arch
        key = (arch, each.gres, bool(each.node.gpus), hardware.label, rough_size)
        groups.setdefault(key, []).append(each)
        for name in each.node.partitions:
            cluster.partitions[name].cpu_only_nodes = 0
    types = []
    for group in groups.values():
        members = set(map(id, group))
        types.append(_type(group, [each for each in fitted if id(each) not in members], usual_arch))
    if cluster.private_nodes:
        types = [replace(each, shares_by_node={}) for each in types]
    types.sort(key=lambda each: (each.hardware.size or math.inf, each.gres or "", each.nodes))
    return Inventory(
        cluster.name,
        types=types,
        partitions=cluster.partitions,
        qos=cluster.qos,
        barred=cluster.barred,
        bills_largest_tres=cluster.bills_largest_tres,
    )


def _usual_arch(fitted: list[Fitted]) -> str | None:
    """The architecture to assume of nodes that have never registered; None if there are several."""
    known = {each.node.arch for each in fitted if not each.hardware.cpu} - {None}
    return None if len(known) > 1 else next(iter(known), "x86_64")


def _type(group: list[Fitted], others: list[Fitted], usual_arch: str | None) -> GpuType:
    first = group[0]
    partitions = sorted({name for each in group for name in each.node.partitions})
    # Any GPU answers an untyped request.
    rivals = [each for each in others if first.gres in (None, each.gres)]
    shares = {
        each.node.name: count for each in group if (count := each.node.shares_per_gpu(each.gres))
    }
    sizes = set(shares.values())
    return GpuType(
        first.gres,
        least([each.hardware for each in group]),
        nodes=",".join(each.node.name for each in group),
        arch=first.hardware.cpu or first.node.arch or usual_arch,
        has_gres=bool(first.node.gpus),
        count=_total(each.count for each in group),
        free=_total(map(_free, group)),
        down=sum(each.count or 0 for each in group if not each.node.up),
        shares_per_gpu=min(sizes) if len(sizes) == 1 else None,
        shares_by_node=shares if len(sizes) > 1 else {},
        offers=[_offer(name, _within(group, name), _within(rivals, name)) for name in partitions],
    )


def _within(group: list[Fitted], partition: str) -> list[Fitted]:
    return [each for each in group if partition in each.node.partitions]


def _total(counts: Iterable[int | None]) -> int | None:
    listed = list(counts)
    return None if None in listed else sum(filter(None, listed))


def _free(fitted: Fitted) -> int | None:
    node = fitted.node
    if node.taken is None or fitted.count is None:
        return None
    if not node.up or node.reservations or not (node.gpus or node.idle):
        return 0
    taken = sum(node.taken.values()) if len(node.gpus) == 1 else node.taken.get(fitted.gres, 0)
    return max(0, fitted.count - taken)


def _offer(partition: str, group: list[Fitted], rivals: list[Fitted]) -> Offer:
    up = [each for each in group if each.node.up]
    unreserved = [each for each in up or group if not each.node.reservations]
    largest = max(unreserved or up or group, key=lambda each: (each.node.ram_mib, each.node.cpus))
    common = set.intersection(*(set(each.node.features) for each in group))
    features = [feature for feature in group[0].node.features if feature in common]
    return Offer(
        partition,
        _constraint(group[0], features, [set(each.node.features) for each in rivals]),
        features,
        node_gpus=sum(largest.node.gpus.values()) or largest.count or 0,
        node_cpus=largest.node.cpus,
        node_ram_mib=largest.node.ram_mib,
        unreserved=bool(unreserved),
        reservations=sorted({name for each in group for name in each.node.reservations if name}),
        up=bool(up),
    )


def _constraint(sample: Fitted, features: list[str], rivals: list[set[str]]) -> list[str] | None:
    """The fewest features that no rival node has all of, and those about the GPU first."""
    if sample.gres is None and sample.node.gpus and not rivals:
        return [feature for feature in features if recognise(feature).model][-1:]
    chosen = []
    about_gpu = list(filter(describes_gpu, features))
    while rivals:
        telling = (
            [feature for feature in choice if not all(feature in rival for rival in rivals)]
            for choice in (about_gpu, features)
        )
        candidates = next(filter(None, telling), None)
        if candidates is None:
            return None
        left = [
            (sum(feature in rival for rival in rivals), not recognise(feature).model, feature)
            for feature in candidates
        ]
        chosen.append(min(left)[2])
        rivals = [rival for rival in rivals if chosen[-1] in rival]
    return chosen
