"""Asks Slurm what a cluster has and who may use it, leaving out what PrivateData hides."""

import re
from dataclasses import dataclass, field

from gpueff.model.limits import Partition, Qos
from gpueff.settings.recording import Slurm
from gpueff.slurm import associations as accounts
from gpueff.slurm.command import SlurmError, impatient, run
from gpueff.slurm.conf_files import Line, read_conf, setting, slurm_conf_path, with_defaults
from gpueff.slurm.nodes import Node, names, read_node
from gpueff.slurm.partitions import read_partitions
from gpueff.slurm.release import ALLOWS_SUBACCOUNTS, parse_release
from gpueff.slurm.shown_config import show_config
from gpueff.slurm.values import expand_hosts

_FIELD = re.compile(r"(?:^| )(\w+)=(\S*)")


@dataclass
class Cluster:
    name: str
    nodes: list[Node]
    partitions: dict[str, Partition]
    qos: dict[str, Qos] = field(default_factory=dict)
    barred: dict[str, str] | None = field(default_factory=dict)
    bills_largest_tres: bool = False
    private_nodes: bool = False


def ask_cluster(slurm: Slurm, name: str | None = None) -> Cluster:
    """A cluster as its daemons have it; without a name, this host's own."""
    elsewhere = [f"--clusters={name}"] if name and name != local_cluster(slurm) else []

    def show(what: str) -> list[Line]:
        options = ("--all", "--details", "--oneliner")
        return lines_of(run(slurm, "scontrol", *elsewhere, *options, "show", what))

    config = show_config(impatient(slurm), "scontrol", *elsewhere).settings
    nodes = [read_node(line["nodename"], line) for line in show("node") if "nodename" in line]
    _mark_reserved(nodes, show("reservation"))
    partition_lines = [line for line in show("partition") if "partitionname" in line]
    cluster = _cluster(config, nodes, partition_lines)
    private = set(names(config.get("privatedata", "").lower()))
    if "associations" in config.get("accountingstorageenforce", ""):
        private |= _ask_accounting(slurm, cluster, config)
    _keep_private(cluster, private)
    return cluster


def lines_of(text: str) -> list[Line]:
    """The fields of each of scontrol's lines. A key's first counts, since Reason is free text."""
    pairs = (reversed(_FIELD.findall(line)) for line in text.splitlines())
    return [{key.lower(): value for key, value in line} for line in pairs]


def local_cluster(slurm: Slurm) -> str | None:
    try:
        return (setting(read_conf(slurm_conf_path(slurm)), "clustername") or "").lower()
    except OSError:
        return None


def read_cluster(path: str) -> Cluster:
    """A cluster as slurm.conf alone has it, for when its controller does not answer yet."""
    try:
        lines = read_conf(path)
    except OSError as error:
        raise SlurmError(
            f"Slurm does not answer, and {path} cannot be read: {error.strerror}"
        ) from None
    nodes = {
        name: read_node(name, line)
        for line in with_defaults(lines, "nodename")
        if line.get("state", "").upper() != "FUTURE"
        for name in expand_hosts(line["nodename"])
    }
    sets = {"ALL": list(nodes)}
    for line in lines:
        if "nodeset" in line:
            featured = [
                name for name, node in nodes.items() if line.get("feature") in node.features
            ]
            sets[line["nodeset"]] = featured + expand_hosts(line.get("nodes", ""))
    partition_lines = with_defaults(lines, "partitionname")
    for line in partition_lines:
        listed = expand_hosts(line.get("nodes", ""))
        for name in {name for entry in listed for name in sets.get(entry, [entry])} & nodes.keys():
            nodes[name].partitions.append(line["partitionname"])
    lists = {"nodename", "partitionname", "nodeset", "downnodes"}
    config = {k: v for line in lines if not lists & line.keys() for k, v in line.items()}
    cluster = _cluster(config, list(nodes.values()), partition_lines)
    _keep_private(cluster, set(names(config.get("privatedata", "").lower())))
    return cluster


def _cluster(config: Line, nodes: list[Node], partition_lines: list[Line]) -> Cluster:
    return Cluster(
        config.get("clustername", "").lower(),
        nodes,
        read_partitions(partition_lines, config, nodes),
        bills_largest_tres="MAX_TRES" in config.get("priorityflags", "").upper(),
    )


def _mark_reserved(nodes: list[Node], reservations: list[Line]) -> None:
    """Gives nodes their reservations, but for maintenance and those of only a few cores."""
    for line in reservations:
        if line.get("state") != "ACTIVE" or "MAINT" in line.get("flags", "") or "coreids" in line:
            continue
        hosts = set(expand_hosts(line.get("nodes", "")))
        for node in nodes:
            if node.name in hosts:
                node.reservations.append(line["reservationname"])


def _ask_accounting(slurm: Slurm, cluster: Cluster, config: Line) -> set[str]:
    """Adds slurmdbd's rules to the cluster, and gives slurmdbd's own PrivateData."""

    def show(*words: str) -> str:
        return run(slurm, "sacctmgr", "--noheader", "--parsable2", "show", *words)

    private = accounts.private_data(show_config(slurm, "sacctmgr").settings)
    if "limits" in config["accountingstorageenforce"]:
        cluster.qos = accounts.read_qos(show("qos", accounts.QOS_FORMAT))
    text = show("associations", f"cluster={cluster.name}", accounts.ASSOCIATION_FORMAT)
    associations = accounts.rows(text, 5)
    cluster.barred = accounts.barred_places(associations, cluster.partitions)
    allow_too = ALLOWS_SUBACCOUNTS.applies_to(parse_release(config.get("slurm_version", "")))
    accounts.add_subaccounts(cluster.partitions.values(), associations, allow_too)
    return private


def _keep_private(cluster: Cluster, private: set[str]) -> None:
    """Removes what PrivateData hides, since the result is published. That is never advised."""
    for name, partition in list(cluster.partitions.items()):
        by_group = partition.users is not None
        by_account = partition.allow_accounts is not None or bool(partition.deny_accounts)
        if "partitions" in private and (partition.hidden or by_group or by_account):
            del cluster.partitions[name]
        if "users" in private and by_group:
            partition.users = []
        if "accounts" in private and by_account:
            partition.allow_accounts, partition.deny_accounts = [], []
    cluster.private_nodes = "nodes" in private
    if cluster.barred and private & {"users", "accounts", "partitions"}:
        cluster.barred = None
    for node in cluster.nodes:
        node.partitions = [name for name in node.partitions if name in cluster.partitions]
        if "reservations" in private and node.reservations:
            node.reservations = [""]
