"""What this host is to the cluster, which decides what is checked on it."""

import contextlib
import os
import pwd
import subprocess
from dataclasses import dataclass, field

from gpueff.admin.setup.commands import own_command
from gpueff.settings.load import Settings
from gpueff.slurm.cluster import lines_of
from gpueff.slurm.command import SlurmError, run
from gpueff.slurm.gres import NodeGres
from gpueff.slurm.slurm_conf import (
    SlurmConf,
    read_slurm_conf,
    running_slurm_conf,
    short_name,
    this_host,
)
from gpueff.slurm_hooks.devices.selection import node_gres


@dataclass
class Host:
    settings: Settings
    config: str
    slurm_conf: SlurmConf
    slurm_problem: str | None = None  # Why Slurm's configuration is unknown.
    nodes: list[str] = field(default_factory=list)  # Slurm's names for this host.
    is_collector: bool = False
    other_collector: str | None = None  # The host that collects, if it is known to be another.
    tries_job: bool = False  # `--submit` follows the checks.

    @property
    def role(self) -> str:
        roles = [f"compute node {', '.join(self.nodes)}"] if self.nodes else []
        roles += ["slurmctld's host"] if self.slurm_conf.is_controller else []
        roles += ["the collector's host"] if self.is_collector else []
        return ", ".join(roles) or "a login node"

    @property
    def is_mere_node(self) -> bool:
        return bool(self.nodes) and not self.is_collector

    @property
    def setup_command(self) -> str:
        options = [] if self.is_collector else ["--no-database"]
        return own_command(self.settings, "setup", *options)

    def gres(self, node: str) -> NodeGres:
        return node_gres(self.settings, self.slurm_conf.value("ClusterName"), node)


def survey_host(settings: Settings) -> Host:
    host = Host(settings, settings.file or "", read_slurm_conf(settings.slurm))
    if not host.slurm_conf.lines:
        try:  # A configless login node has no file.
            host.slurm_conf = running_slurm_conf(settings.slurm, host.slurm_conf.conf_path)
        except SlurmError as error:
            host.slurm_problem = f"{host.slurm_conf.conf_path} cannot be read, and {error}"
    host.nodes = own_nodes(host)
    host.is_collector = settings.one_machine or os.path.exists(settings.paths.database)
    return host


def own_nodes(host: Host) -> list[str]:
    hosts = {node: short_name(name) for node, name in host.slurm_conf.node_hosts().items()}
    if named := [node for node, name in hosts.items() if this_host() in (name, short_name(node))]:
        return named
    local = [node for node, name in hosts.items() if name == "localhost"]
    if local or host.slurm_problem or not host.slurm_conf.value("MaxNodeCount"):
        return [node for node in local if _has_devices(host.gres(node))]
    with contextlib.suppress(SlurmError):  # A dynamic node is in no file.
        shown = lines_of(run(host.settings.slurm, "scontrol", "-o", "show", "node", this_host()))
        return [line["nodename"] for line in shown if "nodename" in line]
    return []


def _has_devices(gres: NodeGres) -> bool:
    """Whether the node's device files are here. slurmd does not start without them."""
    return all(os.path.exists(file) for unit in gres.units for file in unit.files)


def run_as(account: pwd.struct_passwd | None, *command: str) -> subprocess.CompletedProcess[str]:
    """Runs a command with an empty environment, as a hook does; for root, as that account."""
    other = account if os.geteuid() == 0 else None
    return subprocess.run(
        command,
        capture_output=True,
        errors="replace",
        cwd="/",
        env={},
        user=other.pw_uid if other else None,
        group=other.pw_gid if other else None,
        extra_groups=os.getgrouplist(other.pw_name, other.pw_gid) if other else None,
    )
