"""Finds the stretches inside a run's work in which all of its GPUs were idle."""

import math
from functools import reduce
from itertools import combinations, pairwise
from statistics import median
from typing import NamedTuple

from gpueff.advice.timelines import Stretch, runs_of, work_of
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.record import MAX_SPANS, Usage
from gpueff.settings.advice import Advice

# Shares of min_idle_s. By default a stall lasts a minute, and a burst under five.
_SHORTEST_STALL = 1 / 15
_LONGEST_BURST = 1 / 3
# A log samples moments, so a few readings of 0% in a row may be chance, unless they come regularly.
_FEWEST_POLLS, _CHANCE_POLLS, _CERTAIN_POLLS = 1.5, 6, 20
_LONGEST_PAUSE = 3  # Times the brief work between regular stalls. More is a job on a timer.
_ALIKE = 0.15
_MOST = 0.75
_NEARLY_ALL = 0.9
_FEWEST_FOR_RHYTHM = 3
_QUIET_SHARE = 0.03  # Of the busiest bucket: a stray kernel does not end a stall.
_CLEAR_PCT = 10  # Below it, a bucket rounded to 0% may hold the job's usual work.


class Stalls(NamedTuple):
    number: int = 0
    idle_s: float = 0.0
    typical_s: float = 0.0
    longest: Stretch = Stretch(0, 0)
    period_s: float | None = None  # None unless they come regularly.
    is_estimate: bool = False  # Of the number.


def find_stalls(gpus: list[HeldGpu], advice: Advice) -> Stalls:
    """The stalls of the working GPUs. The pauses between a server's bursts are none."""
    origin = min(gpu.start for gpu in gpus)
    work = work_of(gpus, origin)
    poll_s = max(gpu.record.poll_s for gpu in gpus)
    shortest_s = max(_SHORTEST_STALL * advice.min_idle_s, _FEWEST_POLLS * poll_s)
    shared = reduce(_overlaps, (_idle(gpu, origin, shortest_s) for gpu in gpus))
    inside = [each for each in shared if work.start_s < each.start_s and each.end_s < work.end_s]
    stalls = _summary([each for each in inside if each.length_s >= shortest_s])
    if all(with_unlisted := [_with_unlisted(gpu.usage, shortest_s) for gpu in gpus]):
        least = min(filter(None, with_unlisted), key=lambda each: each.idle_s)
        stalls = max(stalls, least, key=lambda each: each.idle_s)
    busy_s = max(gpu.usage.busy_s for gpu in gpus)
    # Where an older record has lost most of the pauses, they may have been a server's.
    is_known = not all(
        gpu.usage.lacks_spans and stalls.idle_s < _NEARLY_ALL * _most_idle_s(gpu.usage)
        for gpu in gpus
    )
    if is_known and not _is_bursty(stalls, work, busy_s, poll_s, advice):
        is_estimate = any(gpu.usage.lacks_spans and gpu.usage.stall_count is None for gpu in gpus)
        return stalls._replace(is_estimate=is_estimate and stalls.number > MAX_SPANS)
    # Work that comes in bursts can still stop for long, if it is not simply low in use.
    long_s = max(advice.min_idle_s, _CERTAIN_POLLS * poll_s)
    stalls = _summary([each for each in inside if each.length_s >= long_s])
    is_low = 100 * busy_s < advice.low_use_pct * (work.length_s - stalls.idle_s)
    return Stalls() if is_low or _is_bursty(stalls, work, busy_s, poll_s, advice) else stalls


def _is_bursty(stalls: Stalls, work: Stretch, busy_s: float, poll_s: float, advice: Advice) -> bool:
    pieces = stalls.number + 1
    if busy_s / pieces < _SHORTEST_STALL * advice.min_idle_s:
        return True
    piece_s = (work.length_s - stalls.idle_s) / pieces
    is_brief = piece_s < _LONGEST_BURST * advice.min_idle_s
    may_be_chance = min(piece_s, stalls.typical_s) < _CHANCE_POLLS * poll_s
    return (is_brief or may_be_chance) and not (
        stalls.period_s and stalls.typical_s < _LONGEST_PAUSE * piece_s
    )


def _summary(stalls: list[Stretch]) -> Stalls:
    if not stalls:
        return Stalls()
    lengths = [each.length_s for each in stalls]
    periods = [later.start_s - earlier.start_s for earlier, later in pairwise(stalls)]
    is_regular = len(stalls) >= _FEWEST_FOR_RHYTHM and _are_alike(periods)
    longest = max(stalls, key=lambda each: each.length_s)
    period_s = median(periods) if is_regular else None
    return Stalls(len(stalls), sum(lengths), median(lengths), longest, period_s)


def _are_alike(values: list[float]) -> bool:
    middle = median(values)
    return sum(abs(each - middle) <= _ALIKE * middle for each in values) >= _MOST * len(values)


