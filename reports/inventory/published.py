"""Reads and writes inventory.json, which covers every cluster that shares the directory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reports.inventory.model import Inventory
from slurm_hooks.config.settings import Settings

if TYPE_CHECKING:
    from slurm_hooks.store.database import Database


def load_inventory(
    settings: Settings, cluster: str | None = None, path: str | None = None
) -> Inventory:
    return Inventory(cluster or "")


def publish_inventory(settings: Settings, db: Database | None) -> None:
    pass
