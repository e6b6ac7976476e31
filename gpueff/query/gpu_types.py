"""Asks which GPU types a cluster has now."""

from gpueff.inventory.model import Inventory
from gpueff.inventory.published import current_inventory
from gpueff.settings.load import Settings
from gpueff.store.database import StoreError, open_database


def inventory_now(settings: Settings, cluster: str | None) -> Inventory:
    """Slurm's GPU types, with what recorders saw of them where the database is at hand."""
    try:
        with open_database(settings.paths.database) as db:
            return current_inventory(settings, cluster, db)
    except StoreError:
        return current_inventory(settings, cluster, None)
