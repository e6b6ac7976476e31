"""Takes forgotten people's names out of an inventory. Slurm's rules for them still hold."""

import os
from collections.abc import Sequence
from dataclasses import replace

from gpueff.inventory.model import Inventory
from gpueff.model.tombstone import Tombstone


def without_forgotten(inventory: Inventory, tombstones: Sequence[Tombstone]) -> Inventory:
    """The inventory with an alias for each of their names."""
    users = {key.partition("/")[0] for key in inventory.barred or ()}
    users |= {user for each in inventory.partitions.values() for user in each.users or ()}
    forgotten = {user for user in users if any(each.has_name(user) for each in tombstones)}
    if not forgotten:
        return inventory
    hidden = replace(inventory, salt=inventory.salt or os.urandom(16).hex())

    def shown(user: str) -> str:
        return hidden.alias(user) if user in forgotten else user

    hidden.partitions = {
        name: replace(each, users=each.users and sorted(map(shown, each.users)))
        for name, each in inventory.partitions.items()
    }
    if inventory.barred:
        rules = ((*key.split("/", 1), places) for key, places in inventory.barred.items())
        barred = {f"{shown(user)}/{account}": places for user, account, places in rules}
        hidden.barred = dict(sorted(barred.items()))  # The place in the order would tell the name.
    return hidden
