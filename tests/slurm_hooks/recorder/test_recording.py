"""The recorder's loop over a fake GPU and a fast clock, so that the truth is known."""

import gc
import tracemalloc

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gpueff.model.codec import encode
from gpueff.model.record import Device, NodeRecord
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import Process, Reading
from gpueff.slurm_hooks.recorder.recording import Recording
from gpueff.slurm_hooks.recorder.sharing import own_memory_mib, own_utilization


class Clock:
    time_s = 0.0

    def now_s(self):
        return self.time_s

    def sleep(self, seconds):
        self.time_s += seconds


class BurstyGpu:
    """Works for `on_s` of every `cycle_s`, from `shift_s` on. `ring` names the ring's habit."""

    lost = False

    def __init__(self, clock, on_s, cycle_s, shift_s=0.0, ring="tiled", level=100, period_s=1 / 6):
        self.device = Device("GPU-0", "A100", 81920, 400)
        self.unmeasured = {"ring": "unsupported"} if ring == "absent" else {}
        self._clock, self._ring, self._level = clock, ring, level
        self._shape = on_s, cycle_s, shift_s
        self._period_s = period_s
        self._entry = -70

    def busy_until_s(self, time_s):
        on_s, cycle_s, shift_s = self._shape
        cycles, rest_s = divmod(time_s - shift_s, cycle_s)
        return (cycles * on_s + min(rest_s, on_s)) * self._level / 100

    def mean_pct(self, start_s, end_s):
        return 100 * (self.busy_until_s(end_s) - self.busy_until_s(start_s)) / (end_s - start_s)

    def utilization_pct(self):
        return round(self.mean_pct(self._clock.time_s - self._period_s, self._clock.time_s))

    def drain_ring(self):
        newest = int(self._clock.time_s / self._period_s)
        numbers, self._entry = range(max(self._entry + 1, newest - 70), newest + 1), newest
        entries = [
            (
                round((n + 1000) * self._period_s * 1e6),
                round(self.mean_pct((n - 1) * self._period_s, n * self._period_s)),
            )
            for n in numbers
        ]
        return {
            "tiled": entries,
            "quiet": [entry for entry in entries if entry[1]],
            "stuck": [(stamp, 0) for stamp, _ in entries],
            "empty": [],
            "absent": None,
        }[self._ring]

    def read(self, steady=False, busy=False):
        return Reading(mem_mib=4096, power_w=100, processes=[Process(1, 4096)])

    def accounted_peak_mib(self, pid):
        return None


def record(seconds, *shape, stall=None, on_poll=lambda: None, **habits):
    clock = Clock()
    gpu = BurstyGpu(clock, *shape, **habits)
    recording = Recording(NodeRecord("lab", 1, "n1", 1, 0), [gpu], clock, lambda _: Owner.THIS_JOB)

    def wait(pause_s):
        clock.sleep(max(0, min(pause_s, seconds - clock.time_s)))
        if stall and stall[0] <= clock.time_s < stall[1]:
            clock.time_s = stall[1]
        return clock.time_s >= seconds

    recording.run(wait, 5, on_poll)
    return recording.record().gpus[0], gpu.mean_pct(0, clock.time_s)


@given(st.floats(0, 5), st.sampled_from([20, 33.3, 600]))
def test_half_second_bursts_are_counted_within_a_point(shift_s, seconds):
    gpu, truth_pct = record(seconds, 0.5, 5, shift_s)
    assert gpu.usage.util_pct == pytest.approx(truth_pct, abs=1)
    assert gpu.method == "ring"


@given(st.floats(0.2, 30), st.floats(0.3, 30), st.floats(0, 5), st.sampled_from(["tiled", "quiet"]))
@example(1.5, 1.5, 2.0, "quiet")  # Every third poll meets the start of a burst.
@example(7.5, 2.5, 1.0, "quiet")
@example(10.0, 0.5, 0.0, "quiet")  # A poll meets the start of a short pause.
def test_any_duty_cycle_is_measured_within_a_point(on_s, off_s, shift_s, ring):
    gpu, truth_pct = record(600, on_s, on_s + off_s, shift_s, ring=ring)
    # A quiet ring's pauses of one entry cannot be told from jitter.
    assert gpu.usage.util_pct == pytest.approx(truth_pct, abs=1 if ring == "tiled" else 4)
    assert gpu.usage.covered_s == pytest.approx(600, abs=1)


