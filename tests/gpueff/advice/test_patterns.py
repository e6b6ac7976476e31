"""Stalls, waits, uneven work and growing memory are found in timelines, and sound runs are not."""

import math
import random
from dataclasses import replace
from pathlib import Path

import pytest

from gpueff.advice.judge import judge_together
from gpueff.inventory.model import Inventory
from gpueff.reports.job.guidance import worded
from gpueff.reports.job.wording import wording_of
from gpueff.settings.advice import Advice
from gpueff.settings.load import Settings
from tests.gpueff.advice.sites import H100
from tests.rigs.builders import make_gpu, make_run

HOUR = 3600
CODES = ("stalls", "waiting", "uneven", "memory-growing")
DOCS = (Path(__file__).parents[3] / "docs/output.md").read_text()
LAB = {"min_elapsed_s": 3, "min_idle_s": 3}
SEEDS = range(6)


def found(*runs, **advice):
    """This file's findings by code, each with its evidence and its text."""
    verdict = judge_together(runs, Inventory(), Settings(advice=Advice(**advice)))
    assert all(all(wording_of(each.code).comparison(each)) for each in verdict.thresholds)
    pairs = zip(verdict.findings, worded(verdict), strict=True)
    return {
        each.code: {**each.evidence, "text": words.text}
        for each, words in pairs
        if each.code in CODES
    }


def work(seconds, pct=95, mem_mib=40000):
    return (seconds, pct, mem_mib)


def idle(seconds):
    return (seconds, 0, 40000)


def spin(seconds, watts=95):
    return (seconds, 100, 40000, watts)


def together(*lists, **job):
    return make_run(*(make_gpu(*phases, index=at) for at, phases in enumerate(lists)), **job)


def on_nodes(*nodes):
    run = together(*(phases for node in nodes for phases in node), nodes=["n1", "n2"])
    (record,) = run.records
    half = len(nodes[0])
    run.records = [
        replace(record, gpus=record.gpus[:half]),
        replace(record, node="n2", start=record.start + 0.4, gpus=record.gpus[half:]),
    ]
    return run


def as_old(run):
    """The run as a recorder stored it that kept the eight longest idle spans and no count."""
    for gpu in run.records[0].gpus:
        longest = sorted(gpu.usage.idle_spans, key=lambda span: span.length_s)[-8:]
        spans = sorted(longest, key=lambda span: span.start_s)
        gpu.usage = replace(gpu.usage, idle_spans=spans, stall_count=None, stall_s=0)
    return run


def with_memory(mib_at, seconds=8 * HOUR, pct=90, polls=200, **job):
    phases = [(seconds / polls, pct, round(mib_at(at / polls))) for at in range(1, polls + 1)]
    return together(phases, **job)


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(
    ("work_s", "idle_s", "count"),
    [(1200, 600, 23), (1200, 600, 95), (3000, 1500, 5), (240, 120, 700), (7000, 3000, 30)],
)
def test_regular_stalls_are_counted_and_timed(work_s, idle_s, count, old):
    run = together(*[[work(work_s), idle(idle_s)] * count + [work(work_s)]] * 2)
    (stalls,) = found(as_old(run) if old else run).values()
    assert stalls["stalls"] == pytest.approx(count, rel=0.05 if old else 0)
    assert stalls["idle_s"] == pytest.approx(count * idle_s, rel=0.1 if old else 0.001)
    assert stalls["period_s"] == pytest.approx(work_s + idle_s, rel=0.05)
    assert "checkpoints" in stalls["text"]


@pytest.mark.parametrize("seed", SEEDS)
def test_irregular_stalls_add_up_exactly(seed):
    rng = random.Random(seed)
    pauses = [rng.randrange(600, 7200) for _ in range(rng.randrange(1, 20))]
    phases = [work(600)]
    for pause_s in pauses:
        phases += [idle(pause_s), work(rng.randrange(400, 1700))]
    stalls = found(together(phases))["stalls"]
    assert (stalls["stalls"], stalls["idle_s"]) == (len(pauses), sum(pauses))
    assert stalls["longest_s"] == max(pauses)


def test_stray_kernels_do_not_end_a_stall():
    stalls = found(together([work(HOUR), (6 * HOUR, 1, 40000), work(HOUR)]))["stalls"]
    assert (stalls["stalls"], stalls["idle_s"]) == (1, pytest.approx(6 * HOUR, rel=0.02))


def test_a_session_is_told_to_end_before_a_break():
    run = together([work(HOUR), idle(3 * HOUR), work(HOUR)], batch=False)
    assert "Exit the session" in found(run)["stalls"]["text"]


