"""Whether two sets of readings can be of one GPU."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass

from gpueff.standalone.log.samples import Sample

_MAX_BUCKETS = 128
_UNLIKE_PCT = 25
_CONTEXT_MIB = 256  # Differences below a CUDA context's size mean nothing.


@dataclass(slots=True)
class Level:
    """Sums of readings. One that the log lacks is 0 on both sides of a comparison."""

    count: float = 0
    util_pct: float = 0
    mem_mib: float = 0

    @classmethod
    def of(cls, samples: Iterable[Sample]) -> "Level":
        level = cls()
        for sample in samples:
            level.add(1, sample.util_pct or 0, sample.mem_mib or 0)
        return level

    def add(self, count: float, util_pct: float, mem_mib: float) -> None:
        self.count += count
        self.util_pct += util_pct
        self.mem_mib += mem_mib

    def is_unlike(self, other: "Level") -> bool:
        util_apart_pct = abs(self.util_pct / self.count - other.util_pct / other.count)
        return util_apart_pct > _UNLIKE_PCT or is_unlike_memory(
            self.mem_mib / self.count, other.mem_mib / other.count
        )


def is_unlike_memory(one_mib: float, other_mib: float) -> bool:
    return abs(one_mib - other_mib) > _CONTEXT_MIB + max(one_mib, other_mib) * _UNLIKE_PCT / 100


class History:
    """A GPU's readings so far, in buckets that are merged in pairs as the log grows."""

    def __init__(self) -> None:
        self._starts_s: list[float] = []
        self._levels: list[Level] = []
        self._bucket_rows = 1

    def add(self, sample: Sample) -> None:
        levels = self._levels
        if not levels or levels[-1].count >= self._bucket_rows:
            if len(levels) == _MAX_BUCKETS:
                self._merge()
            self._starts_s.append(sample.at_s)
            levels.append(Level())
        levels[-1].add(1, sample.util_pct or 0, sample.mem_mib or 0)

    def _merge(self) -> None:
        for kept, merged in zip(self._levels[::2], self._levels[1::2], strict=True):
            kept.add(merged.count, merged.util_pct, merged.mem_mib)
        del self._levels[1::2], self._starts_s[1::2]
        self._bucket_rows *= 2

    def contradicts(self, samples: list[Sample]) -> bool:
        """Whether those readings are unlike what it holds for the same times."""
        held = Level()
        for sample in samples:
            level = self._levels[max(0, bisect_right(self._starts_s, sample.at_s) - 1)]
            held.add(1, level.util_pct / level.count, level.mem_mib / level.count)
        return held.is_unlike(Level.of(samples))
