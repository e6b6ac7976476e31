"""Settings for recording and collecting. etc/gpueff.toml explains each."""

from dataclasses import dataclass, field
from typing import Literal

from gpueff.base.validation import ShapeError

DEFAULT_SLURM_CONF = "/etc/slurm/slurm.conf"


@dataclass
class Paths:
    """Loading makes each absolute; an empty one gets its place in the state directory."""

    local_dir: str = ""
    shared_dir: str = ""
    database: str = ""


@dataclass
class Service:
    account: str = "gpueff"
    collector_account: str = ""
    access: Literal["auto", "open", "closed"] = "auto"

    @property
    def group_reads(self) -> bool:
        """Whether the shared directory's group reads, as a collector with its own account must."""
        return bool(self.collector_account)


@dataclass
class Slurm:
    bin_dir: str = ""
    conf: str = ""
    timeout_s: float = 30.0
    backend: Literal["auto", "commands", "pyslurm"] = "auto"


@dataclass
class Hooks:
    """`gpueff setup` writes these into the stubs, which read no configuration."""

    deadline_s: float = 5.0
    prolog: str = ""
    epilog: str = ""
    task_epilog: str = ""
    mailprog: str = ""

    def __post_init__(self) -> None:
        if self.deadline_s < 2:
            raise ShapeError("needs a deadline_s of at least 2")


@dataclass
class Recorder:
    interval_s: float = 5.0
    live_interval_s: float = 300.0
    job_check_s: float = 60.0
    partitions: list[str] = field(default_factory=list)
    whole_node_partitions: list[str] = field(default_factory=list)
    # Host list: the device at each of Slurm's positions, as a UUID or as /dev/nvidiaN.
    gpu_order: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The driver's ring of samples spans 12 s.
        if not 0.1 <= self.interval_s <= 10:
            raise ShapeError("needs an interval_s between 0.1 and 10")

    def covers(self, partition: str | None) -> bool:
        return not self.partitions or partition in self.partitions

    def records_job(self, partition: str | None, has_gpus: bool) -> bool:
        return self.covers(partition) and (has_gpus or partition in self.whole_node_partitions)


@dataclass
class Shipper:
    retry_s: float = 120.0
    max_outbox_mib: float = 100.0


@dataclass
class Collector:
    node_wait_s: float = 900.0
    site_interval_s: float = 600.0
    archive_days: float = 90.0
    account_days: float = 400.0
    timeline_days: float = 0.0  # 0 keeps them for ever.


@dataclass
class Comment:
    format: Literal["text", "js1", "off", "auto"] = "auto"


@dataclass
class Summary:
    enabled: bool = True
