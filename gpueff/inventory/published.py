"""Reads and writes inventory.json, which covers every cluster that shares the directory."""

import contextlib
import functools
import os
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpueff.base.errors import GpueffError
from gpueff.base.files import read_regular
from gpueff.inventory.model import Inventory
from gpueff.model.codec import decode, encode
from gpueff.settings.load import Settings
from gpueff.spool.names import INVENTORY
from gpueff.spool.shared import SharedDirectory

if TYPE_CHECKING:
    from gpueff.store.database import Database


@dataclass
class Published:
    clusters: list[Inventory] = field(default_factory=list)  # The publisher's own comes first.

    def of(self, cluster: str | None) -> Inventory | None:
        named = (each for each in self.clusters if not cluster or each.cluster == cluster.lower())
        return next(named, None)


def load_inventory(
    settings: Settings, cluster: str | None = None, path: str | None = None
) -> Inventory:
    """The inventory in `path` if that is given; else as published, or failing that from Slurm."""
    if path:
        found = _read(path).of(cluster)
    else:
        found = published_inventory(settings, cluster) or _ask_once(settings, cluster)
    return found or Inventory(cluster or "")


def known_inventory(settings: Settings, cluster: str, db: "Database") -> Inventory | None:
    """The inventory for verdicts that are kept. None while neither the file nor Slurm tells it."""
    published = _read(SharedDirectory(settings).inventory)
    try:
        return published.of(cluster) or current_inventory(settings, cluster, db)
    except GpueffError:
        return Inventory(cluster) if published.clusters else None


def published_inventory(settings: Settings, cluster: str | None) -> Inventory | None:
    return _read(SharedDirectory(settings).inventory).of(cluster)


def published_clusters(settings: Settings) -> list[str]:
    return [each.cluster for each in _read(SharedDirectory(settings).inventory).clusters]


def current_inventory(settings: Settings, cluster: str | None, db: "Database | None") -> Inventory:
    """The inventory as Slurm has it now. Raises GpueffError if Slurm does not answer."""
    # Late: these load SQLite and more, which a job's TaskEpilog would wait for.
    from gpueff.inventory.survey import survey
    from gpueff.slurm.cluster import ask_cluster

    facts = ask_cluster(settings.slurm, cluster)
    return survey(facts, settings, db, published_inventory(settings, facts.name) or Inventory())


def publish_inventory(settings: Settings, db: "Database | None") -> None:
    """Writes inventory.json, in which a cluster that does not answer keeps its entry."""
    from gpueff.inventory.survey import survey
    from gpueff.slurm.cluster import local_cluster, read_cluster
    from gpueff.slurm.conf_files import slurm_conf_path
    from gpueff.store.runs import clusters

    earlier = _read(SharedDirectory(settings).inventory)
    try:
        own = current_inventory(settings, None, db)
    except GpueffError:
        kept = earlier.of(local_cluster(settings.slurm))
        if db is None:  # Only setup falls back on slurm.conf.
            facts = read_cluster(slurm_conf_path(settings.slurm))
            kept = survey(facts, settings, db, kept or Inventory())
        if kept is None:
            raise  # slurm.conf tells less than the lost entry did, and all verdicts would follow.
        own = kept
    fresh = {own.cluster: own}
    for name in set(clusters(db) if db else ()) - fresh.keys():
        with contextlib.suppress(GpueffError):
            fresh[name] = current_inventory(settings, name, db)
    unreachable = [each for each in earlier.clusters if each.cluster not in fresh]
    _publish(settings, [*fresh.values(), *unreachable])


def hide_forgotten(settings: Settings) -> None:
    """Rewrites inventory.json without forgotten people's names. It asks Slurm nothing."""
    if clusters := _read(SharedDirectory(settings).inventory).clusters:
        _publish(settings, clusters)


def _publish(settings: Settings, clusters: list[Inventory]) -> None:
    from gpueff.inventory.aliases import without_forgotten
    from gpueff.spool.tombstones import read_tombstones

    shared = SharedDirectory(settings)
    tombstones = read_tombstones(settings) if shared.exists() else []
    published = Published([without_forgotten(each, tombstones) for each in clusters])
    shared.publish(INVENTORY, encode(published))


def _read(path: str) -> Published:
    try:
        status = os.stat(path)
        return _decoded(path, status.st_ino, status.st_mtime_ns)
    except (OSError, GpueffError):
        return Published()


@functools.lru_cache(maxsize=2)
def _decoded(path: str, *_version: int) -> Published:
    return decode(Published, read_regular(path))


_KEPT_S = 60
_asked: dict[tuple[str | None, str | None], tuple[float, Inventory | None]] = {}


def _ask_once(settings: Settings, cluster: str | None) -> Inventory | None:
    """Slurm's answer, kept for a minute: `gpueff web` outlives both a failure and a change."""
    from gpueff.inventory.own import cached_inventory

    key, now_s = (settings.file, cluster), time.monotonic()
    for old, (asked_s, _) in list(_asked.items()):
        if now_s - asked_s > _KEPT_S:
            _asked.pop(old, None)
    if answer := _asked.get(key):
        return answer[1]
    inventory = None
    with contextlib.suppress(GpueffError):
        inventory = cached_inventory(
            settings, cluster, lambda: current_inventory(settings, cluster, None)
        )
    _asked[key] = time.monotonic(), inventory
    return inventory