def _idle(gpu: HeldGpu, origin: float, shortest_s: float) -> list[Stretch]:
    """One GPU's idle stretches: those on record, and those that only its timeline shows."""
    usage = gpu.usage
    exact = [Stretch(span.start_s, span.start_s + span.length_s) for span in usage.idle_spans]
    # What a full list has dropped is no longer than what it has kept.
    longest_s = min(each.length_s for each in exact) if exact and usage.lacks_spans else math.inf
    for seen in _idle_in_timeline(usage):
        is_listed = sum(each.length_s for each in _overlaps(exact, [seen])) >= _MOST * seen.length_s
        if shortest_s <= seen.length_s <= (1 + _ALIKE) * longest_s and not is_listed:
            apart = [each for each in exact if not _overlaps([each], [seen])]
            exact = sorted([*apart, seen])
    offset_s = gpu.start - origin
    return [Stretch(each.start_s + offset_s, each.end_s + offset_s) for each in exact]


def _idle_in_timeline(usage: Usage) -> list[Stretch]:
    percents, bucket_s = usage.timeline.util_pct, usage.timeline.bucket_s
    if max(filter(None, percents), default=0) < _CLEAR_PCT or not usage.busy_s:
        return []
    quiet_pct = _QUIET_SHARE * max(filter(None, percents))
    level_pct = 100 * usage.busy_squared_s / usage.busy_s  # How busy it is while it works.

    def idle_part(index: int) -> float:
        pct = percents[index] if 0 <= index < len(percents) else None
        return max(0.0, 1 - pct / level_pct) if pct is not None and level_pct else 0.0

    stretches: list[Stretch] = []
    for run in runs_of(pct is not None and pct <= quiet_pct for pct in percents):
        start_s = (run.start - idle_part(run.start - 1)) * bucket_s
        end_s = (run.stop + idle_part(run.stop)) * bucket_s
        # A bucket between two stalls has given its idle part to the first.
        if stretches and start_s < stretches[-1].end_s + bucket_s * (1 - idle_part(run.start - 1)):
            start_s = run.start * bucket_s
        stretches.append(Stretch(start_s, end_s))
    return stretches


def _overlaps(some: list[Stretch], others: list[Stretch]) -> list[Stretch]:
    """The time that is in both. Each list is in order."""
    shared, here, there = [], 0, 0
    while here < len(some) and there < len(others):
        one, other = some[here], others[there]
        both = Stretch(max(one.start_s, other.start_s), min(one.end_s, other.end_s))
        if both.length_s > 0:
            shared.append(both)
        if one.end_s < other.end_s:
            here += 1
        else:
            there += 1
    return shared


def _with_unlisted(usage: Usage, shortest_s: float) -> Stalls | None:
    """All of a GPU's stalls, where it had more than its record lists and they are long enough."""
    listed = [Stretch(span.start_s, span.start_s + span.length_s) for span in usage.stalls]
    if not (listed and usage.lacks_spans):
        return None
    stalls, period_s = _summary(listed), _rhythm_s(listed)
    if usage.stall_count is not None:
        count, idle_s = usage.stall_count, usage.stall_s
    elif (
        period_s and min(each.length_s for each in listed) >= (1 - _ALIKE) * stalls.longest.length_s
    ):
        # The rhythm is taken to go on, as far as the run's idle time allows.
        count = min(
            round(usage.working_s / period_s), round(_most_idle_s(usage) / stalls.typical_s)
        )
        idle_s = count * stalls.typical_s
    else:
        return None
    if count <= len(listed) or (idle_s - stalls.idle_s) / (count - len(listed)) < shortest_s:
        return None
    return Stalls(count, idle_s, idle_s / count, stalls.longest, period_s)


def _most_idle_s(usage: Usage) -> float:
    """The idle time inside the work, if the GPU was evenly busy in the rest. Otherwise more."""
    active_s = usage.busy_s**2 / usage.busy_squared_s if usage.busy_squared_s else 0.0
    return usage.working_s - active_s


def _rhythm_s(listed: list[Stretch]) -> float | None:
    """The period of stalls of which some are missing from the list; None if they have none."""
    steps = sorted(later.start_s - earlier.start_s for earlier, later in pairwise(listed))
    steps = steps[: (len(steps) + 1) // 2]  # Over the long ones, a rhythm drifts.
    if len(steps) < _FEWEST_FOR_RHYTHM:
        return None
    longest_s = max(each.length_s for each in listed)
    differences = [abs(one - other) for one, other in combinations(steps[:MAX_SPANS], 2)]
    period_s = min(steps + [each for each in differences if each > longest_s])
    beats = [step / period_s for step in steps]
    on_beat = sum(abs(beat - round(beat)) <= _ALIKE for beat in beats)
    return sum(steps) / sum(map(round, beats)) if on_beat > _MOST * len(beats) else None
