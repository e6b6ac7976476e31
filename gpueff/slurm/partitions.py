"""Reads partitions' lines, from `scontrol show partition` or from slurm.conf."""

import grp
import pwd
import re

from gpueff.model.limits import Partition
from gpueff.slurm.conf_files import Line
from gpueff.slurm.nodes import Node, names
from gpueff.slurm.values import tres, whole_number

_TIME_LIMIT = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?", re.ASCII)
_WEIGHT = re.compile(r"(\d*\.?\d+)([KMGTP]?)", re.ASCII)
_RAM_DEFAULTS = ("defmempercpu", "defmempernode")


def time_limit_s(text: str) -> int | None:
    """The seconds in M, M:S, H:M:S or D-H[:M[:S]]; None for 0, UNLIMITED or other text."""
    match = _TIME_LIMIT.fullmatch(text)
    if match is None:
        return None
    days, first, second, third = (int(part or 0) for part in match.groups())
    if match[1] or match[4]:
        return ((days * 24 + first) * 60 + second) * 60 + third or None
    return first * 60 + second or None


def read_partitions(lines: list[Line], config: Line, nodes: list[Node]) -> dict[str, Partition]:
    """The partitions by name. `config` has the cluster-wide settings."""
    by_name = {line["partitionname"]: line for line in lines}
    members: dict[str, list[Node]] = {name: [] for name in by_name}
    for node in nodes:
        node.partitions = [name for name in node.partitions if name in by_name]
        for name in node.partitions:
            members[name].append(node)
    partitions = {name: _partition(line, config) for name, line in by_name.items()}
    for name, partition in partitions.items():
        if not any(node.gpus for node in members[name]):
            partition.cpu_only_nodes = len(members[name])
        neighbours = {other for node in members[name] for other in node.partitions}
        top_tier = max((_tier(by_name[other]) for other in neighbours), default=0)
        mode = by_name[name].get("preemptmode") or config.get("preemptmode", "off")
        if set(mode.lower().split(",")) - {"off", "gang"}:
            by_partition = "qos" not in config.get("preempttype", "")
            partition.preemption = 2 if by_partition and top_tier > _tier(by_name[name]) else 1
    return partitions


def _tier(line: Line) -> int:
    tier = whole_number(line.get("prioritytier") or line.get("priority", ""))
    return 1 if tier is None else tier


def _partition(line: Line, config: Line) -> Partition:
    def yes(key: str) -> bool:
        return line.get(key, "").lower() in ("yes", "true", "1")

    def limit(key: str) -> int | None:
        sources = (line, _job_defaults(line), config, _job_defaults(config))
        # A partition's default for memory replaces the cluster's, of either kind.
        if key in _RAM_DEFAULTS and any(whole_number(line.get(k, "")) for k in _RAM_DEFAULTS):
            return whole_number(line.get(key, "")) or None
        return next(filter(None, (whole_number(each.get(key, "")) for each in sources)), None)

    groups = _allowed(line, "allowgroups")
    sharing = line.get("oversubscribe") or line.get("shared", "")
    return Partition(
        default=yes("default"),
        hidden=yes("hidden"),
        open=line.get("state", "UP").upper() == "UP" and not yes("rootonly"),
        submit_hosts=line["allocnodes"] if _allowed(line, "allocnodes") else None,
        needs_reservation=yes("reqresv"),
        whole_nodes=sharing.upper() == "EXCLUSIVE" or "linear" in config.get("selecttype", ""),
        users=None if groups is None else _members(groups),
        allow_accounts=_allowed(line, "allowaccounts", lower=True),
        deny_accounts=names(line.get("denyaccounts", "").lower()),
        allow_qos=_allowed(line, "allowqos", lower=True),
        deny_qos=names(line.get("denyqos", "").lower()),
        qos=None if line.get("qos", "N/A") == "N/A" else line["qos"].lower(),
        billing=_billing(line.get("tresbillingweights", "")),
        min_nodes=whole_number(line.get("minnodes", "")) or 0,
        max_time_s=time_limit_s(line.get("maxtime", "")),
        default_time_s=time_limit_s(line.get("defaulttime", "")),
        max_cpus_per_node=limit("maxcpuspernode"),
        max_ram_mib_per_node=limit("maxmempernode"),
        max_ram_mib_per_cpu=limit("maxmempercpu"),
        default_cpus_per_gpu=limit("defcpupergpu"),
        default_ram_mib_per_gpu=limit("defmempergpu"),
        default_ram_mib_per_cpu=limit("defmempercpu"),
        default_ram_mib_per_node=limit("defmempernode"),
    )


def _job_defaults(line: Line) -> Line:
    return tres(line.get("jobdefaults", "").lower())


def _allowed(line: Line, key: str, lower: bool = False) -> list[str] | None:
    text = line.get(key) or "ALL"
    return None if text.upper() == "ALL" else names(text.lower() if lower else text)


def _members(groups: list[str]) -> list[str]:
    """The groups' users, looked up here so that judging a job needs no directory service."""
    users, gids = set(), set()
    for name in groups:
        try:
            group = grp.getgrnam(name)
        except KeyError:
            continue
        users.update(group.gr_mem)
        gids.add(group.gr_gid)
    return sorted(users | {user.pw_name for user in pwd.getpwall() if user.pw_gid in gids})


def _billing(text: str) -> dict[str, float]:
    weights = {}
    for name, weight in tres(text).items():
        if match := _WEIGHT.fullmatch(weight.upper()):
            per_mib = name.lower() == "mem" and bool(match[2])
            scale = 1024.0 ** ("KMGTP".index(match[2]) - 1) if per_mib else 1
            weights[name.lower()] = float(match[1]) / scale
    return weights
