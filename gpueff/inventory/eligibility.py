"""Who may have a GPU type, and how: limits per GPU, options and access rules."""

from typing import NamedTuple

from gpueff.inventory.model import GpuType, Inventory, Offer
from gpueff.model.job import Job
from gpueff.model.limits import Partition
from gpueff.settings.advice import SiteGpu
from gpueff.settings.load import Settings


class PerGpu(NamedTuple):
    """The most that one GPU comes with."""

    cpus: int | None
    ram_mib: float | None


class Place(NamedTuple):
    """A GPU type in a partition."""

    type: GpuType
    offer: Offer
    partition: Partition

    def configured(self, settings: Settings) -> SiteGpu | None:
        return settings.site.gpu(self.type.gres, *self.offer.features, self.offer.partition)

    def per_gpu(self, settings: Settings, slurm_defaults: bool = True) -> PerGpu:
        """The limits per GPU. Slurm has none; sites that enforce one give it as the default."""
        rules = (
            self.configured(settings) or SiteGpu(),
            settings.site.partition(self.offer.partition),
        )
        cpus = least_limit(*(each.max_cpus_per_gpu for each in rules))
        ram_gib = least_limit(*(each.max_ram_gib_per_gpu for each in rules))
        ram_mib = ram_gib * 1024 if ram_gib else None
        if slurm_defaults:
            cpus = cpus or self.partition.default_cpus_per_gpu
            ram_mib = ram_mib or self.partition.default_ram_mib_per_gpu
        if cpus and self.partition.max_ram_mib_per_cpu:
            ram_mib = least_limit(ram_mib, cpus * self.partition.max_ram_mib_per_cpu)
        return PerGpu(int(cpus) if cpus else None, ram_mib)

    def is_whole_node(self, settings: Settings) -> bool:
        listed = self.offer.partition in settings.recorder.whole_node_partitions
        return listed or self.partition.whole_nodes or not self.type.has_gres


def least_limit(*limits: float | None) -> float | None:
    return min(filter(None, limits), default=None)


def places(inventory: Inventory, of: GpuType | None = None) -> list[Place]:
    return [
        Place(each, offer, inventory.partitions[offer.partition])
        for each in ([of] if of else inventory.types)
        for offer in each.offers
        if offer.partition in inventory.partitions
    ]


def preemption(name: str | None, inventory: Inventory, settings: Settings) -> int:
    """How likely a partition's jobs are preempted: 0 where they are safe, up to 2."""
    configured = settings.site.partition(name).preemptible
    if configured is not None:
        return 2 if configured else 0
    partition = inventory.partitions.get(name or "")
    return partition.preemption if partition else 0


def may_move(job: Job, name: str, inventory: Inventory, settings: Settings) -> bool:
    """Whether the job may run in that partition as it is, at no more cost or risk. In doubt, no."""
    rules, partition = settings.site.partition(name), inventory.partitions[name]
    if not rules.recommend:
        return False
    if name == job.partition:
        return True
    if rules.paid and not settings.site.partition(job.partition).paid:
        return False
    if preemption(name, inventory, settings) > preemption(job.partition, inventory, settings):
        return False
    own = inventory.partitions.get(job.partition or "") or Partition()
    return (
        partition.open
        and partition.submit_hosts in (None, own.submit_hosts)
        and not partition.hidden
        and partition.min_nodes <= 1
        and bool(job.reservation or not partition.needs_reservation)
        and any(_admitted(user, partition.users, []) for user in inventory.names_for(job.user))
        and _admitted(job.account, partition.allow_accounts, partition.deny_accounts)
        and _admitted(job.qos, partition.allow_qos, partition.deny_qos)
        and _associated(job, name, inventory)
    )


def _admitted(name: str | None, allowed: list[str] | None, denied: list[str]) -> bool:
    if allowed is not None:
        return name in allowed
    return not denied or (name is not None and name not in denied)


def _associated(job: Job, partition: str, inventory: Inventory) -> bool:
    if inventory.barred is None or (inventory.barred and not (job.user and job.account)):
        return False
    keys = (f"{user}/{job.account}" for user in inventory.names_for(job.user))
    barred = ",".join(inventory.barred.get(key, "") for key in keys).split(",")
    return partition not in barred and f"{partition}:{job.qos}" not in barred
