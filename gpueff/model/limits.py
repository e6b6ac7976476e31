"""Slurm's rules for who may run what, and where. A limit of None is no limit."""

from dataclasses import dataclass, field


@dataclass
class Partition:
    default: bool = False
    hidden: bool = False
    open: bool = True  # False if it is down, or for root alone.
    submit_hosts: str | None = None  # AllocNodes
    needs_reservation: bool = False
    whole_nodes: bool = False
    cpu_only_nodes: int = 0  # How many nodes it has, if none of them has a GPU.
    users: list[str] | None = None  # The members of AllowGroups.
    allow_accounts: list[str] | None = None
    deny_accounts: list[str] = field(default_factory=list)
    allow_qos: list[str] | None = None
    deny_qos: list[str] = field(default_factory=list)
    qos: str | None = None
    preemption: int = 0  # 1: it is switched on. 2: and a higher tier shares the nodes.
    billing: dict[str, float] = field(default_factory=dict)  # By TRES; memory per MiB.
    min_nodes: int = 0
    max_time_s: int | None = None
    default_time_s: int | None = None
    max_cpus_per_node: int | None = None
    max_ram_mib_per_node: int | None = None
    max_ram_mib_per_cpu: int | None = None
    default_cpus_per_gpu: int | None = None
    default_ram_mib_per_gpu: int | None = None
    default_ram_mib_per_cpu: int | None = None
    default_ram_mib_per_node: int | None = None


@dataclass
class Qos:
    max_time_s: int | None = None
    most: dict[str, float] = field(default_factory=dict)  # By TRES, for one job; memory in MiB.
    least: dict[str, float] = field(default_factory=dict)
