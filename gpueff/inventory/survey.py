"""Makes a cluster's inventory from Slurm's facts and what stored runs have shown."""

import statistics
import time
from dataclasses import replace

from gpueff.inventory.build import build_inventory
from gpueff.inventory.catalog import recognise_device
from gpueff.inventory.identify import Observed
from gpueff.inventory.installed import count_history
from gpueff.inventory.model import Inventory
from gpueff.inventory.own import own_sightings
from gpueff.settings.load import Settings
from gpueff.slurm.cluster import Cluster
from gpueff.store import observed_gpus as stored
from gpueff.store.database import Database

_FEWEST_WAITS = 3


def survey(
    cluster: Cluster, settings: Settings, db: Database | None, earlier: Inventory
) -> Inventory:
    """The cluster's inventory. Without the database, it keeps the earlier sightings and waits.

    Where nothing was published either, the user's own records tell what the GPUs are.
    """
    now = time.time()
    if db is not None:
        observed = _sighted(stored.sightings(db, cluster.name))
    else:
        observed = _recalled(earlier) if earlier.types else _sighted(own_sightings(cluster.name))
    inventory = build_inventory(cluster, observed, settings)
    inventory.time = now
    inventory.earlier_counts = count_history(earlier, inventory, now)
    if db is None:
        _copy_waits(earlier, inventory)
    else:
        since = now - settings.site.wait_days * 86400
        _add_waits(inventory, stored.waits(db, cluster.name, since))
    if cluster.private_nodes:
        inventory.types = [replace(each, nodes="") for each in inventory.types]
    return inventory


def _sighted(sightings: list[stored.Sighting]) -> Observed:
    observed: Observed = {}
    for node, gres, name, mem_total_mib in sightings:
        observed.setdefault(node, []).append((gres, recognise_device(name, mem_total_mib)))
    return observed


def _recalled(earlier: Inventory) -> Observed:
    observed: Observed = {}
    for each in earlier.types:
        if each.hardware.mem_source == "recorder":
            per_node = max(1, (each.count or 0) // len(each.node_names))
            for node in each.node_names:
                observed.setdefault(node, []).extend([(each.gres, each.hardware)] * per_node)
    return observed


def _copy_waits(earlier: Inventory, inventory: Inventory) -> None:
    waits = {
        (each.gres, each.hardware.label, offer.partition): offer.wait_s
        for each in earlier.types
        for offer in each.offers
    }
    for each in inventory.types:
        for offer in each.offers:
            offer.wait_s = waits.get((each.gres, each.hardware.label, offer.partition))


def _add_waits(inventory: Inventory, waits: list[stored.Wait]) -> None:
    by_offer: dict[tuple[int, str], list[int]] = {}
    for partition, node, gres, name, wait_s in waits:
        held = inventory.type_on(node, recognise_device(name).profile, [gres] if gres else [])
        by_offer.setdefault((id(held), partition), []).append(wait_s)
    for each in inventory.types:
        for offer in each.offers:
            found = by_offer.get((id(each), offer.partition), [])
            if len(found) >= _FEWEST_WAITS:
                offer.wait_s = statistics.median(found)
