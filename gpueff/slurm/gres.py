"""What slurm.conf and gres.conf say about one node's GPUs."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from gpueff.slurm.conf_files import Line, read_conf, setting, with_defaults
from gpueff.slurm.gres_text import SHARES, entries_of, gres_counts
from gpueff.slurm.release import Release
from gpueff.slurm.values import expand_hosts, lists_host
from gpueff.slurm.vendors import node_vendor, unit_vendor


def _unknown_release() -> None:
    """No release. It is a function with a name, so that the recorder's plan can be pickled."""


@dataclass
class GresUnit:
    """One GPU or slice in gres.conf."""

    type: str
    files: list[str]
    vendor: str | None = None  # None for NVIDIA.


@dataclass
class NodeGres:
    autodetect: str = "off"
    counts: list[tuple[str, int]] = field(default_factory=list)  # By type, in slurm.conf's order.
    units: list[GresUnit] = field(default_factory=list)
    shareable: bool = False  # The site hands out shards or MPS.
    # Slurm's release, asked for only where the order of GPUs depends on it.
    release: Callable[[], Release | None] = _unknown_release
    vendor: str | None = None  # Of all its GPUs; None if any may be NVIDIA's.

    @property
    def gpu_count(self) -> int:
        return sum(count for _, count in self.counts) or len(self.units)

    @property
    def names_cards(self) -> bool:
        """Whether the positions are gres.conf's files, each of a whole NVIDIA card."""
        are_cards = all(len(unit.files) == 1 and not unit.vendor for unit in self.units)
        return self.autodetect == "off" and bool(self.units) and are_cards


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
    counts = gres_counts(offered.lower()) if entry else {}
    gpu_lines = [line for line in own if line.get("name", "").lower() == "gpu"]
    units = [unit for line in gpu_lines for unit in _units(line)]
    return NodeGres(
        autodetect=autodetect.lower(),
        counts=[(gpu_type or "", count) for gpu_type, count in counts.items()],
        units=units,
        shareable=bool(entries_of(offered, *SHARES)),
        vendor=node_vendor(entry or {}, autodetect.lower(), gpu_lines),
    )


def _units(line: Line) -> list[GresUnit]:
    gpu_type = line.get("type", "").lower()
    if "multiplefiles" in line:
        files = expand_hosts(line["multiplefiles"])
        return [GresUnit(gpu_type, files, unit_vendor(line))] if files else []
    files = expand_hosts(line.get("file") or line.get("files", ""))
    return [GresUnit(gpu_type, [file], unit_vendor(line)) for file in files]
