"""Tells the GPUs apart in a log that has no index column: each poll lists them in turn."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from statistics import median_low

from gpueff.standalone.log.samples import Notes, Sample

HEAD_ROWS = 2000
MOST_PER_POLL = 16
# How far apart the rows of one poll may lie; without persistence mode each GPU takes longer.
_ROW_STEPS_S = (0.0, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def with_gpus(samples: Iterator[Sample], count: int | None, notes: Notes) -> Iterator[Sample]:
    head = list(islice(samples, HEAD_ROWS))
    if any(sample.gpu for sample in head):
        for sample in chain(head, samples):
            if sample.gpu:
                yield sample
            else:  # A row that lacks the name which the others have belongs to nobody.
                notes.skip(sample.line)
        return
    own_rows = [sample for sample in head if sample.host == head[0].host]
    steps_s = steps_between(own_rows)
    finest_s = resolution_s(own_rows)
    timed_count, pause_s = bursts_in(steps_s, finest_s)
    if count is None:
        count = timed_count or _count_by_values(own_rows)
        if count > 1:
            notes.assumptions.append(
                f"the log has no index column; its rows were read as {count} GPUs in turn "
                "(--gpu-count says otherwise)"
            )
        elif len(steps_s) < 2 * steps_s.count(0) + 2 and len(own_rows) > 2:
            notes.assumptions.append(
                "the log has no index column, and its times do not set polls apart; "
                "it was read as one GPU (--gpu-count says otherwise)"
            )
    if count != timed_count:
        pause_s = 3 * median_low([step_s for step_s in steps_s if step_s > 0] or [math.inf])
        pause_s = max(pause_s, 3 * finest_s, 2)
    yield from _in_turn(chain(head, samples), count, pause_s)


def _in_turn(samples: Iterator[Sample], count: int, pause_s: float) -> Iterator[Sample]:
    """Numbers the samples in turn, afresh after a pause so that a lost row shifts no others."""
    last: dict[str | None, tuple[float, int]] = {}
    for sample in samples:
        at_s, position = last.get(sample.host, (-math.inf, 0))
        position = 0 if abs(sample.at_s - at_s) > pause_s else (position + 1) % count
        last[sample.host] = sample.at_s, position
        sample.index = str(position)
        yield sample


def steps_between(rows: Sequence[Sample]) -> list[float]:
    return [after.at_s - before.at_s for before, after in pairwise(rows)]


def resolution_s(rows: Sequence[Sample]) -> float:
    for resolution_ms in (60_000, 1000, 100):
        if not any(round(row.at_s * 1000) % resolution_ms for row in rows):
            return resolution_ms / 1000
    return 0.001


def bursts_in(steps_s: list[float], finest_s: float) -> tuple[int | None, float]:
    """The size of the bursts in which rows come, and a pause that only lies between bursts."""
    for limit_s in _ROW_STEPS_S:
        pauses = [at for at, step_s in enumerate(steps_s) if step_s > limit_s + 1e-6]
        if len(pauses) < (1 if limit_s <= 0.05 else 3):
            continue
        sizes = Counter(after - before for before, after in pairwise([-1, *pauses, len(steps_s)]))
        size, bursts = sizes.most_common(1)[0]
        pause_s = median_low(steps_s[at] for at in pauses)
        regular = bursts >= max(2, 0.7 * len(pauses)) and 1 < size <= MOST_PER_POLL
        if regular and pause_s > max(2 * limit_s, 1.5 * finest_s):
            return size, pause_s / 2
    return None, math.inf


def _count_by_values(rows: Sequence[Sample]) -> int:
    """How many GPUs take turns: among N GPUs, a row is most like the Nth after it."""
    if len({row.at_s for row in rows}) > 0.7 * len(rows) and _evenly_timed(rows):
        return 1
    traits = [(row.name, row.mem_total_mib, row.mem_mib, row.temperature_c) for row in rows]

    def unlikeness(lag: int) -> float:
        pairs = list(zip(traits, traits[lag:], strict=False))
        return sum(a != b for pair in pairs for a, b in zip(*pair, strict=True)) / len(pairs)

    lags = range(1, min(MOST_PER_POLL, len(rows) // 3) + 1)
    scores = {lag: unlikeness(lag) for lag in lags}
    best = min(scores.values(), default=0)
    count = next((lag for lag in lags if scores[lag] <= 1.5 * best), 1)
    # Among N GPUs, one that differs from the rest makes 2 in N neighbours unlike.
    return count if count > 1 and scores[1] - scores[count] > 1 / count else 1


def _evenly_timed(rows: Sequence[Sample]) -> bool:
    steps_s = sorted(steps_between(rows))
    return not steps_s or steps_s[len(steps_s) // 4] * 3 > steps_s[len(steps_s) * 19 // 20]
