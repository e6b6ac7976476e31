"""The request that a script should make, and which of its options go against that."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from gpueff.advice.request import Gres, RequestChange, moved_constraint
from gpueff.inventory.eligibility import Place, places
from gpueff.inventory.model import Inventory
from gpueff.model.history import Request
from gpueff.reports.job.sbatch import replaced_options, sbatch_options
from gpueff.slurm.gres_text import names_gpus
from gpueff.slurm.values import expand_hosts, size_mib

GPU_COUNTS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")
GRES_LISTS = ("gres", "tres-per-task")
NODE_LISTS = ("nodelist", "nodefile")
FEWER_TASKS = "Each task has its own GPU, so fewer GPUs need fewer tasks. Change both by hand."


@dataclass
class Target:
    old: Request  # What the runs were given.
    values: dict[str, str] = field(default_factory=dict)  # By long name, without dashes.
    replaced: list[str] = field(default_factory=list)  # Patterns of the names that must go.
    gres: Gres | None = None
    own: Place | None = None
    place: Place | None = None  # Where the job goes, if it moves and the inventory has the place.

    @property
    def moves(self) -> bool:
        """Whether the job goes to another GPU type or partition, or to nodes of other features."""
        if self.gres is None:
            return False
        is_retyped = (self.gres.type or "").lower() != (self.old_type or "").lower()
        is_elsewhere = self.values.get("partition", self.old.partition) != self.old.partition
        return is_retyped or is_elsewhere or "constraint" in self.values

    @property
    def old_type(self) -> str | None:
        return self.old.gpu_type or (self.own.type.gres if self.own else None)

    @property
    def nodes(self) -> int:
        return int(self.values.get("nodes") or self.old.nodes or 1)

    @property
    def has_fewer_gpus(self) -> bool:
        """Whether each node has fewer."""
        had = (self.old.gpus or 0) / (self.old.nodes or 1)
        return self.gres is not None and self.gres.per_node < had

    def replaces(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.replaced)

    def concerns(self, name: str) -> bool:
        """Whether an option of that name can go against the advice, depending on its value."""
        return (
            name in self.values
            or self.replaces(name)
            or (self.moves and name in ("constraint", "partition", *NODE_LISTS))
        )

    def constraint_for(self, old: str) -> str | None:
        """The constraint that takes the old one's place; None if the new nodes cannot meet it."""
        if self.place is None:
            return self.values.get("constraint", old)
        change = moved_constraint(old, self.own.offer if self.own else None, self.place.offer)
        if change is None:
            return None
        return old if change.constraint is None else "&".join(dict.fromkeys(change.constraint))

    def keeps_nodes(self, hosts: str) -> bool:
        """Whether a --nodelist still holds."""
        if not self.moves:
            return not self.replaces("nodelist")
        names = set(expand_hosts(hosts))
        if not (names and self.place and self.place.offer.partition == self.old.partition):
            return False
        return names <= self.place.type.node_names


def target_of(
    changes: Iterable[RequestChange], old: Request, own: Place | None, inventory: Inventory
) -> Target:
    """All the changes as one. As when they are pasted, a later one overrules an earlier."""
    target = Target(old, own=own)
    for change in changes:
        target.replaced += [name.removeprefix("--") for name in replaced_options(change)]
        for name in replaced_options(change):
            target.values.pop(name.removeprefix("--"), None)
        for option in sbatch_options(change):
            name, _, value = option.removeprefix("--").partition("=")
            target.values[name] = value
        target.gres = change.gres or target.gres
    if target.gres and target.moves:
        partition = target.values.get("partition", old.partition)
        features = set(filter(None, target.values.get("constraint", "").split("&")))
        found = [
            place
            for place in places(inventory)
            if place.offer.partition == partition
            and (place.type.gres or "").lower() == (target.gres.type or "").lower()
            and features <= set(place.offer.features)
        ]
        target.place = found[0] if len(found) == 1 else None
    return target


def split_gres(text: str) -> tuple[Sequence[str], Sequence[str]]:
    """The entries of a --gres or --tres-per-task that are GPUs, and the others."""
    entries = list(filter(None, text.split(",")))
    others = [entry for entry in entries if not names_gpus(entry)]
    return [entry for entry in entries if entry not in others], others


def is_variable(text: str) -> bool:
    """Whether a shell, or a program that fills in templates, gives the text its value."""
    return bool(re.search(r"[$`{}%@<>]|__\w+__", text))


def ram_mib(text: str) -> float:
    """The value of --mem; 0 for all of the node's, or if it is no size."""
    size = text.upper().removesuffix("B")
    return size_mib(f"{size}M" if size.isdecimal() else size) or 0
