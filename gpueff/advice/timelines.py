"""What the readers of timelines share: stretches of time, and the names of GPUs."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from gpueff.model.held_gpu import HeldGpu


class Stretch(NamedTuple):
    start_s: float
    end_s: float

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


class Place(NamedTuple):
    node: str  # Empty in a log of one host.
    number: int | None  # None for all of the node's GPUs.


def runs_of(flags: Iterable[bool]) -> list[range]:
    """The indexes of each unbroken row of true flags."""
    runs, first = [], 0
    for flag, row in groupby(flags):
        count = len(list(row))
        if flag:
            runs.append(range(first, first + count))
        first += count
    return runs


def work_of(gpus: list[HeldGpu], origin: float) -> Stretch:
    """From the first activity on any GPU to the last, in seconds since the epoch time `origin`."""
    phases = [(gpu.start - origin, gpu.usage.working) for gpu in gpus if gpu.usage.working]
    return Stretch(
        min((offset_s + span.start_s for offset_s, span in phases), default=0),
        max((offset_s + span.start_s + span.length_s for offset_s, span in phases), default=0),
    )


def places(some: list[HeldGpu], gpus: list[HeldGpu]) -> list[Place]:
    """Where some of a run's GPUs are. A node stands for its GPUs if all of them are meant."""
    held, meant = Counter(gpu.node for gpu in gpus), Counter(gpu.node for gpu in some)
    whole = [node for node, count in meant.items() if 1 < count == held[node] < len(gpus)]
    single = [gpu for gpu in some if gpu.node not in whole]
    return [Place(node, None) for node in whole] + [_place(gpu, gpus) for gpu in single]


def _place(gpu: HeldGpu, gpus: list[HeldGpu]) -> Place:
    if gpu.device.index is not None:
        return Place(gpu.node, gpu.device.index)
    return Place(gpu.node, next(at for at, each in enumerate(gpus) if each is gpu))
