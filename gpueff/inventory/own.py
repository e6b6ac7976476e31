"""What a user's own records show of the site's GPUs, where no collector publishes them."""

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from gpueff.base.errors import GpueffError
from gpueff.inventory.model import Inventory
from gpueff.model.codec import encode, read_record
from gpueff.settings.load import Settings
from gpueff.spool.own import OwnDirectory, OwnFile
from gpueff.store.observed_gpus import Sighting

_NEWEST_FILES = 2000
_FILES_PER_NODE = 3
_MAX_FILES_READ = 200
_FRESH_S = 600


@dataclass
class _Cached:
    inventory: Inventory
    made_from: str  # The nodes that had records, and the settings that bear on it.


def cached_inventory(
    settings: Settings, cluster: str | None, ask: Callable[[], Inventory]
) -> Inventory:
    """The answer of `ask`, which takes seconds on a large cluster, or a recent copy of it.

    Only a user who has records of the cluster gets a copy.
    """
    directory = OwnDirectory()
    if not cluster or not (files := _telling_files(directory, cluster)):
        return ask()
    nodes = sorted({file.node for file in files})
    made_from = repr((nodes, settings.site, settings.recorder.whole_node_partitions))
    name = directory.inventory_file(cluster)
    cached = read_record(_Cached, directory.path(name))
    is_fresh = cached and 0 <= time.time() - (cached.inventory.time or 0) < _FRESH_S
    if cached and is_fresh and cached.made_from == made_from:
        return cached.inventory
    try:
        inventory = ask()
    except GpueffError:
        if cached is None:
            raise
        return cached.inventory
    with contextlib.suppress(OSError):
        directory.write(name, encode(_Cached(inventory, made_from)))
    return inventory


def _telling_files(directory: OwnDirectory, cluster: str) -> list[OwnFile]:
    """A few of each node's newest records."""
    chosen, taken = [], Counter[str]()
    for file in itertools.islice(directory.files(cluster), _NEWEST_FILES):
        taken[file.node] += 1
        if taken[file.node] <= _FILES_PER_NODE:
            chosen.append(file)
    return chosen[:_MAX_FILES_READ]


def own_sightings(cluster: str) -> list[Sighting]:
    """Each device that the user's recent jobs held, the latest first."""
    directory, found = OwnDirectory(), {}
    for file in _telling_files(directory, cluster):
        run, kept = file.read(), directory.kept_jobs(cluster, file.job_id_raw)
        types = {gres for job in kept for gres in job.gpu_types}
        gres = types.pop() if len(types) == 1 else None
        for device in (gpu.device for gpu in run.records[0].gpus) if run else ():
            if device.name and (file.node, device.uuid) not in found:
                sighting = Sighting(file.node, gres, device.name, device.mem_total_mib)
                found[file.node, device.uuid] = sighting
    return list(found.values())
