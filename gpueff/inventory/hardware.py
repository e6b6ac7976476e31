"""What one GPU or MIG slice is, as far as it is known."""

from dataclasses import dataclass

# A 48 GB card shows 46068 MiB with ECC on, and a 1g.18gb slice 16384.
_USABLE_OF_NOMINAL = 0.88


@dataclass(frozen=True)
class Hardware:
    """A figure that is unknown is None."""

    model: str | None = None  # "A100"; a slice has its card's.
    card: str | None = None  # "A100 80GB": with its size where the model has several.
    profile: str | None = None  # "1g.10gb"
    mem_mib: int | None = None
    mem_source: str | None = None  # configuration, recorder, catalog or nominal
    compute_capability: float | None = None
    fp32_tflops: float | None = None  # A slice has its share of each speed.
    tensor_tflops: float | None = None
    bandwidth_gb_s: float | None = None
    power_limit_w: float | None = None  # A slice has no power of its own.
    idle_w: float | None = None
    fast_fp64: bool = False
    card_share: float = 1.0
    cpu: str | None = None  # The architecture of the CPU that it is built with.
    is_unnamed_slice: bool = False  # One without a profile, whose `card` is such as "A100 slice".

    @property
    def whole_card(self) -> str | None:
        """The label of the card that this is, or is a slice of."""
        return self.model if self.is_unnamed_slice else self.card

    @property
    def label(self) -> str:
        """Such as "A100 80GB" or "A100 80GB 1g.10gb slice"."""
        if self.profile:
            return f"{self.card or 'MIG'} {self.profile} slice"
        return self.card or "GPU"

    @property
    def usable_mib(self) -> int | None:
        if self.mem_mib and self.mem_source == "nominal":
            return int(self.mem_mib * _USABLE_OF_NOMINAL)
        return self.mem_mib

    def power_share(self, draw_w: float | None) -> float | None:
        """Where a draw lies between idle power (0) and the limit (1)."""
        if not (draw_w and self.idle_w and self.power_limit_w and self.idle_w < self.power_limit_w):
            return None
        return min(1.0, max(0.0, (draw_w - self.idle_w) / (self.power_limit_w - self.idle_w)))

    @property
    def size(self) -> float | None:
        """Memory times bandwidth, by which GPUs are ranked; None unless it can be compared."""
        if self.mem_mib and self.bandwidth_gb_s and self.fp32_tflops and self.compute_capability:
            return self.mem_mib * self.bandwidth_gb_s
        return None
