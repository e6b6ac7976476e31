"""Several records of one node count each GPU once, and say what none of them saw."""

import random
from dataclasses import replace

import pytest

from gpueff.model.joining import joined
from gpueff.model.record import Span
from tests.rigs.builders import START, make_gpu, make_run


def record(at_s, *phases, uuid="GPU-0"):
    (found,) = make_run(make_gpu(*phases, uuid=uuid)).records
    return replace(found, start=START + at_s)


def test_one_record_stays_as_it_is():
    alone = record(0, (100, 0, 0), (500, 80, 9000), (60, 0, 9000), (300, 95, 500), (40, 0, 0))
    assert joined([alone]) == alone


def test_commands_in_turn_add_up_and_the_time_between_is_a_gap():
    first = record(0, (50, 0, 0), (900, 20, 4000), (50, 0, 0))
    second = record(1500, (100, 100, 70000), (40, 0, 0))
    usage = joined([second, first]).gpus[0].usage
    assert (usage.covered_s, usage.busy_s, usage.mem_peak_mib) == (1140, 280, 70000)
    assert (usage.idle_start_s, usage.idle_tail_s, usage.working) == (50, 40, Span(50, 1550))
    assert (usage.gaps, usage.stall_count, usage.stall_s) == ([Span(1000, 500)], 1, 50)
    at = [usage.timeline.util_pct[int(s / usage.timeline.bucket_s)] for s in (500, 1200, 1550)]
    assert at == [20, None, 100]


def test_tasks_count_a_shared_gpu_once_and_keep_their_own():
    tasks = [
        record(0.1 * n, (3600, 50, 1000 + n), uuid=uuid) for n, uuid in enumerate("AAAB", start=1)
    ]
    gpus = joined(tasks).gpus
    assert [(gpu.device.uuid, gpu.usage.mem_peak_mib) for gpu in gpus] == [("A", 1003), ("B", 1004)]
    assert [(gpu.usage.covered_s, gpu.usage.busy_s) for gpu in gpus] == [(3600, 1800)] * 2


@pytest.mark.parametrize("seed", range(20))
def test_any_overlap_counts_once(seed):
    rng = random.Random(seed)
    truth = [rng.choice((0, 30, 100)) for _ in range(120)]
    windows = [sorted(rng.sample(range(121), 2)) for _ in range(rng.randint(2, 5))]
    records = [record(a, *((1, pct, 500) for pct in truth[a:b])) for a, b in windows]
    seen = {second for a, b in windows for second in range(a, b)}
    usage = joined(records).gpus[0].usage
    assert usage.covered_s == pytest.approx(len(seen))
    assert usage.busy_s == pytest.approx(sum(truth[second] for second in seen) / 100)


def test_cards_that_each_task_saw_as_number_0_get_numbers_of_their_own():
    records = [record(0, (100, 50, 1000), uuid=f"GPU-{minor}") for minor in (3, 1)]
    for each, minor in zip(records, (3, 1), strict=True):
        each.gpus[0].device = replace(each.gpus[0].device, index=0, minor=minor)
    found = [(gpu.device.index, gpu.device.uuid) for gpu in joined(records).gpus]
    assert found == [(0, "GPU-1"), (1, "GPU-3")]
