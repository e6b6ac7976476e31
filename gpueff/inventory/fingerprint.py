"""A digest of the lasting facts that verdicts depend on, for caches of them."""

import hashlib
from dataclasses import replace

from gpueff.inventory.model import Inventory
from gpueff.inventory.prices import price_order
from gpueff.settings.load import Settings


def fingerprint(inventory: Inventory, settings: Settings) -> str:
    """A digest without what changes daily: waits, nodes' states, reservations and people."""
    types = sorted(
        repr((each.gres, each.hardware.label, each.hardware.usable_mib, each.arch, offers))
        for each in inventory.types
        if (offers := [(offer.partition, offer.constraint) for offer in each.offers])
    )
    partitions = {
        name: replace(
            partition,
            open=True,
            cpu_only_nodes=0,
            users=None if partition.users is None else [],
            allow_accounts=None if partition.allow_accounts is None else [],
            deny_accounts=[],
        )
        for name, partition in sorted(inventory.partitions.items())
    }
    prices = price_order(settings.cost, inventory)
    rules = replace(settings.advice, notes={}), replace(settings.site, wait_days=0), prices
    facts = types, partitions, inventory.qos, rules, settings.recorder.whole_node_partitions
    return hashlib.sha256(repr(facts).encode()).hexdigest()
