"""What a workload's other runs need. A change to the request must leave room for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpueff.advice.load import Load
from gpueff.inventory.hardware import Hardware
from gpueff.model.history import GivenAdvice
from gpueff.settings.advice import Advice

_SAME_MEMORY = 1.1  # Boards of one size differ by less.


@dataclass(frozen=True)
class Needs:
    """Each figure is the most of any run. The defaults stand for no other runs."""

    mem_peak_mib: int = 0
    too_small_mib: int = 0  # A GPU of this size ran out of memory.
    loads: Sequence[Load] = ()
    longest_s: float = 0
    timed_out: bool = False  # So the time that the work takes is unknown.
    working_gpus: int = 0
    working_nodes: int = 0
    cpus_used: float = 0
    ram_used_mib: float = 0
    withdrawn: Sequence[GivenAdvice] = ()

    def fit(self, gpu: Hardware, advice: Advice) -> bool:
        """Whether they all would do on one such GPU, apart from its speed."""
        has_room = self.mem_peak_mib * (1 + advice.headroom_pct / 100) <= (gpu.usable_mib or 0)
        is_larger = (gpu.mem_mib or 0) >= _SAME_MEMORY * self.too_small_mib
        return has_room and is_larger and not self.timed_out and self.working_gpus <= 1

    @property
    def was_hurt_by_move(self) -> bool:
        """Whether a smaller GPU has hurt. The estimates for the others are then no better."""
        return any(each.gpu for each in self.withdrawn)

    def has_withdrawn(self, code: str) -> bool:
        """Whether that finding's change has hurt, where it came without a move to another GPU."""
        return any(code in each.codes and not each.gpu for each in self.withdrawn)
