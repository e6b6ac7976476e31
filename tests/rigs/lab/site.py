"""What a lab's cluster looks like. Tests describe their own sites with these classes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ClusterShell.NodeSet import NodeSet

from tests.rigs.lab.install import snapshot
from tests.rigs.lab.nvidia import cap_files
from tests.rigs.standin import A100, A100_PCIE, Slice

SLICE_TYPE = "nvidia_a100_80gb_pcie_1g.10gb"


@dataclass(frozen=True)
class Node:
    name: str  # A range such as "a[01-20]" where the node is not started.
    gres: str = ""  # As in slurm.conf: "gpu:a100:4,shard:a100:8".
    gres_conf: Sequence[str] | None = None  # Without NodeName=. None numbers the files from 0.
    gpus: Sequence = ()  # The stand-in's cards, in NVML's order. Without any, NVML is absent.
    positions: Sequence[int] | None = None  # NVML's index at each GRES position. None: by minor.
    driver: str = "570.86.15"
    cuda: str = "12.8"
    nvml_without: Sequence[str] = ()  # Symbols that an old driver lacks.
    features: str = ""
    cpus: int = 32
    memory_mib: int = 256_000
    extra: str = ""  # More for the node's line in slurm.conf.
    started: bool = True  # False: it exists only in slurm.conf, and is down.

    def gres_lines(self):
        if self.gres_conf is not None:
            return list(self.gres_conf)
        lines, minor = [], 0
        for entry in filter(None, self.gres.split(",")):
            kind, *model, count = entry.split(":")
            if kind == "gpu":
                files = NodeSet(f"/dev/nvidia[{minor}-{minor + int(count) - 1}]")
                lines.append(f"Name=gpu {f'Type={model[0]} ' if model else ''}File={files}")
                minor += int(count)
            else:
                lines.append(f"Name={kind} Count={count}")
        return lines

    def device_files(self):
        """The devices that gres.conf names."""
        fields = (word.partition("=") for line in self.gres_lines() for word in line.split())
        return NodeSet.fromlist([v for key, _, v in fields if key in ("File", "MultipleFiles")])


def a100_node(name, **changes):
    """Four A100s. NVML's index 0 is /dev/nvidia3."""
    return replace(Node(name, "gpu:a100:4", gpus=[A100()] * 4), **changes)


def mig_gres_line(gres_type, gpu_minor, gpu_instance_id):
    """A slice as gres.conf names it without AutoDetect."""
    caps = ",".join(cap_files(gpu_minor, gpu_instance_id))
    return f"Name=gpu Type={gres_type} MultipleFiles=/dev/nvidia{gpu_minor},{caps}"


def mig_node(name):
    """One A100 in seven slices."""
    instances = range(7, 14)
    card = A100_PCIE(slices=tuple(Slice("1g.10gb", gpu_instance_id=gi) for gi in instances))
    lines = [mig_gres_line(SLICE_TYPE, 0, gi) for gi in instances]
    return Node(name, f"gpu:{SLICE_TYPE}:7", lines, [card])


def default_nodes():
    return (a100_node("n1"), a100_node("n2"), mig_node("m1"), Node("c1"))


def default_partitions():
    return {"gpu": "Nodes=n[1-2]", "mig": "Nodes=m1", "cpu": "Nodes=c1"}


@dataclass(frozen=True)
class Site:
    nodes: Sequence[Node] = field(default_factory=default_nodes)
    # Each name with the rest of its line in slurm.conf. The first is the default partition.
    partitions: Mapping[str, str] = field(default_factory=default_partitions)
    cluster: str = "lab"
    # Further lines. One that names a setting of the lab's own replaces it.
    slurm_conf: Sequence[str] = ()
    slurmdbd_conf: Sequence[str] = ()
    cgroup_conf: Sequence[str] = ()  # For a guest only: the lab leaves the machine's cgroups alone.
    plugstack_conf: Sequence[str] = ()  # In force once gpueff is set up.
    sacctmgr: Sequence[str] = ()  # Commands such as "add qos scavenger".
    configless: bool = False
    several_hosts: bool = False  # gpueff's cluster layout instead of its one-machine default.
    neighbours: Sequence["Site"] = ()  # Other clusters on the same slurmdbd, for -M.
    settings: Mapping[str, Mapping] = field(default_factory=dict)  # The first gpueff.toml.
    service_account: bool = True  # The user gpueff exists, and is an Operator in Slurm.
    install: bool = True  # Put the gpueff command on PATH.
    installer: Callable = snapshot  # Does that, given the lab.
    setup: bool = True  # Run `gpueff setup`.
    hooks: bool = True  # Add the lines that it prints to slurm.conf.

    @property
    def controller(self):
        """The host of slurmctld."""
        return "admin" if self.cluster == "lab" else f"{self.cluster}-admin"
