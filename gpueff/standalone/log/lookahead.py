"""Samples in order, with a look at those that follow."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from gpueff.standalone.log.samples import Sample

_MAX_ROWS = 2000


class Lookahead:
    def __init__(self, samples: Iterator[Sample]) -> None:
        self._samples = samples
        self._waiting: deque[Sample] = deque()

    def __iter__(self) -> Iterator[Sample]:
        for sample in self._samples:
            yield sample
            while self._waiting:
                yield self._waiting.popleft()

    def following(self) -> Iterator[Sample]:
        """The samples after the present one, up to a limit. They are read only as needed."""
        yield from self._waiting
        for sample in islice(self._samples, _MAX_ROWS - len(self._waiting)):
            self._waiting.append(sample)
            yield sample
