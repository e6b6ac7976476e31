"""A seeded corpus of runs that an expert would pass. None may get a finding."""

import random
from dataclasses import replace
from typing import NamedTuple

import pytest

from tests.gpueff.advice.sites import SLICES, codes, verdict_at
from tests.rigs.builders import make_gpu, make_run

SEEDS = [*range(12), 35]  # At 35, small steps and jitter look much like a leak.
POLLS = 400  # Per run, so that a long one costs no more than a short one.


class Card(NamedTuple):
    name: str
    mem_mib: int
    limit_w: int
    ready_w: int  # With a process, but no kernel.
    full_w: int  # In ordinary training, which stays far below a large board's limit.


CARDS = [
    Card("NVIDIA A100-SXM4-80GB", 81920, 400, 85, 330),
    Card("NVIDIA A100-PCIE-40GB", 40960, 250, 58, 235),
    Card("NVIDIA H100 80GB HBM3", 81559, 700, 117, 520),
    Card("NVIDIA H200", 143771, 700, 120, 540),
    Card("Tesla V100-SXM2-32GB", 32768, 300, 55, 250),
    Card("NVIDIA A40", 46068, 300, 81, 280),
    Card("NVIDIA L40S", 46068, 350, 85, 310),
    Card("Tesla T4", 15360, 70, 27, 68),
]


class Moment(NamedTuple):
    util_pct: float
    memory: float  # Its share of the card's.
    effort: float = 1.0  # Of full power, while busy.


# Each kind takes the random numbers, the run's length and its number of GPUs. It gives a function
# from a time and a GPU's rank to a Moment.


def warm_up(rng, length_s, _count):
    """Loads, compiles, and then trains while the allocator settles."""
    loading_s, compiling_s = (min(rng.uniform(30, 300), length_s / 12) for _ in range(2))
    memory, settled_s = rng.uniform(0.5, 0.93), loading_s + compiling_s + length_s / 10

    def at(time_s, _rank):
        if time_s < loading_s:
            return Moment(0, 0.2 * time_s / loading_s)
        if time_s < loading_s + compiling_s:
            return Moment(rng.choice([0, 0, 8, 40]), 0.25, 0.4)
        return Moment(95, memory * min(1, 0.7 + 0.3 * time_s / settled_s))

    return at


def validation(rng, length_s, _count):
    """Each epoch ends with a lighter pass, the first of which takes more memory."""
    epoch_s, share = length_s / rng.randint(2, 30), rng.uniform(0.05, 0.15)
    util_pct, memory = rng.uniform(25, 60), rng.uniform(0.5, 0.85)

    def at(time_s, _rank):
        held = memory + (0.06 if time_s > epoch_s * (1 - share) else 0)
        validates = time_s % epoch_s > epoch_s * (1 - share)
        return Moment(util_pct, held, 0.6) if validates else Moment(93, held)

    return at


def checkpoints(rng, length_s, _count):
    """Rank 0 writes, and the others idle or spin at a barrier."""
    every_s = min(rng.uniform(900, 3600), length_s / 2)
    pause_s, spins = every_s * rng.uniform(0.02, 0.08), rng.choice([True, False])
    memory = rng.uniform(0.55, 0.97)

    def at(time_s, rank):
        if time_s % every_s < every_s - pause_s:
            return Moment(97, memory)
        return Moment(100, memory, 0.05) if spins and rank else Moment(0, memory)

    return at


def pipeline(rng, _length_s, count):
    """Stages differ in their work, and the first holds the most activations."""
    stages = [(rng.uniform(66, 88), rng.uniform(0.75, 1)) for _ in range(count)]

    def at(_time_s, rank):
        util_pct, effort = stages[rank]
        return Moment(util_pct + rng.uniform(-12, 12), 0.9 - 0.35 * rank / count, effort)

    return at


def spinning_pipeline(rng, _length_s, count):
    """Stages wait for each other inside NCCL, so only power shows their bubbles."""
    efforts = [rng.uniform(0.5, 0.9) for _ in range(count)]
    return lambda _time_s, rank: Moment(99, 0.85, efforts[rank] * rng.uniform(0.7, 1.1))


def decoding(rng, _length_s, _count):
    """Bound by memory bandwidth: always busy, at about half the power of training."""
    effort = rng.uniform(0.45, 0.65)
    return lambda _time_s, _rank: Moment(rng.uniform(88, 99), 0.905, effort)