def test_an_array_adds_up_its_stalls():
    stalled, sound = together([work(600), idle(600), work(600)]), together([work(1800)])
    assert found(*[stalled] * 9, sound)["stalls"]["stalls"] == 9
    assert not found(*[sound] * 9, stalled)


def hang(work_s, hang_s, **job):
    waits, stuck = [work(work_s), spin(hang_s)], [work(work_s), idle(hang_s)]
    return together(waits, waits, stuck, waits, **job)


@pytest.mark.parametrize(("work_h", "hang_h"), [(6, 4), (1, 9), (20, 3)])
def test_a_hang_names_the_gpu_and_the_time(work_h, hang_h):
    (wait,) = found(hang(work_h * HOUR, hang_h * HOUR)).values()
    assert (wait["odd_gpu"], wait["waiting_gpus"]) == (2, 3)
    assert (wait["start_s"], wait["ongoing_s"]) == (work_h * HOUR, hang_h * HOUR)
    assert "GPU 2 on n1" in wait["text"]


def test_a_last_checkpoint_is_no_hang_unless_the_job_never_got_past_it():
    assert not found(hang(10 * HOUR, 1800))
    assert found(hang(10 * HOUR, 1800, state="TIMEOUT"))["waiting"]["waiting_s"] == 1800
    assert "cancel" in found(hang(10 * HOUR, 1800, state="RUNNING", end=None))["waiting"]["text"]


def test_a_wait_that_is_over_is_not_ongoing():
    waits, stuck = ([work(HOUR), middle(HOUR), work(HOUR)] for middle in (spin, idle))
    assert "ongoing_s" not in found(together(waits, stuck, state="RUNNING", end=None))["waiting"]


def test_a_card_that_spins_at_more_power_needs_a_stuck_gpu_beside_it():
    heavy = (HOUR, 95, 40000, 350)
    waits = [heavy, spin(HOUR, 150)]
    assert found(together(waits, [heavy, idle(HOUR)]))["waiting"]["odd_gpu"] == 1
    assert not found(together(waits, waits))
    assert not found(together(waits, [heavy, (HOUR, 0, 0)]))


def test_short_waits_for_one_rank_add_up():
    def saving(save_s):
        waits, saves = ([work(1200), pause(save_s)] * 12 for pause in (spin, idle))
        return together(saves, waits, waits, waits, state="RUNNING", end=None)

    wait = found(saving(600))["waiting"]
    assert (wait["odd_gpu"], wait["waiting_s"]) == (0, pytest.approx(12 * 600, rel=0.1))
    assert "checkpoints" in wait["text"]
    assert "ongoing_s" not in wait
    assert not found(saving(200))


def test_a_stuck_node_is_named():
    waits, stuck = [work(HOUR), spin(HOUR)], [work(HOUR), (HOUR, 0, 0)]
    assert "node n2" in found(on_nodes([waits] * 4, [stuck] * 4))["waiting"]["text"]


def test_a_deadlock_of_all_ranks_names_none():
    wait = found(together(*[[work(HOUR), spin(HOUR)]] * 4))["waiting"]
    assert (wait["waiting_gpus"], "odd_gpu" in wait) == (4, False)


@pytest.mark.parametrize("eighth", [idle(HOUR), (HOUR, 100, 40000, 600)])
def test_the_catalog_gives_the_power_limit_that_a_log_lacks(eighth):
    device = {**H100, "power_limit_w": None}
    gpus = [make_gpu(phase, **device) for phase in [*[spin(HOUR, 145)] * 7, eighth]]
    wait = found(make_run(*gpus))["waiting"]
    assert (wait["waiting_gpus"], wait["odd_gpu"], wait["power_w"]) == (7, 7, 145)


@pytest.mark.parametrize(
    ("percents", "odd"), [((45, 44, 97, 46), 2), ((95, 30, 92, 96), 1), ((95, 20), 1)]
)
def test_the_odd_gpu_is_named(percents, odd):
    uneven = found(together(*([work(HOUR, pct)] for pct in percents)))["uneven"]
    assert (uneven["odd_gpu"], uneven["odd_pct"]) == (odd, pytest.approx(percents[odd]))


def test_a_few_chance_readings_set_no_gpu_apart():
    def logged(seed, shares, polls):
        rng = random.Random(seed)
        run = together(
            *([work(60, 100 * (rng.random() < share)) for _ in range(polls)] for share in shares)
        )
        for gpu in run.records[0].gpus:
            gpu.poll_s = 60
        return found(run)

    assert not any(logged(seed, [0.55] * 3, 12) for seed in range(60))
    assert logged(0, [0.9, 0.3, 0.9], 120)["uneven"]["odd_gpu"] == 1


