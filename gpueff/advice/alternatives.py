"""Finds the smaller GPUs of this site that a job could move to, and what to request for each."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpueff.advice.fit import longest_s, slowdown_on, took_s
from gpueff.advice.request import Gres, RequestChange, moved_constraint
from gpueff.advice.totals import Totals
from gpueff.inventory.eligibility import PerGpu, Place, least_limit, may_move, places
from gpueff.inventory.model import Inventory
from gpueff.inventory.prices import price_per_device_hour
from gpueff.model.limits import Partition, Qos
from gpueff.settings.load import Settings

_TIME_MARGIN = 1.15
_RAM_MARGIN = 2  # Slurm samples RAM, and can miss a peak.
_CPU_MARGIN = 1.33  # CPU time gives only a mean.
# A wait is worth a word, or another choice, when it is longer by both of these.
_LONGER_WAIT, _LONGER_WAIT_S = 1.25, 60


class Alternative(NamedTuple):
    place: Place
    slowdown: float
    change: RequestChange


class Alternatives:
    def __init__(self, totals: Totals, inventory: Inventory, settings: Settings) -> None:
        self._totals, self._inventory, self._settings = totals, inventory, settings
        self._job = job = totals.job
        held = places(inventory, totals.held_type) if totals.held_type else []
        self.own = next((each for each in held if each.offer.partition == job.partition), None)
        self._own_partition = inventory.partitions.get(job.partition or "") or Partition()
        # What `best` passed over, though the job would fit:
        self.cramped: tuple[Place, PerGpu] | None = None  # but for its CPUs or RAM,
        self.down: Alternative | None = None  # or if a node were up.

    def per_gpu(self, place: Place) -> PerGpu:
        """The limits per GPU there. Slurm's defaults are none, if the job exceeded its own."""
        totals, own = self._totals, self._own_partition
        cpus, ram_mib = own.default_cpus_per_gpu, own.default_ram_mib_per_gpu
        exceeded = totals.cpus > totals.held * (cpus or math.inf) or (
            totals.ram_mib > totals.held * (ram_mib or math.inf)
        )
        return place.per_gpu(self._settings, slurm_defaults=not exceeded)

    def cpus_are_default(self) -> bool:
        """Whether the job's CPUs came with its GPUs, and so stay behind if it moves."""
        totals, per_gpu = self._totals, self._own_partition.default_cpus_per_gpu or 0
        return totals.cpus_asked <= 1 and totals.cpus <= totals.held * per_gpu

    def ram_is_default(self) -> bool:
        """Whether Slurm chose the job's RAM. Without a default, that is all of its node's."""
        totals, own = self._totals, self._own_partition
        if default_mib := ram_by_default(own, totals.cpus, totals.held, totals.nodes):
            return totals.ram_mib == default_mib
        return self._had_all_ram()

    def _had_all_ram(self) -> bool:
        if self.own is None or ram_by_default(self._own_partition, 1, 1):
            return False
        return self._totals.ram_mib >= self.own.offer.node_ram_mib * self._totals.nodes

    def same_ram(self) -> float | None:
        """The MiB per node that keep its RAM. Slurm does not say if it was asked per CPU."""
        totals = self._totals
        if not totals.ram_mib or self._had_all_ram():
            return None
        return totals.ram_mib / totals.nodes

    def ram_for_fewer_gpus(self) -> float | None:
        """`same_ram`, where RAM may have come with each GPU. A default per GPU may shrink."""
        totals, own = self._totals, self._own_partition
        cpus_follow_gpus = totals.cpus > totals.cpus_asked and not own.default_cpus_per_gpu
        shrinks = cpus_follow_gpus and not own.default_ram_mib_per_gpu
        return None if self.ram_is_default() and not shrinks else self.same_ram()

    def ram_with(self, gpus: int) -> float | None:
        """The RAM that so many GPUs bring, where the job had the site's default per GPU."""
        per_gpu = self._own_partition.default_ram_mib_per_gpu
        return gpus * per_gpu if per_gpu and self.ram_is_default() else None

    def most_cpus(self) -> float:
        """The most CPUs that the job's QOS and partition accept."""
        most = (qos.most.get("cpu") for qos in self.qos(self._own_partition))
        return least_limit(*most) or math.inf

    def fewest(self, tres: str, place: Place | None = None) -> int:
        """The least of a TRES, such as gres/gpu, that is accepted there, or where the job ran."""
        partition = place.partition if place else self._own_partition
        least = [qos.least.get(tres, 0) for qos in self.qos(partition)]
        return int(max([partition.min_nodes if tres == "node" else 0, *least]))

    def waits_longer(self, place: Place) -> bool:
        own_s, new_s = self.own.offer.wait_s if self.own else None, place.offer.wait_s
        if own_s is None or new_s is None:
            return False
        return new_s > max(own_s * _LONGER_WAIT, own_s + _LONGER_WAIT_S)

    def best(self) -> Alternative | None:
        """The smallest that the job fits, unless jobs have lately waited longer for it."""
        first = None
        # While all nodes are out, as for maintenance or before their first start, none is worse.
        outage = not any(place.offer.up for place in places(self._inventory))
        for found in self._candidates():
            if not (found.place.offer.up or outage):
                self.down = self.down or found
            elif self.waits_longer(found.place):
                first = first or found
            else:
                return found
        return first

    def _candidates(self) -> Iterator[Alternative]:
        for each in self._inventory.types:
            slowdown = slowdown_on(each.hardware, self._totals, self._settings.advice)
            is_other = each is not self._totals.held_type
            if not (slowdown and is_other and each.arch and each.arch == self.own_arch()):
                continue
            for place in sorted(places(self._inventory, each), key=self.preference):
                if self.may_request(place) and (found := self._alternative(place, slowdown)):
                    yield found

    def own_arch(self) -> str | None:
        totals = self._totals
        if totals.hardware.cpu or totals.held_type:
            return totals.hardware.cpu or (totals.held_type.arch if totals.held_type else None)
        arches = {each.arch for each in self._inventory.types if not each.hardware.cpu}
        return arches.pop() if len(arches) == 1 else None

    def preference(self, place: Place) -> tuple[bool, int, float]:
        elsewhere = place.offer.partition != self._job.partition
        return elsewhere, place.partition.preemption, -(place.partition.max_time_s or math.inf)

    def may_request(self, place: Place) -> bool:
        job, offer, settings = self._job, place.offer, self._settings
        configured = place.configured(settings)
        return (
            offer.constraint is not None
            and (job.reservation in offer.reservations if job.reservation else offer.unreserved)
            and (configured is None or configured.recommend)
            and not place.is_whole_node(settings)
            and may_move(job, offer.partition, self._inventory, settings)
        )

    def _alternative(self, place: Place, slowdown: float) -> Alternative | None:
        job, name = self._job, place.offer.partition
        own_offer = self.own.offer if self.own else None
        change = moved_constraint(job.constraints, own_offer, place.offer)
        need_s, most_s = self._needed_s(place), self.max_time_s(place.partition) or math.inf
        if change is None or need_s > most_s:
            return None
        host = self._host(place)
        if host is None:
            return None
        cpus, ram_mib, asked_mib = host
        tres = tres_of(place.type.gres, 1, cpus, ram_mib)
        is_allowed = all(within(qos, tres) for qos in self.qos(place.partition))
        if not is_allowed or self._is_dearer(place, tres):
            return None
        is_implied = name == job.partition and place.partition.default
        change = replace(
            change,
            partition=None if is_implied else name,
            gres=Gres(place.type.gres),
            ram_mib=asked_mib,
            time_s=self._new_limit_s(place, need_s, most_s),
        )
        return Alternative(place, slowdown, change)

    def qos(self, partition: Partition) -> list[Qos]:
        known = self._inventory.qos
        return [known[name] for name in (partition.qos, self._job.qos) if name and name in known]

    def max_time_s(self, partition: Partition) -> float | None:
        return least_limit(partition.max_time_s, *(qos.max_time_s for qos in self.qos(partition)))

    def _needed_s(self, place: Place) -> float:
        """The time that the longest task needs there, with a margin."""
        had_s, need_s = took_s(self._totals), longest_s(place.type.hardware, self._totals)
        return min(need_s * _TIME_MARGIN, had_s + 2 * (need_s - had_s))

    def _new_limit_s(self, place: Place, need_s: float, most_s: float) -> float | None:
        """The time limit to ask for there; None if the script's will do."""
        limit_s = self._job.finite_time_limit_s
        # The old limit may have been the old partition's default, and not in the script at all.
        own = self._own_partition
        default_will_do = need_s <= (place.partition.default_time_s or math.inf)
        if limit_s is None and default_will_do:
            return None
        if limit_s is not None and need_s <= limit_s <= most_s:
            if default_will_do or limit_s != (own.default_time_s or own.max_time_s):
                return None
            return limit_s
        step_s = 3600 if need_s > 3600 else 300
        wanted_s = max(limit_s or 0, math.ceil(need_s / step_s) * step_s)
        return min(wanted_s, most_s)

    def _host(self, place: Place) -> tuple[int, float, float | None] | None:
        """The CPUs and RAM that it gets there, and any RAM to ask for. Only defaults may shrink."""
        totals, partition, offer = self._totals, place.partition, place.offer
        per_gpu = self.per_gpu(place)
        most_cpus = least_limit(per_gpu.cpus, offer.node_cpus, partition.max_cpus_per_node) or 1
        most_mib = least_limit(per_gpu.ram_mib, offer.node_ram_mib, partition.max_ram_mib_per_node)
        most_mib = least_limit(most_mib, most_cpus * (partition.max_ram_mib_per_cpu or 0)) or 1
        cpus = totals.cpus
        if totals.cpus_asked <= 1 and self._own_partition.default_cpus_per_gpu:
            cpus = partition.default_cpus_per_gpu or 1
        ram_mib, asked_mib = self._ram(place, cpus, most_mib)
        headroom = 1 + self._settings.advice.headroom_pct / 100
        least_cpus = totals.most_cpus_used * _CPU_MARGIN if totals.cpu_known else math.inf
        least_mib = totals.most_ram_used_mib * headroom if totals.ram_known else math.inf
        if not (
            min(totals.cpus, least_cpus) <= cpus <= most_cpus
            and min(totals.ram_mib, least_mib) <= ram_mib <= most_mib
        ):
            self.cramped = self.cramped or (place, PerGpu(int(most_cpus), most_mib))
            return None
        return cpus, ram_mib, asked_mib

    def _ram(self, place: Place, cpus: int, most_mib: float) -> tuple[float, float | None]:
        totals, ram_mib = self._totals, self._totals.ram_mib
        kept = self.ram_for_fewer_gpus() if totals.held > 1 else None
        if not self.ram_is_default():
            return ram_mib, kept if cpus == totals.cpus else self.same_ram()
        default_mib = ram_by_default(place.partition, cpus, 1)
        had_all = self._had_all_ram()
        if had_all and not default_mib and ram_mib <= place.offer.node_ram_mib <= most_mib:
            return ram_mib, None  # Slurm hands out no RAM by the piece there either.
        if ram_mib > most_mib or (had_all and totals.ram_known):
            ample_mib = 1024 * math.ceil(_RAM_MARGIN * totals.most_ram_used_mib / 1024 + 1)
            ram_mib = min(ram_mib, most_mib, max(default_mib, ample_mib))
        is_needed = ram_mib > default_mib or ram_mib < totals.ram_mib or bool(kept)
        return max(ram_mib, default_mib), ram_mib if is_needed else None

    def _is_dearer(self, place: Place, tres: dict[str, float]) -> bool:
        """Whether an hour there costs more, in Slurm's billing, or at the site's prices."""
        totals, job, cost = self._totals, self._job, self._settings.cost
        own_gres = self.own.type.gres if self.own else next(iter(job.gpu_types), None)
        own_tres = tres_of(own_gres, totals.held, totals.cpus, totals.ram_mib)
        there, here = place.partition, self._own_partition
        if (there.billing or here.billing) and self._bill(there, tres) > self._bill(here, own_tres):
            return True
        if not (cost.gpu_types or cost.partitions):
            return False
        gpu = place.type
        new = price_per_device_hour(cost, place.offer.partition, gpu.gres, gpu.hardware)
        return new > price_per_device_hour(cost, job.partition, own_gres, totals.hardware)

    def _bill(self, partition: Partition, tres: dict[str, float]) -> float:
        weights = partition.billing or {"cpu": 1.0}
        parts = [weight * tres.get(name, 0) for name, weight in weights.items()]
        return max(parts) if self._inventory.bills_largest_tres else sum(parts)


def ram_by_default(partition: Partition, cpus: int, gpus: int, nodes: int = 1) -> int:
    per_gpu, per_cpu = partition.default_ram_mib_per_gpu, partition.default_ram_mib_per_cpu
    per_node = partition.default_ram_mib_per_node
    return gpus * (per_gpu or 0) or cpus * (per_cpu or 0) or nodes * (per_node or 0)


def tres_of(gres: str | None, gpus: int, cpus: int, ram_mib: float) -> dict[str, float]:
    typed = {f"gres/gpu:{gres.lower()}": gpus} if gres else {}
    return {"node": 1, "cpu": cpus or 1, "mem": ram_mib, "gres/gpu": gpus, **typed}


def within(qos: Qos, tres: dict[str, float]) -> bool:
    too_much = any(tres.get(name, 0) > most for name, most in qos.most.items())
    return not too_much and all(tres.get(name, 0) >= least for name, least in qos.least.items())