def filling_cache(rng, length_s, _count):
    full_s, memory = length_s * rng.uniform(0.1, 0.7), rng.uniform(0.8, 0.985)
    return lambda time_s, _rank: Moment(92, 0.3 + (memory - 0.3) * min(1, time_s / full_s), 0.8)


def longer_sequences(rng, length_s, _count):
    """A caching allocator takes more at each new longest batch, ever more rarely."""
    steps_s = [length_s * rng.random() ** 4 for _ in range(8)]

    def at(time_s, _rank):
        return Moment(90, 0.8 - 0.2 * 0.6 ** sum(time_s > each for each in steps_s))

    return at


def final_evaluation(rng, length_s, _count):
    """Ends with a short test on rank 0, which needs more memory, and with saving the model."""
    last_s = length_s - min(rng.uniform(60, 600), length_s / 15)

    def at(time_s, rank):
        if time_s < last_s:
            return Moment(96, 0.6)
        is_testing = rank == 0 and time_s < (last_s + length_s) / 2
        return Moment(70 if is_testing else 0, 0.6 if rank else 0.75, 0.7)

    return at


def sweep(rng, length_s, _count):
    """Trains one model after another, and frees the memory in between."""
    trials = rng.randint(3, 8)
    trial_s, sizes = length_s / trials, [rng.uniform(0.45, 0.9) for _ in range(trials)]

    def at(time_s, _rank):
        if time_s % trial_s < min(60, trial_s / 20):
            return Moment(0, 0.01)
        return Moment(91, sizes[int(time_s / trial_s)])

    return at


def simulation(rng, _length_s, _count):
    """Molecular dynamics: it fills the SMs, with little memory and no tensor cores."""
    util_pct = rng.uniform(82, 96)
    return lambda _time_s, _rank: Moment(util_pct, 0.04, 0.85)


KINDS = [
    warm_up,
    validation,
    checkpoints,
    pipeline,
    spinning_pipeline,
    decoding,
    filling_cache,
    longer_sequences,
    final_evaluation,
    sweep,
    simulation,
]


def sound_run(kind, seed):
    rng = random.Random(f"{kind.__name__} {seed}")
    card, count = rng.choice(CARDS), rng.choice([1, 1, 2, 4, 8])
    length_s = rng.choice([1200, 3600, 4 * 3600, 12 * 3600, 48 * 3600])
    at, has_gpm = kind(rng, length_s, count), "NVIDIA H" in card.name and rng.random() < 0.7
    gpus = []
    for rank in range(count):
        moments = [at(length_s * poll / POLLS, rank) for poll in range(POLLS)]
        gpu = metered(rng, card, rank, moments, length_s / POLLS)
        if has_gpm:
            sm_pct = sum(each.util_pct * each.effort for each in moments) / POLLS * 0.8
            tensor_pct = 0 if kind is simulation else sm_pct * (0.1 if kind is decoding else 0.5)
            dram_pct = sm_pct * (1.6 if kind is decoding else 0.4)
            gpu = replace(gpu, sm_pct=sm_pct, tensor_pct=tensor_pct, dram_pct=dram_pct)
        gpus.append(gpu)
    # One spinning thread per GPU, and perhaps a few loaders, within the GPUs' share of the node.
    cpus = rng.choice([1, 4, 8]) * min(count, 4)
    cpus_used = min(0.99 * cpus, count * rng.uniform(1, 3))
    host = {"cpus": cpus, "cpu_time_s": cpus_used * length_s, "ram_used_mib": 20000.0}
    return make_run(*gpus, **host)


def metered(rng, card, rank, moments, poll_s):
    """The record of one GPU, with noise. Chips of one model differ in power by some percent."""
    chip, phases = rng.uniform(0.93, 1.05), []
    for util_pct, memory, effort in moments:
        noisy_pct = round(min(100, max(1, rng.gauss(util_pct, 3)))) if util_pct else 0
        power_w = card.ready_w + (card.full_w - card.ready_w) * effort * noisy_pct / 100
        power_w = min(card.limit_w, power_w * chip * rng.gauss(1, 0.04))
        phases.append((poll_s, noisy_pct, int(card.mem_mib * memory) + rng.randint(0, 20), power_w))
    device = {"name": card.name, "mem_total_mib": card.mem_mib, "power_limit_w": card.limit_w}
    return make_gpu(*phases, uuid=f"GPU-{rank}", index=rank, **device)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sound_run_gets_no_finding(kind):
    found = {seed: codes(verdict_at(SLICES, sound_run(kind, seed))) for seed in SEEDS}
    assert {seed: each for seed, each in found.items() if each} == {}
