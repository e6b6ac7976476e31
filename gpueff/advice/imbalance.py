"""Finds the one GPU or node that worked far less or more than the others."""

import math
from statistics import fmean, pvariance
from typing import NamedTuple

from gpueff.advice.timelines import Place, places
from gpueff.model.held_gpu import HeldGpu
from gpueff.settings.advice import Advice

_LEAST_GAP_PCT = 25
# The others must be alike: their spread is at most this share of the gap. A pipeline's are not.
_SPREAD = 0.35
_PAIR = 1.5  # Two GPUs show no norm, so their ratio must be this much larger.
_CHANCE = 4  # Standard errors. A slow log's few readings set GPUs apart by chance.


class Imbalance(NamedTuple):
    odd: Place
    odd_pct: float
    others_pct: float


def find_imbalance(working: list[HeldGpu], gpus: list[HeldGpu], advice: Advice) -> Imbalance | None:
    """The odd one among the working GPUs, or among their nodes."""
    ranked = sorted(working, key=_use_pct)
    for odd in (ranked[0], ranked[-1]):
        node = [gpu for gpu in ranked if gpu.node == odd.node]
        for group in ([odd], node):
            is_low = odd is ranked[0]
            others = ranked[len(group) :] if is_low else ranked[: -len(group)]
            is_apart = len(group) == 1 or all(gpu.node != odd.node for gpu in others)
            if others and is_apart and _stands_out(group, others, advice):
                place = places(group, gpus)[0] if len(group) == 1 else Place(odd.node, None)
                return Imbalance(place, fmean(map(_use_pct, group)), fmean(map(_use_pct, others)))
    return None


def _stands_out(group: list[HeldGpu], others: list[HeldGpu], advice: Advice) -> bool:
    odd, rest = [_use_pct(gpu) for gpu in group], [_use_pct(gpu) for gpu in others]
    low_pct, high_pct = sorted((fmean(odd), fmean(rest)))
    ratio = advice.uneven_ratio * (_PAIR if len(rest) == 1 else 1)
    gap_pct, spread_pct = high_pct - low_pct, max(max(odd) - min(odd), max(rest) - min(rest))
    is_far = high_pct >= ratio * low_pct and gap_pct >= _LEAST_GAP_PCT
    error_pct = math.hypot(_error_pct(group), _error_pct(others))
    return is_far and spread_pct <= _SPREAD * gap_pct and gap_pct > _CHANCE * error_pct


def _error_pct(gpus: list[HeldGpu]) -> float:
    """The standard error of the GPUs' mean in a log; 0 for a record, which misses nothing."""
    variance = 0.0
    for gpu in gpus:
        read = [pct for pct in gpu.usage.timeline.util_pct if pct is not None]
        if gpu.record.poll_s and read:
            variance += pvariance(read) * gpu.record.poll_s / gpu.usage.covered_s
    return math.sqrt(variance) / len(gpus)


def _use_pct(gpu: HeldGpu) -> float:
    return gpu.usage.util_pct or 0
