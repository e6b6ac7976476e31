"""Steps' figures from the recorder's bookkeeping and from old timelines."""

import gc
import random
import tracemalloc

import pytest

from gpueff.model.codec import encode
from gpueff.model.step import MAX_STEPS, Step
from gpueff.slurm.sacct import FIELDS, parse_rows
from gpueff.slurm_hooks.devices.readings import Process
from gpueff.slurm_hooks.recorder.steps import LiveStep, StepMeter
from tests.rigs.builders import START, make_gpu, make_run

POLL_S, SAMPLES = 5, 30


def slurm_steps(plan, **more):
    return [
        Step(str(at), "step", "COMPLETED", START + int(start), int(end) - int(start), **more)
        for at, (start, end, _) in enumerate(plan)
    ]


def back_to_back(seed, shortest_s, longest_s):
    """Each step's start, end and percent."""
    dice, plan, now_s = random.Random(seed), [], 1.0
    for _ in range(6):
        length_s = dice.choice([1.5, *(dice.uniform(shortest_s, longest_s) for _ in range(3))])
        plan.append((now_s, now_s + length_s, dice.choice([0, 10, 50, 100])))
        now_s += length_s + 0.05
    return plan


def recorded(plan, skip=()):
    """A GPU as polls saw it. Step number n holds 1000 + n MiB; those in `skip` run elsewhere."""
    lives = [LiveStep(str(at), 0, start) for at, (start, _, _) in enumerate(plan)]
    here = [(at, *step) for at, step in enumerate(plan) if at not in skip]
    meter, phases = StepMeter(lives.__getitem__), []
    for left in range(0, int(max(end for _, end, _ in plan)) + POLL_S, POLL_S):
        right = left + POLL_S
        times = [left + (at + 0.5) * POLL_S / SAMPLES for at in range(SAMPLES)]
        samples = [sum(pct for _, start, end, pct in here if start <= t < end) for t in times]
        for at, _, end, _ in here:
            lives[at].end_s = end + 0.1 if end + 0.1 <= right else None
        listed = [Process(at, 1000 + at) for at, start, end, _ in here if start <= right < end]
        held_mib = sum(each.mem_mib for each in listed)
        meter.add(left, right, samples, listed, [(right, held_mib)])
        phases.append((POLL_S, sum(samples) / SAMPLES, held_mib))
    gpu = make_gpu(*phases)
    gpu.steps = meter.uses()
    return gpu


@pytest.mark.parametrize("seed", range(20))
def test_steps_back_to_back_are_right_within_three_points(seed):
    plan = back_to_back(seed, 20, 40)
    run = make_run(recorded(plan), steps=slurm_steps(plan))
    for at, (step, (start, end, pct)) in enumerate(zip(run.steps, plan, strict=True)):
        if end - start >= 20:
            assert (step.util_pct, step.mem_peak_mib) == (pytest.approx(pct, abs=3), 1000 + at)


@pytest.mark.parametrize("seed", range(20))
def test_an_old_timeline_gives_the_right_figure_or_none(seed):
    plan = back_to_back(seed, 20, 40 + 30 * seed)
    gpu = recorded(plan)
    gpu.steps = []
    steps = make_run(gpu, steps=slurm_steps(plan)).steps
    assert any(step.util_pct is not None for step in steps)
    for step, (start, end, pct) in zip(steps, plan, strict=True):
        assert step.util_pct is None or step.util_pct == pytest.approx(pct, abs=3), end - start


def test_steps_on_one_gpu_at_once_have_memory_but_no_utilization():
    plan = [(1, 60, 30), (1, 60, 40)]
    run = make_run(recorded(plan), steps=slurm_steps(plan))
    assert [(step.util_pct, step.mem_peak_mib) for step in run.steps] == [
        (None, 1000),
        (None, 1001),
    ]


@pytest.mark.parametrize(
    ("gpu_count", "percents"), [(1, [80, 20]), (None, [80, 20]), (3, [40, 10])]
)
def test_a_step_counts_its_idle_gpus_but_not_its_neighbours(gpu_count, percents):
    plan = [(1, 60, 80), (1, 60, 20)]
    gpus = [recorded(plan, skip) for skip in ([1], [0], [0, 1])]
    run = make_run(*gpus, steps=slurm_steps(plan, gpu_count=gpu_count))
    assert [step.util_pct for step in run.steps] == pytest.approx(percents, abs=1)


def test_an_old_record_cannot_tell_steps_side_by_side():
    plan = [(1, 600, 80), (1, 600, 20)]
    run = make_run(make_gpu((600, 80, 1)), make_gpu((600, 20, 1)), steps=slurm_steps(plan))
    assert [step.util_pct for step in run.steps] == [None, None]


def test_the_recorder_keeps_only_the_longest_steps():
    plan = [(5 * at + 1, 5 * at + 5.5, 50) for at in range(2 * MAX_STEPS)]
    gpu = recorded([*plan, (10 * MAX_STEPS + 1, 10 * MAX_STEPS + 60, 50)])
    assert len(gpu.steps) <= MAX_STEPS + 1
    assert gpu.steps[-1].step == str(2 * MAX_STEPS)


def test_sacct_is_read_in_the_same_memory_however_many_steps():
    def line(**fields):
        return "".join(f"{fields.get(name, '')}|" for name in FIELDS) + "\n"

    def pieces(count):
        yield line(JobID=7, JobIDRaw=7, NodeList="n1", Start=1, End=9)
        yield line(JobIDRaw="7.0", JobName="gpueff-watch", ElapsedRaw=900)
        for at in range(1, count + 1):
            text = line(JobIDRaw=f"7.{at}", ElapsedRaw=60 if at == 400 else 1, TotalCPU="00:01")
            yield from (text[:17], text[17:])

    peaks = []
    for count in (500, 5000):
        gc.collect()  # It empties the free lists, whose reuse is not traced.
        tracemalloc.start()
        (row,) = parse_rows(pieces(count), "|")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (row.job.step_count, row.job.cpu_time_s) == (count, count)
        assert [step.step for step in row.job.steps] == [*map(str, range(1, MAX_STEPS)), "400"]
        assert len(encode(row.job)) < 20_000
    assert peaks[1] < 1.5 * peaks[0]
