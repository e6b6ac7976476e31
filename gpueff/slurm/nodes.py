"""Reads a node's line, from `scontrol show node` or from slurm.conf."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from gpueff.slurm.conf_files import Line
from gpueff.slurm.gres_text import SHARES, entries_of, gres_counts
from gpueff.slurm.values import whole_number

_OUT_OF_SERVICE = re.compile(r"(?<![A-Z_])(DOWN|DRAIN|FAIL|INVAL|FUTURE)")


@dataclass
class Node:
    name: str
    gpus: dict[str | None, int] = field(default_factory=dict)  # By GRES type.
    taken: dict[str | None, int] | None = None  # None where Slurm was not asked.
    shares: dict[str | None, int] = field(default_factory=dict)  # Shards or MPS units, likewise.
    features: list[str] = field(default_factory=list)
    partitions: list[str] = field(default_factory=list)
    reservations: list[str] = field(default_factory=list)
    arch: str | None = None
    cpus: int = 1
    ram_mib: int = 1
    up: bool = True
    idle: bool = False

    def shares_per_gpu(self, gres: str | None) -> int | None:
        """How many shares one GPU of a type has. Slurm spreads untyped ones over all GPUs."""
        if gres and gres in self.shares:
            return self.shares[gres] // self.gpus[gres] or None
        shares = sum(
            count for name, count in self.shares.items() if not name or name not in self.gpus
        )
        gpus = sum(
            count for name, count in self.gpus.items() if not name or name not in self.shares
        )
        return shares // max(1, gpus) or None


def _share_counts(text: str) -> dict[str | None, int]:
    return dict(Counter(gres_counts(text, "shard")) + Counter(gres_counts(text, "mps")))


def _within_tres(counts: dict[str | None, int], line: Line) -> dict[str | None, int]:
    """The counts, but no more than the node's TRES, which is what Slurm hands out."""
    limits = {each.type: each.count for each in entries_of(line.get("cfgtres", "").lower(), "gpu")}
    return {
        gres: min(count, limits.get(gres.lower() if gres else None, limits.get(None)) or count)
        for gres, count in counts.items()
    }


def read_node(name: str, line: Line) -> Node:
    gres, state = line.get("gres", ""), line.get("state", "").upper()
    features = line.get("availablefeatures") or line.get("features") or line.get("feature", "")
    node = Node(
        name,
        gpus=_within_tres(gres_counts(gres), line),
        shares=_share_counts(gres),
        features=list(dict.fromkeys(names(features))),
        partitions=names(line.get("partitions", "")),
        arch=line.get("arch"),
        cpus=_cpus(line),
        ram_mib=max(1, _number(line, "realmemory", 1) - _number(line, "memspeclimit", 0)),
        up=not _OUT_OF_SERVICE.search(state),
        idle=state.startswith("IDLE"),
    )
    if "cpualloc" in line:
        node.taken = _taken(node, line.get("gresused", ""))
    return node


def names(text: str) -> list[str]:
    return [name for name in text.split(",") if name and name != "(null)"]


def _taken(node: Node, used: str) -> dict[str | None, int]:
    """The GPUs in use, by type. One of which a share is in use is not free either."""
    taken = gres_counts(used)
    shares = _share_counts(used)
    if shares and node.shares and node.gpus:
        # Newer releases list each GPU's shards. Without the list, they are taken to be packed.
        listed = sum(entry.busy_devices for entry in entries_of(used, *SHARES))
        gres = next((gres for gres in shares if gres in node.gpus), next(iter(node.gpus)))
        packed = math.ceil(sum(shares.values()) / (node.shares_per_gpu(gres) or 1))
        taken[gres] = taken.get(gres, 0) + (listed or packed)
    return taken


def _cpus(line: Line) -> int:
    stated = (_number(line, key, 0) for key in ("cpuefctv", "cputot", "cpus", "procs"))
    layout = ("boards", "sockets", "socketsperboard", "corespersocket", "threadspercore")
    return next(filter(None, stated), math.prod(_number(line, key, 1) for key in layout))


def _number(line: Line, key: str, default: int) -> int:
    return whole_number(line.get(key, "")) or default
