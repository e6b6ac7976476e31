"""Reads a node's line, from `scontrol show node` or from slurm.conf."""

import math
import re
from dataclasses import dataclass, field

from slurm_hooks.slurm.conf_files import Line
from slurm_hooks.slurm.values import amount, whole_number

_ENTRY = re.compile(r"((?:[^,(]|\(null\))+)(?:\(([^)]*)\))?")
_SHARES = ("shard", "mps")
_OUT_OF_SERVICE = re.compile(r"(?<![A-Z_])(DOWN|DRAIN|FAIL|INVAL|FUTURE)")


@dataclass
class Node:
    name: str
    gpus: dict[str | None, int] = field(default_factory=dict)  # By GRES type.
    taken: dict[str | None, int] | None = None  # None where Slurm was not asked.
    shares: int = 0  # Shards, or MPS units.
    features: list[str] = field(default_factory=list)
    partitions: list[str] = field(default_factory=list)
    reservations: list[str] = field(default_factory=list)
    arch: str | None = None
    cpus: int = 1
    ram_mib: int = 1
    up: bool = True
    idle: bool = False


def gres_counts(text: str, kind: str = "gpu") -> dict[str | None, int]:
    """By type, from such as gpu:a100:4(S:0-1),gpu:1g.10gb:28,shard:a100:0(0/8,0/8)."""
    counts: dict[str | None, int] = {}
    for entry, _ in _ENTRY.findall(text):
        name, *parts = (part for part in entry.strip().split(":") if part != "no_consume")
        if name.lower() != kind:
            continue
        count = amount(parts[-1].upper()) if parts else None
        if count is not None:
            parts.pop()
        gres = parts[0] if parts and parts[0] != "(null)" else None
        counts[gres] = counts.get(gres, 0) + int(1 if count is None else count)
    return {gres: count for gres, count in counts.items() if count}


def read_node(name: str, line: Line) -> Node:
    gres, state = line.get("gres", ""), line.get("state", "").upper()
    features = line.get("availablefeatures") or line.get("features") or line.get("feature", "")
    node = Node(
        name,
        gpus=gres_counts(gres),
        shares=sum(sum(gres_counts(gres, kind).values()) for kind in _SHARES),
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
    """A GPU of which a share is in use is not free either."""
    taken = gres_counts(used)
    shares = sum(sum(gres_counts(used, kind).values()) for kind in _SHARES)
    if shares and node.shares and node.gpus:
        # Newer releases list each GPU's shards. Without the list, they are taken to be packed.
        listed = len(re.findall(r"[(,][1-9]\d*/\d", used))
        packed = math.ceil(shares * sum(node.gpus.values()) / node.shares)
        typed = (gres for kind in _SHARES for gres in gres_counts(used, kind) if gres in node.gpus)
        gres = next(typed, next(iter(node.gpus)))
        taken[gres] = taken.get(gres, 0) + (listed or packed)
    return taken


def _cpus(line: Line) -> int:
    stated = (_number(line, key, 0) for key in ("cpuefctv", "cputot", "cpus", "procs"))
    layout = ("boards", "sockets", "socketsperboard", "corespersocket", "threadspercore")
    return next(filter(None, stated), math.prod(_number(line, key, 1) for key in layout))


def _number(line: Line, key: str, default: int) -> int:
    return whole_number(line.get(key, "")) or default
