"""Finds several nodes' rows in turn under one GPU's name: under srun each node has a GPU 0."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice, pairwise

from gpueff.standalone.log.likeness import Level, is_unlike_memory
from gpueff.standalone.log.polls import (
    HEAD_ROWS,
    MOST_PER_POLL,
    bursts_in,
    resolution_s,
    steps_between,
)
from gpueff.standalone.log.samples import MixedNodesError, Notes, Sample

_MIN_TURNS = 5
_MIN_ROWS = 40  # In fewer, odd and even rows differ by chance.
_REGULAR_SHARE = 0.8


def unmixed(
    samples: Iterator[Sample], gpu_count: int | None, is_dmon: bool, notes: Notes
) -> Iterator[Sample]:
    """The same samples. Raises where one GPU's are clearly those of several."""
    head = list(islice(samples, HEAD_ROWS))
    by_gpu: dict[tuple[str | None, str | None], list[Sample]] = defaultdict(list)
    for sample in head:
        by_gpu[sample.host, sample.gpu].append(sample)
    most = 1
    for rows in by_gpu.values() if gpu_count != len(by_gpu) else ():
        if rows[0].uuid or rows[0].serial:
            continue
        writers = _writers(rows, is_dmon)
        # A script may print a header of its own, so a second one is only a hint.
        suspected = notes.headers_in_a_row if writers == 1 and len(rows) >= _MIN_ROWS else writers
        if _memory_takes_turns(rows) or (suspected > 1 and _are_unlike(rows, suspected)):
            raise MixedNodesError(rows[0].line)
        most = max(most, writers)
    if most > 1:
        notes.assumptions.append(
            f"each poll lists the same GPU {most} times, with like readings; if several nodes "
            "wrote this log, they count as one: log with `srun -l`, or a file for each node"
        )
    return chain(head, samples)


def _writers(rows: Sequence[Sample], is_dmon: bool) -> int:
    """How many loggers wrote these rows, as far as their times tell."""
    steps_s, finest_s = steps_between(rows), resolution_s(rows)
    if is_dmon and finest_s == 1:  # dmon polls once a second at most.
        per_second = Counter(Counter(row.at_s for row in rows).values()).most_common(1)[0][0]
        if per_second > 1:
            return per_second
    burst_size, _ = bursts_in(steps_s, finest_s)
    return burst_size or _beats(steps_s, finest_s) or 1


def _beats(steps_s: list[float], finest_s: float) -> int | None:
    """The length of a pattern of short and long steps, which loggers of one interval make."""
    for count in _counts(len(steps_s)):
        turns = [steps_s[at : at + count] for at in range(len(steps_s) - count)]
        regular = sum(
            math.isclose(turn[0], next_turn[-1], abs_tol=max(finest_s, 0.02 * sum(turn)))
            and min(turn) < 0.4 * max(turn) / (count - 1)
            and max(turn) - min(turn) > 1.5 * finest_s
            for turn, next_turn in pairwise(turns)
        )
        if regular > _REGULAR_SHARE * len(turns):
            return count
    return None


def _counts(rows: int) -> range:
    return range(2, min(MOST_PER_POLL, rows // _MIN_TURNS) + 1)


def _memory_changes(rows: Sequence[Sample], lag: int) -> float:
    """The share of rows whose memory is unlike that of the row `lag` before."""
    pairs = list(zip(rows, rows[lag:], strict=False))
    return sum(is_unlike_memory(a.mem_mib or 0, b.mem_mib or 0) for a, b in pairs) / len(pairs)


def _memory_takes_turns(rows: Sequence[Sample]) -> bool:
    """Whether memory changes in step with the rows, as no one program's does."""
    counts = _counts(len(rows))
    changes = _memory_changes(rows, 1) if counts else 0
    return any(
        changes > 1.5 / count and _memory_changes(rows, count) < changes / 10 for count in counts
    )


def _are_unlike(rows: Sequence[Sample], writers: int) -> bool:
    if len(rows) < 2 * writers:
        return False
    levels = [Level.of(rows[turn::writers]) for turn in range(writers)]
    # Nodes that poll at the same moment come in any order.
    return _memory_changes(rows, 1) > 1 / writers or any(
        one.is_unlike(other) for one, other in combinations(levels, 2)
    )
