"""Settings for costs and for the site's metrics."""

from dataclasses import dataclass, field


@dataclass
class PartitionPrices:
    gpu_hour: float | None = None
    gpu_types: dict[str, float] = field(default_factory=dict)


@dataclass
class Cost:
    """Prices are for an hour of a GPU. Without any, and without a factor, none of it is shown."""

    currency: str = "USD"
    gpu_hour: float | None = None
    gpu_types: dict[str, float] = field(default_factory=dict)
    partitions: dict[str, PartitionPrices] = field(default_factory=dict)
    co2_g_per_kwh: float | None = None


@dataclass
class Metrics:
    file: str = ""
    interval_s: float = 900.0
    window_s: float = 86400.0
    by_account: bool = False
