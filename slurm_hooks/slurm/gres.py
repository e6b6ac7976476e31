"""What slurm.conf and gres.conf say about one node's GPUs."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from slurm_hooks.slurm.conf_files import Line, read_conf, setting, with_defaults
from slurm_hooks.slurm.values import amount, lists_host

_MAX_FILES = 4096


def _unknown_release() -> None:
    """A function with a name, so that the recorder's plan can be pickled."""


@dataclass
class GresUnit:
    """One GPU or slice in gres.conf."""

    type: str
    files: list[str]


@dataclass
class NodeGres:
    autodetect: str = "off"
    counts: list[tuple[str, int]] = field(default_factory=list)  # By type, in slurm.conf's order.
    units: list[GresUnit] = field(default_factory=list)
    shareable: bool = False  # The site hands out shards or MPS.
    # Slurm's release, asked for only where the order of GPUs depends on it.
    release: Callable[[], tuple[int, ...] | None] = _unknown_release


def read_node_gres(slurm_conf: str, cluster: str, node: str) -> NodeGres:
    try:
        gres_lines = read_conf(os.path.join(os.path.dirname(slurm_conf), "gres.conf"), cluster)
    except FileNotFoundError:
        gres_lines = []
    return node_gres(read_conf(slurm_conf), gres_lines, node)


def node_gres(slurm_lines: list[Line], gres_lines: list[Line], node: str) -> NodeGres:
    own = [line for line in gres_lines if lists_host(line.get("nodename", node), node)]
    # A line for the node, or for one of its devices, overrides the cluster-wide AutoDetect.
    local = [line for line in own if "nodename" in line or "name" in line]
    autodetect = setting(local, "autodetect") or setting(own, "autodetect") or "off"
    nodes = with_defaults(slurm_lines, "nodename")
    entry = next((line for line in nodes if lists_host(line["nodename"], node)), None)
    # A node that slurm.conf does not list is dynamic, and may have whatever the cluster has.
    offered = entry.get("gres", "") if entry else setting(slurm_lines, "grestypes") or ""
    return NodeGres(
        autodetect=autodetect.lower(),
        counts=_gpu_counts(offered) if entry else [],
        units=[
            unit for line in own if line.get("name", "").lower() == "gpu" for unit in _units(line)
        ],
        shareable=re.search(r"(^|,)(shard|mps)\b", offered, re.IGNORECASE) is not None,
    )


def _gpu_counts(gres: str) -> list[tuple[str, int]]:
    counts: dict[str, int] = {}
    for entry in gres.lower().split(","):
        name, *rest = (part for part in entry.split(":") if part != "no_consume")
        if name == "gpu":
            count = amount(rest[-1].upper()) if rest else None
            gpu_type = ":".join(rest if count is None else rest[:-1])
            counts[gpu_type] = counts.get(gpu_type, 0) + int(1 if count is None else count)
    return list(counts.items())


def _units(line: Line) -> list[GresUnit]:
    gpu_type = line.get("type", "").lower()
    if "multiplefiles" in line:
        return [GresUnit(gpu_type, _expand_files(line["multiplefiles"]))]
    files = _expand_files(line.get("file") or line.get("files", ""))
    return [GresUnit(gpu_type, [file]) for file in files]


def _expand_files(text: str) -> list[str]:
    """In the order written, which gives the positions; a host list library would sort them."""
    files: list[str] = []
    for head, ranges, tail in re.findall(r"([^,\[]+)(?:\[([\d,-]+)\]([^,]*))?", text):
        if not ranges:
            files.append(head)
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
            numbers = range(int(first), int(last or first) + 1)[:_MAX_FILES]
            files += [f"{head}{number:0{len(first)}}{tail}" for number in numbers]
    return files