def test_the_odd_node_is_named():
    run = on_nodes([[work(HOUR)]] * 4, [[work(HOUR, 40)]] * 4)
    assert "node n2" in found(run)["uneven"]["text"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_noisy_leak_says_when_memory_is_full(seed):
    rng = random.Random(seed)
    growth = found(with_memory(lambda at: 10000 + 40000 * at + rng.uniform(0, 400)))
    full_in_s = (81920 - 50200) / 40000 * 8 * HOUR
    assert growth["memory-growing"]["full_in_s"] == pytest.approx(full_in_s, rel=0.05)


@pytest.mark.parametrize(
    "mib_at",
    [
        lambda at: 10000 + 2000 * int(at * 20),
        lambda at: 10000 + 80000 * max(0, at - 0.6),
        lambda at: 70000 if at < 0.02 else 10000 + 30000 * at,
        lambda at: 70000 + 6000 * at,
    ],
    ids=["each epoch", "late", "after tuning", "slow but nearly full"],
)
def test_other_leaks(mib_at):
    assert list(found(with_memory(mib_at))) == ["memory-growing"]


def test_jobs_of_seconds_follow_lowered_thresholds():
    assert list(found(together([work(3), idle(6), work(3)]), **LAB)) == ["stalls"]
    assert list(found(hang(5, 6), **LAB)) == ["waiting"]
    leak = with_memory(lambda at: 1000 + 20000 * at, seconds=12, polls=24)
    assert list(found(leak, **LAB)) == ["memory-growing"]


def server(rng):
    return together(
        [
            phase
            for _ in range(rng.randrange(20, 200))
            for phase in (work(rng.randrange(2, 200), 70), idle(int(rng.expovariate(1 / 400)) + 1))
        ]
    )


def sampled_bursts(rng):
    busy = rng.uniform(0.2, 0.7)
    run = together([work(120, 100 * (rng.random() < busy)) for _ in range(200)])
    run.records[0].gpus[0].poll_s = 120
    return run


def cache(rng):
    full_at = rng.uniform(0.1, 0.9)
    return with_memory(lambda at: 9000 + 60000 * min(1, at / full_at) + rng.uniform(0, 100))


def phases_of_work(rng):
    steps = [rng.random() for _ in range(3)]
    return with_memory(lambda at: 9000 + 15000 * sum(at > step for step in steps))


def sawtooth(rng):
    teeth = rng.uniform(2.5, 30)
    return with_memory(lambda at: 9000 + 30000 * (at * teeth % 1))


SOUND = {
    "a server": server,
    "brief bursts in a slow log": sampled_bursts,
    "a cache that fills": cache,
    "a cache that levels off": lambda rng: with_memory(lambda at: 70000 - 60000 / math.exp(4 * at)),
    "phases": phases_of_work,
    "memory that is freed again": sawtooth,
    "creeping memory": lambda rng: with_memory(lambda at: 40000 + rng.uniform(0, 50) + 900 * at),
    "short checkpoints": lambda rng: together([work(1500), idle(rng.randrange(20, 300))] * 30),
    "validation": lambda rng: together(*[[work(1200), work(600, rng.randrange(10, 60))] * 12] * 4),
    "low use": lambda rng: together([work(60, rng.randrange(1, 9)) for _ in range(300)]),
    "a pipeline": lambda rng: together(
        *([work(HOUR, pct + rng.randrange(5))] for pct in (45, 60, 75, 92))
    ),
    "two stages": lambda rng: together([work(HOUR)], [work(HOUR, rng.randrange(40, 70))]),
    "stages that take turns": lambda rng: together(
        [work(900), idle(900)] * 9, [idle(900), work(900)] * 9
    ),
    "decoding": lambda rng: together(*[[work(600), spin(HOUR, rng.randrange(105, 200))]] * 4),
    "a light task among heavy ones": lambda rng: together([spin(HOUR)], *[[work(HOUR)]] * 3),
    "a hole in the readings": lambda rng: together(
        [work(HOUR), (HOUR, None, None), work(4 * HOUR)]
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_runs_show_none_of_the_patterns(name):
    for seed in SEEDS:
        assert not found(SOUND[name](random.Random(seed)))
        assert not found(as_old(SOUND[name](random.Random(seed))))


def test_the_evidence_is_documented():
    runs = [
        hang(HOUR, HOUR),
        together([work(1200), idle(600)] * 9),
        together([work(HOUR)], [work(HOUR, 20)]),
        with_memory(lambda at: 70000 * at),
    ]
    findings = {code: evidence for run in runs for code, evidence in found(run).items()}
    assert set(findings) == set(CODES)
    keys = {key for evidence in findings.values() for key in evidence} - {"text"}
    assert [key for key in keys if f"`{key}`" not in DOCS] == []
