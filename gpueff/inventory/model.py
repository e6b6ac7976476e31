"""The site's GPUs and who may request them, as published. A limit of None is no limit."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from gpueff.inventory.hardware import Hardware
from gpueff.model.limits import Partition, Qos


@dataclass
class Offer:
    """One GPU type within one partition."""

    partition: str
    # The features that keep a request off the partition's other types; None if none can.
    constraint: list[str] | None
    features: list[str]  # Those that all its nodes have.
    node_gpus: int  # These three are of its largest node.
    node_cpus: int
    node_ram_mib: int
    unreserved: bool = True  # Some node lies outside all reservations.
    reservations: list[str] = field(default_factory=list)
    up: bool = True
    wait_s: float | None = None  # The recent median, for jobs with one GPU.


@dataclass
class GpuType:
    gres: str | None  # The type in --gres=gpu:TYPE:1; None where GRES is untyped or absent.
    hardware: Hardware
    nodes: str = ""  # Names between commas, which loads faster than a list; none if private.
    arch: str | None = None
    has_gres: bool = True  # False in whole-node queues whose GPUs Slurm does not know.
    count: int | None = None
    free: int | None = None
    down: int = 0
    shares_per_gpu: int | None = None  # Shards or MPS units, if alike on the nodes that have any.
    shares_by_node: dict[str, int] = field(default_factory=dict)  # Otherwise, unless private.
    offers: list[Offer] = field(default_factory=list)

    @cached_property
    def node_names(self) -> frozenset[str]:
        return frozenset(self.nodes.split(","))

    def shares_on(self, node: str) -> int | None:
        return self.shares_by_node.get(node, self.shares_per_gpu)

    def is_one_of(self, gres: Collection[str]) -> bool:
        """Whether its GRES type is among these. Accounting writes a type in lower case."""
        return any(name.lower() == (self.gres or "").lower() for name in gres)


@dataclass
class EarlierCounts:
    """What was installed before a change of the hardware."""

    until: float  # When the change was noticed.
    counts: dict[str, int | None]  # By the type's name.


@dataclass
class Inventory:
    cluster: str = ""
    time: float | None = None
    types: list[GpuType] = field(default_factory=list)  # The smallest first.
    partitions: dict[str, Partition] = field(default_factory=dict)
    qos: dict[str, Qos] = field(default_factory=dict)
    # "user/account": each "partition" or "partition:qos" that its associations rule out, between
    # commas. None where there are such rules, but they are private.
    barred: dict[str, str] | None = field(default_factory=dict)
    bills_largest_tres: bool = False  # PriorityFlags=MAX_TRES
    earlier_counts: list[EarlierCounts] = field(default_factory=list)  # The oldest first.
    salt: str = ""  # Set if a forgotten person's alias stands for their name.

    def alias(self, user: str) -> str:
        import hashlib  # Late: it loads OpenSSL, which most reports never need.

        digest = hashlib.sha256(f"{self.salt} {user}".encode(errors="replace"))
        return f"#{digest.hexdigest()[:24]}"

    def names_for(self, user: str | None) -> list[str | None]:
        """The names under which the rules of access may list the user."""
        return [user, self.alias(user)] if user and self.salt else [user]

    def type_on(self, node: str, profile: str | None, gres: Collection[str]) -> GpuType | None:
        """The type of a device on a node, given the job's GRES types where Slurm tracks them."""
        found = [each for each in self.types if node and node in each.node_names]
        if len(found) > 1:
            named = [each for each in found if each.is_one_of(gres)]
            found = [each for each in named or found if each.hardware.profile == profile]
        return found[0] if len(found) == 1 else None