@given(st.floats(0, 5))
def test_a_burst_split_over_two_entries_does_not_discredit_the_ring(shift_s):
    gpu, truth_pct = record(120, 0.2, 5, shift_s)
    assert (gpu.usage.util_pct, gpu.method) == (pytest.approx(truth_pct, abs=0.3), "ring")


@pytest.mark.parametrize("period_s", [0.1, 0.2, 0.5, 1])
@pytest.mark.parametrize(("shape", "level"), [((1, 1), 95), ((3, 7), 100)])
def test_rings_of_other_periods(period_s, shape, level):
    gpu, truth_pct = record(300, *shape, level=level, period_s=period_s)
    assert (gpu.usage.util_pct, gpu.method) == (pytest.approx(truth_pct, abs=1), "ring")


@pytest.mark.parametrize("ring", ["absent", "empty", "stuck"])
@pytest.mark.parametrize("level", [5, 100])
def test_a_ring_that_cannot_be_trusted_gives_way_to_polling(ring, level):
    gpu, _ = record(20, 1, 1, ring=ring, level=level)
    assert (gpu.usage.util_pct, gpu.method) == (pytest.approx(level), "poll")


@pytest.mark.parametrize("cycle_s", [1, 2, 5, 10])
def test_polling_does_not_fall_in_step_with_regular_bursts(cycle_s):
    gpu, truth_pct = record(1800, 0.5, cycle_s, ring="absent")
    assert gpu.usage.util_pct == pytest.approx(truth_pct, abs=1)


def test_a_stall_beyond_the_rings_reach_is_uncovered():
    gpu, _ = record(300, 1, 2, stall=(100, 200))
    (gap,) = gpu.usage.gaps
    assert gap.start_s + gap.length_s == pytest.approx(188, abs=0.5)
    assert gpu.usage.covered_s == pytest.approx(300 - gap.length_s, abs=0.1)
    assert gpu.usage.util_pct == pytest.approx(50, abs=1)


def test_memory_and_the_record_do_not_grow_with_the_jobs_length():
    sizes = []
    for seconds in (2048, 8 * 2048):
        gc.collect()  # It empties the free lists, whose reuse is not traced.
        tracemalloc.start()
        # Longer rests make idle spans, which have a bound of their own that takes a day to reach.
        gpu, _ = record(seconds, 40, 60)
        sizes.append((tracemalloc.get_traced_memory()[1], len(encode(gpu))))
        tracemalloc.stop()
    (short_heap, short_bytes), (long_heap, long_bytes) = sizes
    assert long_heap < 1.5 * short_heap
    assert long_bytes < 1.5 * short_bytes


OURS, THEIRS, UNKNOWN = Owner


@pytest.mark.parametrize(
    ("by_pid", "owners", "mps_clients", "expected"),
    [
        ({1: 20, 2: 60}, {1: OURS, 2: THEIRS}, set(), [20]),
        ({2: 80}, {1: OURS, 2: THEIRS}, set(), [0]),
        ({2: 80}, {2: THEIRS}, set(), [0]),
        (None, {2: THEIRS}, set(), [0]),
        (None, {1: OURS}, set(), [80]),
        (None, {1: OURS, 2: THEIRS}, set(), []),
        ({1: 99, 2: 1}, {1: OURS, 2: THEIRS}, set(), [80]),
        ({3: 80}, {3: UNKNOWN}, set(), []),
        ({1: 80}, {1: OURS, 3: UNKNOWN}, set(), [80]),
        ({}, {}, set(), []),
        ({3: 80}, {1: OURS, 3: UNKNOWN}, {1}, [80]),
        ({3: 80}, {1: OURS, 2: THEIRS, 3: UNKNOWN}, {1, 2}, []),
        ({3: 80}, {2: THEIRS, 3: UNKNOWN}, {2}, [0]),
        ({3: 80}, {2: UNKNOWN, 3: UNKNOWN}, {2}, []),
    ],
)
def test_a_jobs_own_part_of_a_shared_gpu(by_pid, owners, mps_clients, expected):
    assert own_utilization([80], by_pid, owners, mps_clients) == expected


@pytest.mark.parametrize(("owner", "expected_mib"), [(OURS, 500), (THEIRS, 0), (UNKNOWN, None)])
def test_a_jobs_own_memory_is_unknown_beside_a_process_that_is_nobodys(owner, expected_mib):
    assert own_memory_mib([Process(1, 500)], {1: owner}) == expected_mib
